"""Runs a `TablePlan`.

For one stretch of the plan and one block of rows, all patterns are traced first. The tables are then read
in order of the sum that they add to, so that a sum stays in registers while hundreds of them pass.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import HAS_AVX512, aligned_zeros, filled, item, load, store, widen
from gpushap_kernels.cpu.lookup import look_up, permuted_bits
from gpushap_kernels.cpu.patterns import LANES, interleave, pattern_dtype, place_of, trace
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.routing import Columns
from gpushap_kernels.plans.tables import BITS, COUNT, ENTRIES, FIRST, TablePlan

_CACHED_BYTES = 512 << 10
_TABLES_PER_SUM = 48  # in a stretch, at least: each run ends in a flush to float64
_LONGEST_RUN = 256  # bounds the rounding error
_FEW_ROWS = 8  # these are looked up one by one, with the same result
_PASS = 64  # rows whose totals stay in registers together
_WIDE = 5  # the class of tables that are too wide to permute; the others have 4 + class bits
_END, _SUM = 6, 7  # a run's fields, after the start of each class


class Lookups(NamedTuple):
    """A plan's tables, in runs that each add to one sum."""

    plan: TablePlan
    stretches: Array  # (stretches + 1, 2): the first step and the first run
    runs: Array  # (runs, 8): places in `tables`, and the sum
    tables: Array  # (tables, 2) uint32: where its entries and its patterns start
    lines: Array  # empty, but of the patterns' dtype
    n_lines: int


def arrange(plan: TablePlan, columns: Columns, n_sums: int) -> Lookups:
    steps, itemsize = plan.steps, plan.entries.itemsize
    count, bits = steps[:, COUNT], np.maximum(steps[:, BITS], 4)
    tabled: Array = np.cumsum(count > 0) - (count > 0)
    before = np.minimum(
        (np.maximum.accumulate(steps[:, ENTRIES]) * np.int64(itemsize) + tabled * LANES) / _CACHED_BYTES,
        np.maximum.accumulate(steps[:, FIRST]) / (_TABLES_PER_SUM * n_sums),
    )
    _, first_step, stretch = np.unique(before.astype(np.int64), return_index=True, return_inverse=True)
    line: Array = tabled - tabled[first_step][stretch] + plan.slots

    step = np.repeat(np.arange(len(steps)), count)
    kind = np.where(bits <= permuted_bits(itemsize), bits - 4, _WIDE)
    key = (stretch[step] * n_sums + plan.target) * 8 + kind[step]
    order = np.argsort(key, kind="stable")
    step, key = step[order], key[order]
    entry = steps[step, ENTRIES] + ((order - steps[step, FIRST]) << bits[step])

    starts = (np.diff(key // 8, prepend=-1) > 0) | (np.arange(len(key)) % _LONGEST_RUN == 0)
    run_stretch, run_sum = np.divmod(key[starts] // 8, n_sums)
    bounds = np.searchsorted((np.cumsum(starts) - 1) * 8 + key % 8, np.arange(8 * len(run_sum))).reshape(
        -1, 8
    )
    bounds[:, _SUM] = run_sum
    first_run = np.searchsorted(run_stretch, np.arange(len(first_step) + 1))
    return Lookups(
        plan,
        np.stack([np.append(first_step, len(steps)), first_run], axis=1),
        bounds,
        np.stack([entry, line[step] * LANES], axis=1).astype(np.uint32),
        np.empty(0, pattern_dtype(columns, steps)),
        int(line.max()) + 1,
    )


def run_tables(lookups: Lookups, sets: Array, codes: Array, n_rows: int, sums: Array) -> None:
    dtype = lookups.lines.dtype
    stacks = np.zeros((len(codes), lookups.plan.slots * LANES), dtype)
    lines = aligned_zeros((lookups.n_lines * LANES,), dtype)
    _run(lookups, sets, interleave(codes, dtype), n_rows, stacks, lines, sums)


@helper
def _add_run(entries: Array, tables: Array, run: Array, lines: Array, at: int, sums: Array) -> None:
    # `look_up` needs the table's width as a literal.
    total = filled(load(entries, 0, _PASS), 0)
    if HAS_AVX512:
        for t in range(run[0], run[1]):
            total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 4, _PASS)
        for t in range(run[1], run[2]):
            total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 5, _PASS)
        for t in range(run[2], run[3]):
            total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 6, _PASS)
        for t in range(run[3], run[4]):
            total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 7, _PASS)
        for t in range(run[4], run[5]):
            total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 8, _PASS)
    for t in range(run[5], run[_END]):
        total = total + look_up(entries, item(tables, 2 * t), lines, item(tables, 2 * t + 1), 0, _PASS)
    store(sums, at, load(sums, at, _PASS) + widen(total))


@helper
def _add_runs(entries: Array, tables: Array, runs: Array, lines: Array, rows: int, sums: Array) -> None:
    for r in range(len(runs)):
        run = runs[r]
        if rows > _FEW_ROWS:
            for lane in range(0, rows, _PASS):
                _add_run(entries, tables, run, lines[lane:], run[_SUM] * LANES + lane, sums)
            continue
        for row in range(rows):
            total, place = entries.dtype.type(0), place_of(row, lines.itemsize)
            for t in range(run[0], run[_END]):
                total += item(entries, item(tables, 2 * t) + item(lines, item(tables, 2 * t + 1) + place))
            sums[run[_SUM], row] += total


@kernel
def _run(
    lookups: Lookups, sets: Array, codes: Array, n_rows: int, stacks: Array, lines: Array, sums: Array
) -> None:
    plan, stretches = lookups.plan, lookups.stretches
    for i in range(len(stretches) - 1):
        runs = lookups.runs[stretches[i, 1] : stretches[i + 1, 1]]
        for block in range(len(codes)):
            stack, rows = stacks[block], min(n_rows - block * LANES, LANES)
            for at in range(0, len(stack), LANES):
                store(lines, at, load(stack, at, LANES))
            trace(plan.steps, stretches[i, 0], stretches[i + 1, 0], sets, codes[block], plan.slots, lines)
            for at in range(0, len(stack), LANES):
                store(stack, at, load(lines, at, LANES))
            _add_runs(plan.entries, lookups.tables, runs, lines, rows, sums[block])
