// Runs a WalkPlan (plans/walk.py), as walk.py packs it: a tree is walked once for each few of its points.
#include "routing.cuh"
#include "stretches.cuh"

constexpr int POINTS = 16 / sizeof(REAL);
using Points = Pack<REAL, POINTS>;

enum Kind { START, DOWN, UP, TWIG, PAIR };
enum State { LEFT, RIGHT, OFF };

struct Step : PackedStep {
  __device__ int coefficients() const { return a.w; }
  __device__ int own() const { return b.x; }
  __device__ int child() const { return b.y; }
  __device__ int on() const { return b.z; }
  __device__ int kind() const { return byte_of(b.w, 0); }
  __device__ int points() const { return byte_of(b.w, 1); }
  __device__ int sum() const { return byte_of(b.w, 2); }
};

// Each point's number times its coefficient; those of successive points lie `stride` apart.
__device__ __forceinline__ Points times(Points x, const REAL* __restrict__ c, int stride) {
  for (int q = 0; q < POINTS; ++q) x.at[q] *= c[q * stride];
  return x;
}

__device__ __forceinline__ Points plus(Points x, Points y) {
  for (int q = 0; q < POINTS; ++q) x.at[q] += y.at[q];
  return x;
}

__device__ __forceinline__ REAL total(Points x) {
  for (int q = 1; q < POINTS; ++q) x.at[0] += x.at[q];
  return x.at[0];
}

// Without the second bound, ptxas spills to save registers that shared memory would leave idle.
extern "C" __global__ void __launch_bounds__(THREADS, 16)
run_walk(const Step* __restrict__ steps, const int2* __restrict__ stretches, const int* __restrict__ groups,
         int n_sums, int n_slots, const REAL* __restrict__ coefficients, const unsigned* __restrict__ sets,
         const int* __restrict__ codes, int pitch, unsigned char* scratch, long long block_bytes,
         REAL* __restrict__ lines) {
  const int row = blockIdx.x * THREADS + threadIdx.x;
  if (row >= pitch) return;
  Workspace shared{on_chip};
  const auto sums = shared.take<REAL>(n_sums);
  Workspace rest = overflow(shared, scratch, block_bytes);
  const auto stack = rest.take<Points>(n_slots);
  const auto flags = rest.take<bool>(n_slots);
  flags[0] = true;
  Points credit{};
  run_group(steps, stretches, groups, codes + row, pitch, sums, lines + row, [&](const Step& step, int code) {
    const REAL* c = coefficients + step.coefficients();
    const bool on = flags[step.on()];
    if (step.kind() == DOWN || step.kind() == TWIG) {
      const bool left = goes_left(code, step.low(), step.width(), sets);
      const int state = !on ? OFF : left ? LEFT : RIGHT;
      const Points above = stack[step.own()];
      const Points a = times(above, c + state, 6), b = times(above, c + 3 + state, 6);
      if (step.kind() == DOWN) {
        stack[step.child()] = a, flags[step.child()] = state == LEFT;
        stack[step.child() + 1] = b, flags[step.child() + 1] = state == RIGHT;
      } else {
        stack[step.own()] = a, credit = b;  // a twig's coefficients of credit are 0 when OFF
        sums[step.sum()] += total(credit);
      }
    } else if (step.kind() == UP) {
      const int state = flags[step.child()] ? LEFT : RIGHT;
      const Points a = stack[step.child()], b = stack[step.child() + 1];
      const Points change = plus(times(a, c + state, 4), times(b, c + 2 + state, 4));
      stack[step.own()] = plus(a, b), credit = on ? change : Points{};
      sums[step.sum()] += total(credit);
    } else if (step.kind() == PAIR) {
      sums[step.sum()] += total(times(credit, c + !on, 2));
    } else {
      // Spare points start at 0 and stay there, whatever finite coefficients they meet.
      Points ones;
      for (int q = 0; q < POINTS; ++q) ones.at[q] = q < step.points();
      stack[step.own()] = ones;
    }
  });
}
