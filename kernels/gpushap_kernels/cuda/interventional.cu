// Runs an InterventionalPlan (plans/interventional.py), as interventional.py packs it.
//
// A group is a run of walks, which are numbered part * n_background + background row. A walk is done in REAL,
// and walks are added up in float64.
#include "routing.cuh"
#include "workspace.cuh"

enum State : unsigned char { FREE, PRESENT, ABSENT };

// A split's player has a `bit`, its place among the players of the path, so no state is as long as a row.
struct __align__(16) Node {
  int4 a, b;
  __device__ int column() const { return a.x; }
  __device__ int low() const { return a.y; }
  __device__ int width() const { return a.z; }
  __device__ int player() const { return a.w; }
  __device__ int left() const { return b.x; }
  __device__ int bit() const { return b.y; }
};

// The forks of the current path, and its players' states by bit.
struct Forks {
  Slots<REAL> credit;
  Slots<int> player, bit, other;  // `other` is the child that the background row leads to
  Slots<State> state;
  int top, absent;

  __device__ State state_of(int fork) const { return state[bit[fork]]; }
};

// Where one walk's amounts go.
struct Ledger {
  Slots<double> sums;
  const double* mix;
  int first, n_outputs, fan;

  __device__ void add(int slot, REAL amount) const {
#pragma unroll 1
    for (int c = 0; c < fan; ++c) sums[first + slot * n_outputs + c] += amount * mix[c];
  }
};

// As Sums in plans/game.py.
struct Pairs {
  const int *start, *partner;
  int n_players;

  __device__ int slot(int i, int j) const {
    const int wanted = max(i, j);
    for (int low = start[min(i, j)], high = start[min(i, j) + 1]; low < high;) {
      const int middle = (low + high) >> 1;
      if (partner[middle] == wanted) return n_players + middle;
      if (partner[middle] < wanted) low = middle + 1;
      else high = middle;
    }
    return -1;
  }
};

// `w` points at W(present, absent), in a table whose rows have `side` entries.
__device__ __forceinline__ void add_pairs(const Forks& forks, const Pairs& pairs, const Ledger& ledger, REAL value,
                                          const REAL* w, int side) {
  const REAL both = value * w[-2 * side] / 2, one = value * w[-side - 1] / -2, neither = value * w[-2] / 2;
  for (int i = 1; i < forks.top; ++i) {
    const bool present = forks.state_of(i) == PRESENT;
    for (int j = 0; j < i; ++j) {
      const int slot = pairs.slot(forks.player[i], forks.player[j]);
      if (slot >= 0) ledger.add(slot, present != (forks.state_of(j) == PRESENT) ? one : present ? both : neither);
    }
  }
}

// A part is its root, its end, its value column and its output. `mixing_step` is 0 if all rows share a mixing.
// If `is_paired`, the codes have the shape (columns, background rows, pitch), as plans/joints.py says.
extern "C" __global__ void __launch_bounds__(THREADS, 8)
run_interventional(
    const Node* __restrict__ nodes, const REAL* __restrict__ leaves, int value_columns,
    const int4* __restrict__ parts, const REAL* __restrict__ integrals, int side,
    const int* __restrict__ background, int n_background, int n_columns, long long n_walks, long long group_walks,
    const int* __restrict__ pair_start, const int* __restrict__ partner, int n_players, int n_outputs, int n_sums,
    bool keeps_outputs, const double* __restrict__ mixing, long long mixing_step, int raw_outputs, int fan,
    int n_rows, bool is_paired, const unsigned* __restrict__ sets, const int* __restrict__ codes, int pitch,
    unsigned char* scratch, long long block_bytes, REAL* __restrict__ lines) {
  const int row = blockIdx.x * THREADS + threadIdx.x;
  if (row >= n_rows) return;
  Workspace space = overflow({on_chip}, scratch, block_bytes);
  Ledger ledger{space.take<double>(n_sums), nullptr, 0, n_outputs, fan};
  Forks forks{space.take<REAL>(side), space.take<int>(side), space.take<int>(side), space.take<int>(side),
              space.take<State>(side), 0, 0};
  const Pairs pairs{pair_start, partner, n_players};
  clear(ledger.sums, n_sums);
  clear(forks.state, side);
  forks.state[side - 1] = PRESENT;

  const long long first = blockIdx.y * group_walks;
  long long walks_left = min(group_walks, n_walks - first);
  int part = int(first / n_background), b = int(first % n_background), at = -1, value_column = 0;
  const int* other_codes = nullptr;
  REAL gained = 0, lost = 0;  // running totals, over the leaves so far, for a present and an absent player
  // One flat loop visits a node a turn, so that a thread never waits for its warp's longest walk.
  while (walks_left) {
    if (at < 0) {
      const int4 fields = parts[part];
      at = fields.x, value_column = fields.z, gained = lost = 0;
      other_codes = background + (long long)b * n_columns;
      ledger.mix = mixing + row * mixing_step + ((long long)b * raw_outputs + fields.w) * fan;
      ledger.first = keeps_outputs ? fields.w : 0;
    }
    const Node node = nodes[at];
    if (node.left() >= 0) {
      const int code = codes[(is_paired ? (long long)node.column() * n_background + b : node.column()) * pitch + row];
      const int own = node.left() + !goes_left(code, node.low(), node.width(), sets);
      const int other = node.left() + !goes_left(other_codes[node.column()], node.low(), node.width(), sets);
      const State state = forks.state[node.bit()];
      if (state == FREE && own != other) {
        const int top = forks.top++;
        forks.credit[top] = -gained, forks.other[top] = other;
        forks.player[top] = node.player(), forks.bit[top] = node.bit();
        forks.state[node.bit()] = PRESENT;
      }
      at = state == ABSENT ? other : own;
      continue;
    }
    const REAL value = leaves[(long long)at * value_columns + value_column];
    const REAL* w = integrals + (long long)(forks.top - forks.absent + 2) * side + forks.absent + 2;
    gained += value * w[-side];
    lost += value * w[-1];
    if (n_sums > n_players * n_outputs) add_pairs(forks, pairs, ledger, value, w, side);
    for (; forks.top && forks.state_of(forks.top - 1) == ABSENT; --forks.absent) {
      const int top = --forks.top;
      ledger.add(forks.player[top], forks.credit[top] - lost);
      forks.state[forks.bit[top]] = FREE;
    }
    if (forks.top) {
      const int top = forks.top - 1;
      forks.state[forks.bit[top]] = ABSENT, ++forks.absent;
      forks.credit[top] += gained + lost;
      at = forks.other[top];
    } else {
      at = -1, --walks_left;
      if (++b == n_background) b = 0, ++part;
    }
  }
  flush(ledger.sums, n_sums, lines + (long long)blockIdx.y * n_sums * pitch + row, pitch);
}
