// Runs a TablePlan (plans/tables.py), as tables.py packs it. An entry of float32 is one 32-byte sector.
#include "routing.cuh"
#include "workspace.cuh"

constexpr int PIECE = 8, SPARE = 255, WIDE = 16 / sizeof(REAL);
using Integers = Pack<int, ROWS>;
using Reals = Pack<REAL, ROWS>;
using Loaded = Pack<REAL, WIDE>;

// `action` is the amount of a cluster's own step. Otherwise it is: source << 8 | left fails << 7 | bit.
struct __align__(16) Step {
  int column, low, width, action;
};

// Only a cluster's first table has steps, and the others have a depth of -1.
struct __align__(16) Table {
  int first_step, own_step, end_step, depth;
  unsigned first_entry, number, places[2];
};

__device__ __forceinline__ Pack<bool, ROWS> test(Step step, const char* __restrict__ codes, unsigned line_bytes,
                                                 const unsigned* __restrict__ sets) {
  const Integers code = *reinterpret_cast<const Integers*>(codes + 1ull * unsigned(step.column) * line_bytes);
  Pack<bool, ROWS> left;
  if (HAS_SETS && step.width == IN_SET) {
    for (int r = 0; r < ROWS; ++r) left.at[r] = in_set(code.at[r], step.low, sets);
  } else {
    for (int r = 0; r < ROWS; ++r) left.at[r] = in_range(code.at[r], step.low, step.width);
  }
  return left;
}

// With `n_listed`, the tables hold just the entries of that many rows, of which this tile's start at `first_row`.
extern "C" __global__ void __launch_bounds__(THREADS, 8)
run_tables(const Step* __restrict__ steps, const Table* __restrict__ tables, const int2* __restrict__ stretches,
           const int* __restrict__ groups, int n_sums, int n_slots, const Loaded* __restrict__ entries, int n_listed,
           int first_row, const unsigned* __restrict__ sets, const Integers* __restrict__ codes, int pitch,
           unsigned char* scratch, long long block_bytes, Reals* __restrict__ lines) {
  const int own = blockIdx.x * THREADS + threadIdx.x;
  if (own >= pitch) return;
  const char* own_codes = reinterpret_cast<const char*>(codes + own);
  const unsigned line_bytes = pitch * sizeof(Integers);
  Workspace shared{on_chip};
  const auto sums = shared.take<Reals>(n_sums);
  const auto stack = overflow(shared, scratch, block_bytes).take<Integers>(n_slots);
  Integers index = stack[0] = {};
  if (n_listed) {
    for (int r = 0; r < ROWS; ++r) index.at[r] = min(first_row + own * ROWS + r, n_listed - 1);
  }
  for (int stretch = groups[blockIdx.y]; stretch < groups[blockIdx.y + 1]; ++stretch) {
    const int2 first = stretches[stretch], end = stretches[stretch + 1];
    clear(sums, end.y - first.y);
    for (int t = first.x; t < end.x; ++t) {
      const Table table = tables[t];
      if (table.depth >= 0 && !n_listed) {
#pragma unroll 1
        for (int s = table.first_step; s < table.own_step; ++s) {
          const Step step = steps[s];
          const auto left = test(step, own_codes, line_bytes, sets);
          Integers pattern = stack[step.action >> 8];
          const int failure = 1 << (step.action & 31);
          for (int r = 0; r < ROWS; ++r) pattern.at[r] |= left.at[r] == bool(step.action & 128) ? failure : 0;
          stack[(step.action >> 8) + 1] = pattern;
        }
        index = stack[table.depth];
#pragma unroll 2
        for (int s = table.own_step; s < table.end_step; ++s) {
          const Step step = steps[s];
          const auto left = test(step, own_codes, line_bytes, sets);
          for (int r = 0; r < ROWS; ++r) index.at[r] += left.at[r] ? 0 : step.action;
        }
      }
      const unsigned start = n_listed ? table.number * n_listed : table.first_entry;
      Loaded found[ROWS][PIECE / WIDE];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        for (int q = 0; q < PIECE / WIDE; ++q) found[r][q] = entries[(start + index.at[r]) * (PIECE / WIDE) + q];
      }
#pragma unroll
      for (int k = 0; k < PIECE; ++k) {
        const int place = table.places[k / 4] >> k % 4 * 8 & 255;
        if (place == SPARE) continue;
        Reals total = sums[place];
        for (int r = 0; r < ROWS; ++r) total.at[r] += found[r][k / WIDE].at[k % WIDE];
        sums[place] = total;
      }
    }
    flush(sums, end.y - first.y, lines + own + (long long)first.y * pitch, pitch);
  }
}
