"""Pattern tables: the layout for a processor that can look a small table up with a permute.

Clusters are small, so that an index is little more than a leaf's pattern. Entries are stored sum by sum, and
each sum's are a *look-up* that fits in registers. Within a *stretch* of clusters, look-ups are sorted into
*rounds* that add to one sum, so that the total stays in registers while hundreds of them pass.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.clusters import PIECE
from gpushap_kernels.plans.routing import IN_SET

WIDE = 5  # the class of look-ups that are too wide to permute; the others have at most 4 + class bits
END, SUM = 6, 7  # a round's fields, after the start of each class
# A move reads a line and writes one. In between, a row whose code is among N_CODES from FIRST_CODE has its
# index changed to (index & KEPT) + ADDED. These four are repeated in the index's type to fill 32 bits.
READ, WRITE, FIRST_CODE, N_CODES, KEPT, ADDED, MOVE_FIELDS = range(7)
_CACHED_BYTES = 512 << 10
LINE = 256  # the indices of one cluster for a block of rows
_LOOK_UPS_PER_SUM = 48  # in a stretch, at least: each round ends in a flush to float64
_LONGEST_ROUND = 256  # bounds the rounding error


class Rounds(NamedTuple):
    stretches: Array  # (stretches + 1, 2): the first step and the first round
    rounds: Array  # (rounds, 8): places in `look_ups`, and the sum
    look_ups: Array  # (look-ups, 2) uint32: where its entries and its cluster's indices start
    places: Array  # of each look-up's sum among the tables' targets
    moves: Array  # (steps, MOVE_FIELDS) int32. The lines are the stack and then a stretch's clusters.
    n_lines: int


class Steps(NamedTuple):
    """The fields of a `TablePlan`'s steps, and what else their moves depend on."""

    low: Array
    width: Array
    source: Array
    if_left: Array
    if_right: Array
    is_own: Array
    largest: int


def sort_look_ups(
    steps: Steps,
    first_step: Array,
    targets: Array,
    cluster: Array,
    size: Array,
    start: Array,
    n_sums: int,
    itemsize: int,
    most_bits: int,
) -> Rounds:
    """From each cluster's first step, and four arrays over tables. `n_sums` is spare."""
    first_table = np.flatnonzero(np.diff(cluster, prepend=-1))
    count = (targets < n_sums).sum(axis=1)
    before = np.minimum(
        (start[:-1] * itemsize + cluster * LINE) / _CACHED_BYTES,
        (np.cumsum(count) - count) / (_LOOK_UPS_PER_SUM * n_sums),
    )[first_table]
    _, first_cluster, stretch = np.unique(before.astype(np.int64), return_index=True, return_inverse=True)

    place = np.flatnonzero(targets < n_sums)
    bits = np.maximum(np.ceil(np.log2(size)), 4).astype(np.int64)
    kind = np.where(bits <= most_bits, bits - 4, WIDE)
    key = (stretch[cluster] * n_sums * 8 + kind)[place // PIECE] + targets.ravel()[place] * 8
    order = np.argsort(key.astype(np.min_scalar_type(key.max())), kind="stable")
    place, key = place[order], key[order]
    table = place // PIECE
    line = np.arange(len(stretch)) - first_cluster[stretch] + steps.source.max() + 2
    look_ups = np.stack([start[table] + place % PIECE * size[table], line[cluster[table]] * LINE], axis=1)

    begins = (np.diff(key // 8, prepend=-1) > 0) | (np.arange(len(key)) % _LONGEST_ROUND == 0)
    own_stretch, own_sum = np.divmod(key[begins] // 8, n_sums)
    rounds = np.searchsorted((np.cumsum(begins) - 1) * 8 + key % 8, np.arange(8 * len(own_sum))).reshape(
        -1, 8
    )
    rounds[:, SUM] = own_sum
    first_round = np.searchsorted(own_stretch, np.arange(len(first_cluster) + 1))
    stretches = np.stack([first_step[np.append(first_cluster, -1)], first_round], axis=1)
    return Rounds(
        stretches,
        rounds,
        look_ups.astype(np.uint32),
        place.astype(np.uint32),
        _moves(steps, first_step, line),
        int(line.max()) + 1,
    )


def _moves(steps: Steps, first_step: Array, line: Array) -> Array:
    """A cluster's own steps follow one another in its line, and so does the last step down to it."""
    is_own, own_line = steps.is_own, line.repeat(np.diff(first_step))
    ends_in_line = is_own | np.append(is_own[1:], False)
    ends_in_line[first_step[1:] - 1] = True
    is_chained = is_own.copy()
    is_chained[first_step[:-1]] = False
    moves = np.empty((MOVE_FIELDS, len(is_own)), np.uint32)
    moves[READ] = np.where(is_chained, own_line, steps.source) * LINE
    moves[WRITE] = np.where(ends_in_line, own_line, steps.source + 1) * LINE

    # A set's answer is a code of 1 for left. In unsigned arithmetic, the codes that go right are a range too.
    low, width = np.where(steps.width == IN_SET, 1, [steps.low, steps.width])
    moves[FIRST_CODE : N_CODES + 1] = np.where(steps.if_left == 0, [low + width, -width], [low, width])
    moves[ADDED] = steps.if_left | steps.if_right
    moves[KEPT] = ~(moves[ADDED] * ~is_own)  # a step down sets a bit, which may be set already
    all_ones = np.iinfo(np.min_scalar_type(steps.largest)).max
    moves[FIRST_CODE:] = (moves[FIRST_CODE:] & all_ones) * (0xFFFFFFFF // all_ones)
    return moves.T.copy().view(np.int32)
