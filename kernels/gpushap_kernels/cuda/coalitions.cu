// A forest's sums on every mix of a row and a background row, with no mixed sample ever built.
//
// A thread takes one pair of rows and one output. It carries 32 coalitions down each tree as a bit mask, which
// forks only where the two rows part, and their sums stay in its registers. Neighbouring threads have the same
// pair and further coalitions, so they mostly read the same nodes.

#include "routing.cuh"

constexpr int OWN = 32;

extern __shared__ uint2 forks[];  // (height, thread): a node and a mask. The masks are disjoint, so under 32 wait.

// `coalitions` is (designs, coalitions, players), and `members` is (designs, players, words).
extern "C" __global__ void pack(const bool* __restrict__ coalitions, long long n_designs, long long n_coalitions,
                                long long n_players, long long n_words, unsigned* __restrict__ members) {
  const long long thread = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= n_designs * n_words * n_players) return;
  const long long player = thread % n_players, word = thread / n_players % n_words, design = thread / n_players / n_words;
  unsigned bits = 0;
  for (int c = 0; c < OWN && word * OWN + c < n_coalitions; ++c)
    bits |= unsigned(coalitions[(design * n_coalitions + word * OWN + c) * n_players + player]) << c;
  members[(design * n_players + player) * n_words + word] = bits;
}

// A node is (column, low, width, left child). Both tables of codes are (rows, columns), and `sums` is
// (rows, coalitions, background rows, outputs).
extern "C" __global__ void walk(const int4* __restrict__ nodes, const unsigned* __restrict__ sets,
                                const double* __restrict__ value, long long width, const int2* __restrict__ roots,
                                long long n_trees, const double* __restrict__ intercept, long long n_outputs,
                                const int* __restrict__ rows, long long n_rows, const int* __restrict__ background,
                                long long n_background, long long n_columns, const int* __restrict__ player,
                                const unsigned* __restrict__ members, long long n_designs, long long n_players,
                                long long n_words, long long n_coalitions, double* __restrict__ sums) {
  const long long thread = 1ll * blockIdx.x * blockDim.x + threadIdx.x, pair = thread / n_words % (n_rows * n_background);
  const long long word = thread % n_words, output = thread / n_words / (n_rows * n_background);
  if (output >= n_outputs) return;
  const long long row = pair / n_background, other = pair % n_background;
  const int count = min(n_coalitions - word * OWN, 1ll * OWN), words = n_words;
  rows += row * n_columns, background += other * n_columns;
  members += row % n_designs * n_players * n_words + word;

  double own_sums[OWN];
#pragma unroll
  for (int c = 0; c < OWN; ++c) own_sums[c] = intercept[output];
  for (int tree = 0; tree < int(n_trees); ++tree) {
    const int2 root = roots[tree];
    if (output < root.y || output >= root.y + width) continue;
    const double* leaves = value + (output - root.y);
    unsigned at = root.x, mask = ~0u >> (OWN - count), top = threadIdx.x;
    for (;;) {
      for (int4 node = nodes[at]; node.w >= 0; node = nodes[at]) {
        const bool own = goes_left(rows[node.x], node.y, node.z, sets);
        at = node.w + !own;
        if (own == goes_left(background[node.x], node.y, node.z, sets)) continue;
        const unsigned holding = mask & members[1ll * player[node.x] * words];
        if (!holding) {
          at = node.w + own;
        } else if (holding != mask) {
          forks[top] = make_uint2(node.w + own, mask ^ holding);
          top += blockDim.x, mask = holding;
        }
      }
      const double leaf = leaves[at * width];
#pragma unroll
      for (int c = 0; c < OWN; ++c)
        if (mask >> c & 1) own_sums[c] += leaf;
      if (top < blockDim.x) break;
      top -= blockDim.x;
      at = forks[top].x, mask = forks[top].y;
    }
  }
  sums += ((row * n_coalitions + word * OWN) * n_background + other) * n_outputs + output;
#pragma unroll
  for (int c = 0; c < OWN; ++c)
    if (c < count) sums[c * n_background * n_outputs] = own_sums[c];
}
