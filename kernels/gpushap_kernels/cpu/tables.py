"""Runs a `TablePlan`, a window at a time, so that all blocks find its tables in the cache."""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import flush
from gpushap_kernels.cpu.lanes import aligned_empty, aligned_zeros, converted, item, put, store
from gpushap_kernels.cpu.lookup import add_run
from gpushap_kernels.cpu.tracing import LANES, index_dtype, trace
from gpushap_kernels.jit import compact, kernel
from gpushap_kernels.plans.clusters import PIECE
from gpushap_kernels.plans.runs import WINDOW, Runs
from gpushap_kernels.plans.tables import TablePlan

_MOST_ADDITIONS = 256  # of tables to a sum between two flushes, which bounds the rounding error


def run_tables(plan: TablePlan, runs: Runs, sets: Array, codes: Array, n_rows: int, sums: Array) -> None:
    """`sums` has a spare line."""
    narrow, offsets = (
        aligned_empty(codes.shape, index_dtype(plan)),
        aligned_empty((WINDOW, LANES), np.int32),
    )
    narrow[:] = codes
    if plan.by_row:
        offsets[:] = np.arange(LANES) * PIECE
    _run(
        plan.steps,
        plan.clusters,
        runs,
        plan.start,
        plan.entries,
        plan.by_row,
        sets if plan.has_sets else None,
        narrow,
        n_rows,
        aligned_zeros((len(codes), plan.slots * LANES), narrow.dtype),
        offsets,
        np.empty(PIECE + 3 * WINDOW * PIECE, np.int64),
        np.zeros(sums.shape[:2], np.int32),
        aligned_zeros(sums.shape, plan.entries.dtype),
        sums,
    )


@kernel
def _run(
    steps: Array,
    clusters: Array,
    runs: Runs,
    start: Array,
    entries: Array,
    by_row: bool,
    sets: Array | None,
    codes: Array,
    n_rows: int,
    stacks: Array,
    offsets: Array,
    places: Array,
    additions: Array,
    recent: Array,
    sums: Array,
) -> None:
    compact()
    for window in range(len(runs.window_start) - 1):
        for block in range(len(codes)):
            rows = n_rows - block * LANES if block == len(codes) - 1 else LANES
            for line in range(0 if by_row else WINDOW):
                if window * WINDOW + line < len(clusters) - 1:
                    indices = trace(
                        steps, clusters, window * WINDOW + line, sets, codes[block], rows, stacks[block]
                    )
                    store(offsets, line * LANES, converted(indices, np.int32) * PIECE)
            for run in range(item(runs.window_start, window), item(runs.window_start, window + 1)):
                first = item(runs.start, run)
                count = item(runs.start, run + 1) - first
                for t in range(count):
                    later = first + t + count if first + t + count < len(runs.table) else first + t
                    entry = item(start, item(runs.table, first + t)) + block * LANES * PIECE * by_row
                    put(places, PIECE + 3 * t, entry)
                    put(places, PIECE + 3 * t + 1, item(runs.cluster, first + t) % WINDOW * LANES)
                    put(places, PIECE + 3 * t + 2, item(start, item(runs.table, later)))
                for k in range(PIECE):
                    line = block * sums.shape[1] + item(runs.targets, run * PIECE + k)
                    if item(additions, line) >= _MOST_ADDITIONS:
                        flush(recent, sums, line * LANES, LANES)
                        put(additions, line, 0)
                    put(additions, line, item(additions, line) + count)
                    put(places, k, line * LANES)
                add_run(entries, places[PIECE:], count, offsets, rows, recent, places)
    flush(recent, sums, 0, recent.size)
