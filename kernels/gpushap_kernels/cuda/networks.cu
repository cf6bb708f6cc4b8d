// A layer's activations, from two terms that are each shared, in one pass over memory.

constexpr int RELU = 1, LOGISTIC = 2, TANH = 3;  // as in networks.py

// `out` is (cells, line), and a line has `width` units for each of several samples. The `lines` repeat after
// `n_lines` cells, and the `units`, which all of a line's samples add, after `n_units`. `out` may be `lines`.
extern "C" __global__ void activate(const REAL* lines, long long n_lines, const REAL* __restrict__ units,
                                    long long n_units, long long n_cells, long long line, long long width,
                                    long long activation, REAL* out) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x, unit = at % unsigned(width);
  if (at >= line) return;
  for (unsigned cell = blockIdx.y; cell < n_cells; cell += gridDim.y) {
    const REAL x = lines[cell % unsigned(n_lines) * line + at] + units[cell % unsigned(n_units) * width + unit];
    out[cell * line + at] = activation == RELU       ? (x < 0 ? REAL(0) : x)
                            : activation == LOGISTIC ? 1 / (1 + exp(-x))
                            : activation == TANH     ? tanh(x)
                                                     : x;
  }
}
