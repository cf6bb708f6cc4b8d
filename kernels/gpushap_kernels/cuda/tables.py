"""Packs a `TablePlan` for tables.cu."""

import numpy as np

from gpushap_kernels.cuda.programs import Program
from gpushap_kernels.cuda.stretches import by_output, cut_stretches, pack_steps, spread
from gpushap_kernels.plans.game import Sums
from gpushap_kernels.plans.tables import (
    BITS,
    COUNT,
    ENTRIES,
    FIRST,
    IF_LEFT,
    IF_RIGHT,
    MIN_ENTRIES,
    SOURCE,
    TablePlan,
)

_ROWS = 2  # as in tables.cu
_TABLES = 8  # in one packed step: a step with more is repeated


def pack_tables(plan: TablePlan, sums: Sums) -> Program:
    last_sum = plan.target[plan.steps[plan.part_start[1:] - 1, FIRST]]
    first_step, lengths = by_output(plan.part_start, last_sum, sums.n_outputs)
    part, place = spread(lengths)
    order = first_step[part] + place
    repeated, turn = spread(np.maximum(-(-plan.steps[order, COUNT] // _TABLES), 1))
    steps, skipped = plan.steps[order[repeated]], turn * _TABLES

    count = np.minimum(steps[:, COUNT] - skipped, _TABLES)
    tables = (steps[:, FIRST] + skipped)[:, None] + np.arange(_TABLES)
    targets = np.where(np.arange(_TABLES) < count[:, None], plan.target.take(tables, mode="clip"), -1)
    dtype = plan.entries.dtype
    cut = cut_stretches(targets, (place[repeated] == 0) & (turn == 0), dtype)

    bits = np.maximum(steps[:, BITS], MIN_ENTRIES.bit_length() - 1)
    failing_bit = np.bitwise_count((steps[:, IF_LEFT] | steps[:, IF_RIGHT]) - 1)
    packed = pack_steps(
        [*steps.T[:3], steps[:, ENTRIES] + (skipped << bits), steps[:, SOURCE]],
        [count, bits, failing_bit, steps[:, IF_LEFT] != 0, *cut.places.T],
    )
    return Program(
        "tables",
        dtype,
        (packed, cut.starts, cut.groups, np.int32(cut.most_sums), np.int32(plan.slots), plan.entries),
        n_groups=len(cut.groups) - 1,
        sum_of_line=cut.sum_of_line,
        thread_rows=_ROWS,
        shared_bytes=cut.most_sums * _ROWS * dtype.itemsize,
        overflow_bytes=plan.slots * _ROWS * 4,
    )
