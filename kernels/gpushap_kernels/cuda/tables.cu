// Runs a TablePlan (plans/tables.py), as tables.py packs it.
#include "routing.cuh"
#include "stretches.cuh"

constexpr int ROWS = 2;  // for one thread: they share the reading of each step
using Integers = Pack<int, ROWS>;
using Reals = Pack<REAL, ROWS>;

struct Step : PackedStep {
  __device__ unsigned entries() const { return a.w; }
  __device__ int source() const { return b.x; }
  __device__ int count() const { return byte_of(b.y, 0); }
  __device__ unsigned table_size() const { return 1u << byte_of(b.y, 1); }
  __device__ int failure() const { return 1 << byte_of(b.y, 2); }
  __device__ bool left_fails() const { return byte_of(b.y, 3); }
  __device__ int sum(int table) const { return byte_of(table < 4 ? b.z : b.w, table % 4); }
};

__device__ __forceinline__ Integers extend(Integers pattern, const Step& step, Integers code,
                                           const unsigned* __restrict__ sets) {
  bool left[ROWS];
  if (step.width() == IN_SET) {
    for (int r = 0; r < ROWS; ++r) left[r] = in_set(code.at[r], step.low(), sets);
  } else {
    for (int r = 0; r < ROWS; ++r) left[r] = in_range(code.at[r], step.low(), step.width());
  }
  for (int r = 0; r < ROWS; ++r) pattern.at[r] |= left[r] == step.left_fails() ? step.failure() : 0;
  return pattern;
}

// A step's sums are distinct, so all its loads can be in flight before the first store.
template <int COUNT>
__device__ __forceinline__ void look_up(const Step& step, Integers pattern, const REAL* __restrict__ entries,
                                        Slots<Reals> sums) {
  Reals found[COUNT], before[COUNT];
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    for (int r = 0; r < ROWS; ++r) found[k].at[r] = entries[step.entries() + k * step.table_size() + pattern.at[r]];
    before[k] = sums[step.sum(k)];
  }
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    for (int r = 0; r < ROWS; ++r) found[k].at[r] += before[k].at[r];
    sums[step.sum(k)] = found[k];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
run_tables(const Step* __restrict__ steps, const int2* __restrict__ stretches, const int* __restrict__ groups,
           int n_sums, int n_slots, const REAL* __restrict__ entries, const unsigned* __restrict__ sets,
           const Integers* __restrict__ codes, int pitch, unsigned char* scratch, long long block_bytes,
           Reals* __restrict__ lines) {
  const int own = blockIdx.x * THREADS + threadIdx.x;
  if (own >= pitch) return;
  Workspace shared{on_chip};
  const auto sums = shared.take<Reals>(n_sums);
  const auto stack = overflow(shared, scratch, block_bytes).take<Integers>(n_slots);
  stack[0] = {};
  run_group(steps, stretches, groups, codes + own, pitch, sums, lines + own, [&](const Step& step, Integers code) {
    const Integers pattern = extend(stack[step.source()], step, code, sets);
    switch (step.count()) {
      case 0: stack[step.source() + 1] = pattern; break;
      case 1: look_up<1>(step, pattern, entries, sums); break;
      case 2: look_up<2>(step, pattern, entries, sums); break;
      case 3: look_up<3>(step, pattern, entries, sums); break;
      case 4: look_up<4>(step, pattern, entries, sums); break;
      case 5: look_up<5>(step, pattern, entries, sums); break;
      case 6: look_up<6>(step, pattern, entries, sums); break;
      case 7: look_up<7>(step, pattern, entries, sums); break;
      default: look_up<8>(step, pattern, entries, sums);
    }
  });
}
