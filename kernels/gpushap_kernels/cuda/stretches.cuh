// The loop of the kernels whose rows all take the same steps. See stretches.py.
#include "workspace.cuh"

__device__ __forceinline__ int byte_of(int word, int place) { return unsigned(word) >> 8 * place & 255; }

// The fields that all steps have. Two wide loads fetch a step, and a warp's threads share them.
struct PackedStep {
  int4 a, b;
  __device__ int next_column() const { return a.x; }
  __device__ int low() const { return a.y; }
  __device__ int width() const { return a.z; }
};

// Calls take(step, code) for each step of this block's group. A stretch is its first step and its first line.
// `codes` and `lines` point at this thread's items, and `pitch` counts threads.
template <class Step, class Code, class Sum, class Take>
__device__ __forceinline__ void run_group(const Step* __restrict__ steps, const int2* __restrict__ stretches,
                                          const int* __restrict__ groups, const Code* __restrict__ codes,
                                          int pitch, Slots<Sum> sums, Sum* __restrict__ lines, Take take) {
  for (int stretch = groups[blockIdx.y]; stretch < groups[blockIdx.y + 1]; ++stretch) {
    const int2 first = stretches[stretch], end = stretches[stretch + 1];
    clear(sums, end.y - first.y);
    Code next_code = codes[(long long)steps[first.x].next_column() * pitch];
    for (int s = first.x; s < end.x; ++s) {
      const Step step = steps[s + 1];
      const Code code = next_code;
      next_code = codes[(long long)step.next_column() * pitch];
      take(step, code);
    }
    flush(sums, end.y - first.y, lines + (long long)first.y * pitch, pitch);
  }
}
