// Adds up the leaves that each row reaches, in float64 and in the trees' order, as the CPU does.
#include "routing.cuh"

// A node is its test's column, low and width, and then its left child, or -1.
extern "C" __global__ void predict(const int4* __restrict__ nodes, const unsigned* __restrict__ sets,
                                   const double* __restrict__ values, long long value_columns,
                                   const int2* __restrict__ roots_and_outputs, long long n_trees,
                                   const int* __restrict__ codes, long long n_rows, double* __restrict__ totals) {
  const long long row = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (row >= n_rows) return;
  for (long long t = 0; t < n_trees; ++t) {
    const int2 tree = roots_and_outputs[t];
    int at = tree.x;
    for (int4 node = nodes[at]; node.w >= 0; node = nodes[at])
      at = node.w + !goes_left(codes[node.x * n_rows + row], node.y, node.z, sets);
    for (long long k = 0; k < value_columns; ++k)
      totals[(tree.y + k) * n_rows + row] += values[at * value_columns + k];
  }
}
