// The test at a split. See plans/routing.py.

constexpr int IN_SET = -1;

__device__ __forceinline__ bool in_range(int code, int low, int width) {
  return unsigned(code - low) < unsigned(width);
}

__device__ __forceinline__ bool in_set(int code, int first_word, const unsigned* __restrict__ sets) {
  return sets[first_word + (code >> 5)] >> (code & 31) & 1;
}

__device__ __forceinline__ bool goes_left(int code, int low, int width, const unsigned* __restrict__ sets) {
  return width == IN_SET ? in_set(code, low, sets) : in_range(code, low, width);
}
