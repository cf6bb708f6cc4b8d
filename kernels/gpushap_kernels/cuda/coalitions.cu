// The worth of coalitions under a forest, against one group of up to 64 background rows.
//
// One thread takes one row with one coalition. It descends a tree with a bit set of background rows. The row
// decides a split on a present feature, and at any other the set keeps those that go the way of its first
// member. It descends again for those that it left behind, so all that reach one leaf share one descent.

#include "routing.cuh"

using BackgroundRows = unsigned long long;

constexpr int IDENTITY = 0, LOGISTIC = 1, SOFTMAX = 2;  // as in plans/coalitions.py

// For each node (column, low, width, left child), the background rows that go left.
extern "C" __global__ void route(const int4* __restrict__ nodes, long long n_nodes, const unsigned* __restrict__ sets,
                                 const int* __restrict__ codes, long long n_background, long long first,
                                 long long count, BackgroundRows* __restrict__ going_left) {
  const long long at = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= n_nodes) return;
  const int4 node = nodes[at];
  BackgroundRows left = 0;
  for (int b = 0; node.w >= 0 && b < count; ++b)
    left |= BackgroundRows(goes_left(codes[node.x * n_background + first + b], node.y, node.z, sets)) << b;
  going_left[at] = left;
}

// `sums` and `totals` have one entry for each output, `stride` apart.
__device__ void add_linked(const double* sums, long long n_outputs, long long stride, long long link, double scale,
                           double weight, double* totals) {
  double shift = 0;
  if (link == SOFTMAX) {
    double denominator = 0;
    shift = scale * sums[0];
    for (long long k = 1; k < n_outputs; ++k) shift = max(shift, scale * sums[k * stride]);
    for (long long k = 0; k < n_outputs; ++k) denominator += exp(scale * sums[k * stride] - shift);
    weight /= denominator;
  }
  for (long long k = 0; k < n_outputs; ++k) {
    const double raw = scale * sums[k * stride];
    totals[k * stride] += weight * (link == IDENTITY ? raw : link == LOGISTIC ? 1 / (1 + exp(-raw)) : exp(raw - shift));
  }
}

// `byte_weights` is (8, 256): the weight of the background rows that each byte of a set names.
__device__ __forceinline__ double weight_of(BackgroundRows background_rows, const double* __restrict__ byte_weights) {
  double weight = 0;
  for (int byte = 0; byte < 8; ++byte) weight += byte_weights[256 * byte + (background_rows >> 8 * byte & 255)];
  return weight;
}

// `sums` and `totals` are (outputs, cells), and `members` is (designs, players, coalitions).
extern "C" __global__ void worth(const int4* __restrict__ nodes, const unsigned* __restrict__ sets,
                                 const double* __restrict__ value, long long width, const int2* __restrict__ roots,
                                 long long n_trees, const double* __restrict__ intercept, long long n_outputs,
                                 long long link, double scale, const int* __restrict__ codes, long long n_rows,
                                 const int* __restrict__ player, const bool* __restrict__ members,
                                 long long n_designs, long long n_players, long long n_coalitions,
                                 const BackgroundRows* __restrict__ going_left, const double* __restrict__ byte_weights,
                                 long long n_background, long long first_cell, long long last_cell,
                                 double* __restrict__ sums, double* __restrict__ totals) {
  const long long cell = first_cell + 1ll * blockIdx.x * blockDim.x + threadIdx.x, n_cells = n_rows * n_coalitions;
  if (cell >= last_cell) return;
  const long long row = cell / n_coalitions;
  members += (n_designs == 1 ? 0 : row * n_players * n_coalitions) + cell % n_coalitions;
  sums += cell;

  // A link needs each background row's own sum. Without one, the leaves are weighted and all go together.
  const bool together = link == IDENTITY;
  for (int pass = 0; pass < (together ? 1 : n_background); ++pass) {
    const BackgroundRows chosen = together ? ~0ull >> (64 - n_background) : 1ull << pass;
    const double weight = weight_of(chosen, byte_weights);
    for (long long k = 0; k < n_outputs; ++k) sums[k * n_cells] = (together ? weight : 1) * intercept[k];
    for (long long tree = 0; tree < n_trees; ++tree) {
      const int2 root = roots[tree];
      for (BackgroundRows waiting = chosen; waiting;) {
        BackgroundRows background_rows = waiting;
        const BackgroundRows leader = waiting & (0 - waiting);
        int at = root.x;
        for (int4 node = nodes[at]; node.w >= 0; node = nodes[at]) {
          const BackgroundRows own = goes_left(codes[node.x * n_rows + row], node.y, node.z, sets) ? ~0ull : 0;
          const BackgroundRows left = members[player[node.x] * n_coalitions] ? own : going_left[at];
          background_rows &= left & leader ? left : ~left;
          at = node.w + !(left & leader);
        }
        const double share = together ? weight_of(background_rows, byte_weights) : 1;
        for (long long k = 0; k < width; ++k) sums[(root.y + k) * n_cells] += share * value[at * width + k];
        waiting ^= background_rows;
      }
    }
    add_linked(sums, n_outputs, n_cells, link, scale, together ? 1 : weight, totals + cell);
  }
}
