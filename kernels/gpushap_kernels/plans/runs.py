"""Packs tables into *runs*, whose entries a processor can add up in registers.

The tables of a run add to at most `PIECE` sums between them, and each keeps a sum in the same place of its
entries. They come from one *window* of consecutive clusters, whose indices are all held at once.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import in_range, item, load, ones, pack, put
from gpushap_kernels.jit import compact, kernel
from gpushap_kernels.plans.clusters import PIECE

WINDOW = 64  # clusters: the runs of a longer one are longer, but its tables and indices leave the cache


class Runs(NamedTuple):
    window_start: Array  # (windows + 1,) into start
    start: Array  # (runs + 1,) into the next two
    table: Array
    cluster: Array
    targets: Array  # (runs, PIECE)


def pack_runs(sums: Array, cluster: Array, columns: int) -> tuple[Array, Runs]:
    """`sums` has each table's, padded with -1, and comes back with them in their new places.

    Each table stands for `columns` consecutive ones, and so does each line of the runs' targets.
    """
    run, (placed, held) = np.empty(len(sums), np.int64), np.full((2, len(sums), PIECE), -1, np.int32)
    count, window = (sums >= 0).sum(axis=1), cluster // WINDOW
    fullest_first = np.argsort(window * (PIECE + 1) - count, kind="stable")
    n_runs = _pack(fullest_first, window, count, sums, np.zeros_like(run), run, placed, held)
    run = (run[:, None] * columns + np.arange(columns)).ravel()
    table, start = np.argsort(run, kind="stable"), np.append(0, np.cumsum(np.bincount(run)))
    window_start = np.searchsorted(window[table[start[:-1]] // columns], np.arange(window[-1] + 2))
    return placed, Runs(window_start, start, table, cluster[table // columns], held[:n_runs])


@kernel
def _pack(
    order: Array,
    window: Array,
    count: Array,
    sums: Array,
    used: Array,
    run: Array,
    placed: Array,
    held: Array,
) -> int:
    """A table joins the run to which it adds the fewest sums, of the latest in its window."""
    compact()
    first = n_runs = 0
    for at in range(len(order)):
        table = item(order, at)
        if at and item(window, table) != item(window, item(order, at - 1)):
            first = n_runs
        first += n_runs - first > 2 * WINDOW
        best, fewest = n_runs, PIECE + 1
        for other in range(first, n_runs):
            new = item(count, table)
            for k in range(item(count, table)):
                new -= pack(in_range(load(held, other * PIECE, 8), item(sums, table * PIECE + k), 1)) != 0
            if new < fewest and item(used, other) + new <= PIECE:
                best, fewest = other, new
        n_runs += best == n_runs
        put(run, table, best)
        for k in range(item(count, table)):
            own = item(sums, table * PIECE + k)
            found = np.int64(pack(in_range(load(held, best * PIECE, 8), own, 1)))
            place = best * PIECE + (ones(found - 1) if found else item(used, best))
            put(used, best, item(used, best) + (found == 0))
            put(held, place, own)
            put(placed, place + (table - best) * PIECE, own)
    return n_runs
