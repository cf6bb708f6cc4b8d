// Codes from a matrix, whose floats come as their bits: BITS is the integer type of the same size.
// CuPy compiles float32 with denormals flushed to zero, so only integer comparisons route every row exactly.

constexpr BITS MAGNITUDE = ~0ull >> (65 - 8 * sizeof(BITS));
constexpr BITS INFINITE = sizeof(BITS) == 4 ? 0x7f800000ll : 0x7ff0000000000000ll;
constexpr int COLUMNS = 8;  // for one thread: neighbours in a row of the matrix share a sector of memory

// `blank` and `cuts` hold keys: integers that are ordered as their floats are. Rows past the last get code 0.
extern "C" __global__ void encode(const BITS* __restrict__ matrix, long long n_rows, long long down,
                                  long long across, const int* __restrict__ feature,
                                  const BITS* __restrict__ blank, const long long* __restrict__ cut_start,
                                  const BITS* __restrict__ cuts, long long n_columns, long long pitch,
                                  int* __restrict__ codes) {
  const long long row = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (row >= pitch) return;
  for (long long first = blockIdx.y * COLUMNS; first < n_columns; first += gridDim.y * COLUMNS) {
    for (long long column = first; column < min(first + COLUMNS, n_columns); ++column) {
      const BITS bits = row < n_rows ? matrix[row * down + feature[column] * across] : MAGNITUDE;
      const BITS size = bits & MAGNITUDE, key = bits < 0 ? -size : size;
      const BITS* own = cuts + cut_start[column];
      int below = 0;
      // Every row takes the same halvings, so a warp does not diverge.
      for (int left = int(cut_start[column + 1] - cut_start[column]); left > 0;) {
        const int half = max(left / 2, 1);
        below += own[below + half - 1] < key ? half : 0;
        left -= half;
      }
      const bool missing = size > INFINITE || (blank[2 * column] <= key && key <= blank[2 * column + 1]);
      codes[column * pitch + row] = missing ? 0 : below + 1;
    }
  }
}
