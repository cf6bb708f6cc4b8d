// The worth of coalitions under a forest. One thread takes one row with one coalition, and walks each tree
// for each background row, reading every code from whichever of the two rows supplies it. The threads of a
// warp share both rows, so they part only at the few splits where those disagree.

#include "routing.cuh"

constexpr int IDENTITY = 0, LOGISTIC = 1, SOFTMAX = 2;  // as in plans/coalitions.py

// `sums` and `totals` are (outputs, cells), and `members` is (designs, players, coalitions).
extern "C" __global__ void worth(const int4* __restrict__ nodes, const unsigned* __restrict__ sets,
                                 const double* __restrict__ value, long long width, const int2* __restrict__ roots,
                                 long long n_trees, const double* __restrict__ intercept, long long n_outputs,
                                 long long link, double scale, const int* __restrict__ row_codes, long long n_rows,
                                 const int* __restrict__ donor_codes, const double* __restrict__ weights,
                                 long long n_donors, const int* __restrict__ player,
                                 const bool* __restrict__ members, long long n_designs, long long n_players,
                                 long long n_coalitions, long long first_donor, long long last_donor,
                                 double* __restrict__ sums, double* __restrict__ totals) {
  const long long cell = 1ll * blockIdx.x * blockDim.x + threadIdx.x, n_cells = n_rows * n_coalitions;
  if (cell >= n_cells) return;
  const long long row = cell / n_coalitions;
  members += (n_designs == 1 ? 0 : row * n_players * n_coalitions) + cell % n_coalitions;
  sums += cell;
  totals += cell;

  for (long long donor = first_donor; donor < last_donor; ++donor) {
    for (long long k = 0; k < n_outputs; ++k) sums[k * n_cells] = intercept[k];
    for (long long tree = 0; tree < n_trees; ++tree) {
      int at = roots[tree].x;
      for (int4 node = nodes[at]; node.w >= 0; node = nodes[at]) {  // column, low, width, left child
        const bool present = members[player[node.x] * n_coalitions];
        const int own = row_codes[node.x * n_rows + row], other = donor_codes[node.x * n_donors + donor];
        at = node.w + !goes_left(present ? own : other, node.y, node.z, sets);
      }
      for (long long k = 0; k < width; ++k) sums[(roots[tree].y + k) * n_cells] += value[at * width + k];
    }

    double shift = 0, share = weights[donor];
    if (link == SOFTMAX) {
      double denominator = 0;
      shift = scale * sums[0];
      for (long long k = 1; k < n_outputs; ++k) shift = max(shift, scale * sums[k * n_cells]);
      for (long long k = 0; k < n_outputs; ++k) denominator += exp(scale * sums[k * n_cells] - shift);
      share /= denominator;
    }
    for (long long k = 0; k < n_outputs; ++k) {
      const double raw = scale * sums[k * n_cells];
      totals[k * n_cells] += share * (link == IDENTITY ? raw : link == LOGISTIC ? 1 / (1 + exp(-raw)) : exp(raw - shift));
    }
  }
}
