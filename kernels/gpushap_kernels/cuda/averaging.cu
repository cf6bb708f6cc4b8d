// The two walks of cpu/averaging.py. One thread takes one row with one coalition. It follows the row at the
// splits that it obeys and takes both sides of the others, climbing back by parent links, so it needs no stack.

#include "routing.cuh"

// A node is its test's column, low and width, and then its left child, or -1.
template <typename Visit>
__device__ __forceinline__ void visit_leaves(const int4* __restrict__ nodes, const int* __restrict__ parent,
                                             const unsigned* __restrict__ sets, const int* __restrict__ codes,
                                             long long n_rows, const bool* __restrict__ obeys, int root, Visit visit) {
  for (int at = root;; ++at) {  // a right child follows its sibling
    for (int4 node = nodes[at]; node.w >= 0; node = nodes[at])
      at = node.w + (obeys[node.x] && !goes_left(codes[node.x * n_rows], node.y, node.z, sets));
    visit(at);
    for (; at != root; at = parent[at]) {
      const int4 above = nodes[parent[at]];
      if (at == above.w && !obeys[above.x]) break;
    }
    if (at == root) return;
  }
}

// `obeys` is (coalitions, columns) and `counts` is (coalitions, nodes). The grid's height is the coalitions.
extern "C" __global__ void count_leaves(const int4* __restrict__ nodes, const int* __restrict__ parent,
                                        long long n_nodes, const unsigned* __restrict__ sets,
                                        const int2* __restrict__ roots, long long n_trees,
                                        const int* __restrict__ codes, long long n_columns, long long n_rows,
                                        const bool* __restrict__ obeys, unsigned long long* counts) {
  const long long row = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n_rows) return;
  counts += blockIdx.y * n_nodes;
  for (long long t = 0; t < n_trees; ++t) {
    const int root = roots[(t + blockIdx.x) % n_trees].x;  // blocks start apart, so as not to queue for one leaf
    visit_leaves(nodes, parent, sets, codes + row, n_rows, obeys + blockIdx.y * n_columns, root,
                 [&](int leaf) { atomicAdd(counts + leaf, 1ull); });
  }
}

// `sums` is (coalitions, outputs, rows).
extern "C" __global__ void add_leaves(const int4* __restrict__ nodes, const int* __restrict__ parent,
                                      long long n_nodes, const unsigned* __restrict__ sets,
                                      const int2* __restrict__ roots, long long n_trees,
                                      const int* __restrict__ codes, long long n_columns, long long n_rows,
                                      const bool* __restrict__ obeys, const unsigned long long* __restrict__ counts,
                                      const double* __restrict__ value, long long width, long long n_outputs,
                                      double* __restrict__ sums) {
  const long long row = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n_rows) return;
  counts += blockIdx.y * n_nodes;
  sums += blockIdx.y * n_outputs * n_rows + row;
  for (long long t = 0; t < n_trees; ++t) {
    const int2 tree = roots[t];
    visit_leaves(nodes, parent, sets, codes + row, n_rows, obeys + blockIdx.y * n_columns, tree.x, [&](int leaf) {
      for (long long k = 0; k < width; ++k) sums[(tree.y + k) * n_rows] += double(counts[leaf]) * value[leaf * width + k];
    });
  }
}
