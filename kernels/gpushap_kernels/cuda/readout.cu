// From the lines that the tree kernels wrote to the result, in float64 and in a fixed order.

// Sum s is the total of the lines from line[start[s]] up to line[start[s + 1]].
extern "C" __global__ void add_lines(const REAL* __restrict__ lines, const long long* __restrict__ start,
                                     const int* __restrict__ line, long long n_sums, long long n_rows,
                                     long long pitch, double* __restrict__ sums) {
  const long long row = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (row >= n_rows) return;
  for (long long s = blockIdx.y; s < n_sums; s += gridDim.y) {
    double total = 0;
    for (long long i = start[s]; i < start[s + 1]; ++i) total += lines[line[i] * pitch + row];
    sums[s * pitch + row] = total;
  }
}

// Applies a Readout (plans/readout.py). A warp takes eight entries of four rows, so that both its reads
// of `sums` and its writes of `out`, whose axes are swapped, use whole 32-byte sectors.
extern "C" __global__ void read_out(const double* __restrict__ sums, const long long* __restrict__ start,
                                    const int* __restrict__ index, const double* __restrict__ weight,
                                    long long n_entries, long long n_rows, long long pitch, bool adds,
                                    REAL* __restrict__ out) {
  const long long row = blockIdx.x * (long long)blockDim.y + threadIdx.y;
  if (row >= n_rows) return;
  for (long long e = blockIdx.y * blockDim.x + threadIdx.x; e < n_entries; e += gridDim.y * blockDim.x) {
    double total = 0;
    for (long long i = start[e]; i < start[e + 1]; ++i) total += weight[i] * sums[index[i] * pitch + row];
    REAL& entry = out[row * n_entries + e];
    entry = adds ? entry + REAL(total) : REAL(total);
  }
}
