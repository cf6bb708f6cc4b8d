// Lets a host compiler build a shipped .cu file as it is. build.py appends the kernels and `launch`.
// HOST_THREADS: a block's threads run together. HOST_BLOCKS: blocks run together. Neither: all run in turn.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <type_traits>
#include <utility>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#if defined HOST_BLOCKS
#define __shared__ thread_local
#elif defined HOST_DYNAMIC
#define __shared__
#else
#define __shared__ static
#endif

struct dim3 { unsigned x, y, z; };
static thread_local dim3 threadIdx, blockIdx;
static dim3 blockDim, gridDim;
constexpr int warpSize = 32;

#define HOST_VECTORS(name, T)                                                       \
  struct alignas(2 * sizeof(T)) name##2 { using Element = T; T x, y; };             \
  struct alignas(16) name##4 { using Element = T; T x, y, z, w; };                  \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                        \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
HOST_VECTORS(int, int) HOST_VECTORS(uint, unsigned) HOST_VECTORS(float, float) HOST_VECTORS(double, double)

template <class To, class From> To host_bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }
template <class T> T __ldg(const T* address) { return *address; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __float_as_int(float x) { return host_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return host_bits<unsigned>(x); }
inline float __int_as_float(int x) { return host_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return host_bits<float>(x); }
inline long long __double_as_longlong(double x) { return host_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return host_bits<double>(x); }
// Integers only: a floating-point atomic would make the bits depend on the schedule.
template <class T> T atomicAdd(T* address, T x) { return __atomic_fetch_add(address, x, __ATOMIC_RELAXED); }
template <class T> T atomicOr(T* address, T x) { return __atomic_fetch_or(address, x, __ATOMIC_RELAXED); }

namespace host {

[[noreturn]] inline void fail(const char* message) { fprintf(stderr, "%s\n", message); abort(); }

struct Gate {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t opened = PTHREAD_COND_INITIALIZER;
  unsigned rounds_done = 0;

  void pass(unsigned round, bool opens) {
    pthread_mutex_lock(&mutex);
    if (opens) { rounds_done = round + 1; pthread_cond_broadcast(&opened); }
    const timespec deadline = {time(nullptr) + 120, 0};
    while (rounds_done <= round)
      if (pthread_cond_timedwait(&opened, &mutex, &deadline)) fail("threads wait at different barriers");
    pthread_mutex_unlock(&mutex);
  }
};

// A thread that has returned is no longer waited for, as on a GPU. Rounds take turns at two gates: with one
// lock, a thread that woke late would be ordered after others' next steps, which hides races from the sanitizer.
struct Barrier {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  Gate gates[2];
  unsigned expected = 0, waiting = 0, round = 0;

  void arrive(bool leaving = false) {
    pthread_mutex_lock(&mutex);
    const unsigned mine = round;
    leaving ? --expected : ++waiting;
    const bool is_last = waiting == expected;
    if (is_last) waiting = 0, ++round;
    pthread_mutex_unlock(&mutex);
    if (is_last || !leaving) gates[mine % 2].pass(mine, is_last);
  }
};

static Barrier block_barrier, warp_barrier[32], between_blocks;
static unsigned long long mailbox[32][32];
static thread_local unsigned rank;  // a thread's number within its block

// Posts a value, and returns what `read` makes of the whole warp's values.
template <class T, class Read> auto exchange(unsigned mask, T value, Read read) {
  if (mask != ~0u) fail("the host build supports only full warp masks");
  unsigned long long* box = mailbox[rank / 32];
  box[rank % 32] = 0;
  memcpy(box + rank % 32, &value, sizeof value);
  warp_barrier[rank / 32].arrive();
  const auto result = read(box);
  warp_barrier[rank / 32].arrive();
  box[rank % 32] = ~0ull;  // what is read from a lane that has since returned
  return result;
}

template <class T> T shuffle(unsigned mask, T value, int lane, int width) {
  const int own = rank % 32, source = lane >= 0 && lane / width == own / width ? lane : own;
  return exchange(mask, value, [&](unsigned long long* box) { return host_bits<T>(box[source]); });
}

}  // namespace host

#ifdef HOST_THREADS
inline void __syncthreads() { host::block_barrier.arrive(); }
inline void __syncwarp(unsigned = ~0u) { host::warp_barrier[host::rank / 32].arrive(); }
template <class T> T __shfl_sync(unsigned mask, T x, int lane, int width = 32) {
  return host::shuffle(mask, x, host::rank % 32 / width * width + (lane & (width - 1)), width);
}
template <class T> T __shfl_down_sync(unsigned mask, T x, unsigned by, int width = 32) {
  return host::shuffle(mask, x, host::rank % 32 + by, width);
}
template <class T> T __shfl_up_sync(unsigned mask, T x, unsigned by, int width = 32) {
  return host::shuffle(mask, x, host::rank % 32 - by, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T x, int flip, int width = 32) {
  return host::shuffle(mask, x, host::rank % 32 ^ flip, width);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return host::exchange(mask, vote != 0, [](unsigned long long* box) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= unsigned(box[lane] == 1) << lane;
    return votes;
  });
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
#endif

namespace host {

constexpr size_t MOST_SHARED = 64 * 1024;  // the least of any supported GPU
static char* dynamic_shared();             // null if the file has none

// One parameter as "<p if a pointer, else v> <NumPy kind, or V for a struct> <item size> <alignment>;".
template <class T, class = void> struct Item { using Type = T; };
template <class T> struct Item<T, std::void_t<typename T::Element>> { using Type = typename T::Element; };
template <class Parameter> void describe(char* text) {
  using Whole = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
  using T = typename Item<Whole>::Type;
  const char kind = std::is_same_v<T, bool> ? 'b' : std::is_floating_point_v<T> ? 'f'
                    : std::is_signed_v<T> ? 'i' : std::is_unsigned_v<T> ? 'u' : 'V';
  snprintf(text + strlen(text), 32, "%c %c %zu %zu;", std::is_pointer_v<Parameter> ? 'p' : 'v', kind, sizeof(T),
           alignof(Whole));
}
template <class... A> void signature(void (*)(A...), char* text) { (describe<A>(text), ...); }

// Each argument comes in a slot of eight bytes.
template <class... A, size_t... I> void call(void (*kernel)(A...), const long long* slots, std::index_sequence<I...>) {
  kernel(host_bits<A>(slots[I])...);
}
template <class... A> void call(void (*kernel)(A...), const long long* slots) {
  call(kernel, slots, std::index_sequence_for<A...>());
}

struct Entry { void (*run)(const long long*); void (*describe)(char*); };
#define HOST_ENTRY(kernel) \
  {[](const long long* slots) { host::call(kernel, slots); }, [](char* text) { host::signature(kernel, text); }}

// The head of a launch, as build.py packs it. The arguments' slots follow.
struct Launch { long long kernel, grid[3], block[3], shared; };
static const Entry* entry;
static const Launch* launch;
static unsigned long long n_blocks, n_threads;

inline dim3 unravel(unsigned long long n, dim3 size) {
  return {unsigned(n % size.x), unsigned(n / size.x % size.y), unsigned(n / size.x / size.y)};
}

inline void run_thread(unsigned long long block, unsigned thread) {
  blockIdx = unravel(n_blocks - 1 - block, gridDim);  // backwards: nothing may rely on the order
  threadIdx = unravel(rank = thread, blockDim);
  entry->run(reinterpret_cast<const long long*>(launch + 1));
}

inline void poison_shared() {
  if (!dynamic_shared()) return;
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(dynamic_shared(), MOST_SHARED);
  ASAN_UNPOISON_MEMORY_REGION(dynamic_shared(), launch->shared);
#endif
  memset(dynamic_shared(), 0xff, launch->shared);
}

#ifdef HOST_THREADS
inline unsigned n_workers() { return between_blocks.expected = n_threads; }
inline void* work(void* number) {
  const unsigned thread = size_t(number);
  for (unsigned long long block = 0; block < n_blocks; ++block) {
    if (thread == 0) {
      poison_shared();
      memset(mailbox, 0xff, sizeof mailbox);
      block_barrier.expected = n_threads;
      for (unsigned warp = 0; warp * 32 < n_threads; ++warp)
        warp_barrier[warp].expected = min<unsigned>(n_threads - warp * 32, 32);
    }
    between_blocks.arrive();
    run_thread(block, thread);
    warp_barrier[thread / 32].arrive(true);
    block_barrier.arrive(true);
    between_blocks.arrive();
  }
  return nullptr;
}
#else
#ifdef HOST_BLOCKS
inline unsigned n_workers() { return min(n_blocks, 61ull); }
#else
inline unsigned n_workers() { return 1; }
#endif
inline void* work(void* number) {
  for (unsigned long long block = size_t(number); block < n_blocks; block += n_workers()) {
    poison_shared();
    for (unsigned thread = n_threads; thread--;) run_thread(block, thread);
  }
  return nullptr;
}
#endif

inline void run(const Entry* entries, const Launch* packed) {
  launch = packed;
  entry = entries + packed->kernel;
  gridDim = {unsigned(packed->grid[0]), unsigned(packed->grid[1]), unsigned(packed->grid[2])};
  blockDim = {unsigned(packed->block[0]), unsigned(packed->block[1]), unsigned(packed->block[2])};
  n_blocks = 1ull * gridDim.x * gridDim.y * gridDim.z;
  n_threads = blockDim.x * blockDim.y * blockDim.z;
  pthread_t workers[1024];
  const size_t count = n_workers();
  for (size_t i = 1; i < count; ++i)
    if (pthread_create(workers + i, nullptr, work, reinterpret_cast<void*>(i))) fail("cannot start a thread");
  work(nullptr);
  for (size_t i = 1; i < count; ++i) pthread_join(workers[i], nullptr);
}

// Replays launches from standard input. Each array gets an allocation of its exact size, for the sanitizers.
inline int replay(const Entry* entries) {
  const auto read = [](void* into, size_t size) { if (fread(into, 1, size, stdin) != size) fail("short input"); };
  for (long long count; fread(&count, 8, 1, stdin) == 1;) {
    struct { Launch head; long long slots[64]; } packed;
    long long sizes[64];  // in bytes, or -1 for a scalar
    char* arrays[64] = {};
    read(&packed, sizeof(Launch) + 8 * count);
    read(sizes, 8 * count);
    for (int i = 0; i < count; ++i) {
      if (sizes[i] < 0) continue;
      const size_t misalignment = packed.slots[i] % 16;
      arrays[i] = static_cast<char*>(malloc(misalignment + sizes[i]));
      read(arrays[i] + misalignment, sizes[i]);
      packed.slots[i] = reinterpret_cast<long long>(arrays[i] + misalignment);
    }
    run(entries, &packed.head);
    for (char* array : arrays) free(array);
  }
  return 0;
}

}  // namespace host
