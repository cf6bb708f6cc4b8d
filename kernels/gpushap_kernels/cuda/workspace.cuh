// What the tree kernels share. See programs.py.
//
// A block takes some rows through one group of work: blockIdx.x says which rows, and blockIdx.y which group.
// Threads share nothing, so there is no barrier and no atomic. Each has its own item in every slot of the
// block's workspace, and the items of a slot lie side by side, which rules out bank conflicts.

constexpr int THREADS = 64;

extern __shared__ __align__(16) char on_chip[];

// Values that are loaded and stored by one instruction.
template <class T, int N> struct __align__(sizeof(T) * N) Pack {
  T at[N];
};

// One thread's items.
template <class T> struct Slots {
  T* own;
  __device__ T& operator[](int slot) const { return own[slot * THREADS]; }
};

struct Workspace {
  char* unused;

  // Take wider items first, so that all are aligned.
  template <class T> __device__ Slots<T> take(int count) {
    T* first = reinterpret_cast<T*>(unused);
    unused = reinterpret_cast<char*>(first + count * THREADS);
    return {first + threadIdx.x};
  }
};

// The part whose size has no bound. It follows `shared` if ON_CHIP, and is otherwise in global memory.
__device__ __forceinline__ Workspace overflow(Workspace shared, unsigned char* scratch, long long block_bytes) {
  if (ON_CHIP) return shared;
  return {reinterpret_cast<char*>(scratch) + (blockIdx.y * (long long)gridDim.x + blockIdx.x) * block_bytes};
}

template <class T> __device__ __forceinline__ void clear(Slots<T> sums, int count) {
  for (int i = 0; i < count; ++i) sums[i] = T{};
}

// Writes each sum to a line of its own. `lines` points at this thread's item of the first.
template <class T, class Line>
__device__ __forceinline__ void flush(Slots<T> sums, int count, Line* lines, int pitch) {
  for (int i = 0; i < count; ++i) lines[(long long)i * pitch] = Line(sums[i]);
}
