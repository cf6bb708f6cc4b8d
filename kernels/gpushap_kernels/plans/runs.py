"""Packs tables into *runs*, whose entries a processor can add up in registers.

The tables of a run add to at most `PIECE` sums between them, and each keeps a sum in the same place of its
entries. They come from one *window* of consecutive clusters, whose indices are all held at once.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import in_range, item, load, ones, pack, put
from gpushap_kernels.jit import kernel
from gpushap_kernels.plans.clusters import PIECE

WINDOW = 64  # clusters: the runs of a longer one are longer, but its tables and indices leave the cache


class Packing(NamedTuple):
    run: Array  # of each table, numbered by window
    sums: Array  # (tables, PIECE): those of each table in their new places, and -1 in the others
    run_sums: Array  # (runs, PIECE)


def pack_runs(sums: Array, window: Array) -> Packing:
    """`sums` has each table's, padded with -1, and `window` its window."""
    packing = Packing(np.empty(len(sums), np.int64), *np.full((2, len(sums), PIECE), -1, np.int32))
    count = (sums >= 0).sum(axis=1)
    order = np.argsort(window * (PIECE + 1) - count, kind="stable")  # the fullest first
    n_runs = _pack(order, window, count, sums, np.zeros(len(sums), np.int64), *packing)
    return packing._replace(run_sums=packing.run_sums[:n_runs])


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
