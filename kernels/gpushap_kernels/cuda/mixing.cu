// Mixed samples, and the weighted means of a model's outputs on them.
// A cell is one row with one coalition. Samples are numbered in the order (row, coalition, background row).
// BITS is an integer as wide as the values, which are only copied.

// One thread for each entry of the tile.
extern "C" __global__ void mix(const BITS* __restrict__ rows, long long n_columns,
                               const bool* __restrict__ coalitions, long long n_designs, long long n_coalitions,
                               long long n_players, const int* __restrict__ player_of_column,
                               const BITS* __restrict__ background, long long n_background, long long first,
                               long long n_samples, BITS* __restrict__ samples) {
  const long long entry = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (entry >= n_samples * n_columns) return;
  const long long sample = first + entry / n_columns, column = entry % n_columns;
  const long long cell = sample / n_background, background_row = sample % n_background;
  const long long coalition = n_designs == 1 ? cell % n_coalitions : cell;
  const bool present = coalitions[coalition * n_players + player_of_column[column]];
  samples[entry] = present ? rows[cell / n_coalitions * n_columns + column]
                           : background[background_row * n_columns + column];
}

// One thread for each output of each cell that the tile touches.
extern "C" __global__ void accumulate(const double* __restrict__ outputs, long long n_samples, long long n_outputs,
                                      const double* __restrict__ weights, long long n_background, long long first,
                                      double* __restrict__ totals) {
  const long long thread = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  const long long cell = first / n_background + thread / n_outputs, k = thread % n_outputs;
  const long long start = max(cell * n_background, first), stop = min((cell + 1) * n_background, first + n_samples);
  if (start >= stop) return;
  double total = totals[cell * n_outputs + k];
  for (long long sample = start; sample < stop; ++sample)
    total = fma(weights[sample - cell * n_background], outputs[(sample - first) * n_outputs + k], total);
  totals[cell * n_outputs + k] = total;
}
