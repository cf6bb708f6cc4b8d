"""Pattern tables: the layout for a processor that can look a small table up with a permute.

Clusters are small, so that an index is little more than a leaf's pattern. Entries are stored sum by sum, and
each sum's are a *look-up* that fits in registers. Within a *stretch* of clusters, look-ups are sorted into
*rounds* that add to one sum, so that the total stays in registers while hundreds of them pass.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.clusters import PIECE

WIDE = 5  # the class of look-ups that are too wide to permute; the others have at most 4 + class bits
END, SUM = 6, 7  # a round's fields, after the start of each class
_CACHED_BYTES = 512 << 10
LINE = 256  # the indices of one cluster for a block of rows
_LOOK_UPS_PER_SUM = 48  # in a stretch, at least: each round ends in a flush to float64
_LONGEST_ROUND = 256  # bounds the rounding error


class Rounds(NamedTuple):
    stretches: Array  # (stretches + 1, 2): the first step and the first round
    rounds: Array  # (rounds, 8): places in `look_ups`, and the sum
    look_ups: Array  # (look-ups, 2) uint32: where its entries and its cluster's indices start
    places: Array  # of each look-up's sum among the tables' targets
    # (steps, 3) int32: where a step reads and writes among the lines, which are the stack and then a
    # stretch's clusters, and -1 if it sets a bit or 0 if it adds
    moves: Array
    n_lines: int


def sort_look_ups(
    source: Array,
    is_own: Array,
    first_step: Array,
    targets: Array,
    cluster: Array,
    size: Array,
    start: Array,
    n_sums: int,
    itemsize: int,
    most_bits: int,
) -> Rounds:
    """From two arrays over steps, each cluster's first step, and four over tables. `n_sums` is spare."""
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
    line = np.arange(len(stretch)) - first_cluster[stretch] + source.max() + 2
    # A cluster's own steps follow one another in its line, and so does the last step down to it.
    own_line = line.repeat(np.diff(first_step))
    ends_in_line = is_own | np.append(is_own[1:], False)
    ends_in_line[first_step[1:] - 1] = True
    is_chained = is_own.copy()
    is_chained[first_step[:-1]] = False
    moves = (
        np.where(is_chained, own_line, source) * LINE,
        np.where(ends_in_line, own_line, source + 1) * LINE,
        is_own - 1,
    )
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
        np.stack(moves, axis=1).astype(np.int32),
        int(line.max()) + 1,
    )
