"""Packs a `TablePlan` for tables.cu."""

from typing import Any

import numpy as np

from gpushap_kernels.cuda.programs import Program
from gpushap_kernels.cuda.stretches import cut_stretches
from gpushap_kernels.plans.clusters import PIECE
from gpushap_kernels.plans.game import Sums
from gpushap_kernels.plans.tables import (
    DEPTH,
    FIRST_STEP,
    FIRST_TABLE,
    IF_LEFT,
    IF_RIGHT,
    OWN_STEP,
    SOURCE,
    TablePlan,
)

ROWS = 2  # for one thread: they share the reading of each step
_SPARE = 255  # as in tables.cu
_TABLE_STEPS = 4  # what a table counts for, in the length of a group


def pack_tables(plan: TablePlan, sums: Sums, dtype: np.dtype[Any]) -> Program:
    """The program lacks its last arguments, which are the entries and how many rows they are for, or 0."""
    steps, clusters, n_tables = plan.steps, plan.clusters, len(plan.targets)
    is_own = (
        np.searchsorted(clusters[:-1, [FIRST_STEP, OWN_STEP]].ravel(), np.arange(len(steps)), "right") % 2
        == 0
    )
    bit = np.bitwise_count((steps[:, IF_LEFT] | steps[:, IF_RIGHT]) - 1)
    descent = steps[:, SOURCE] << 8 | (steps[:, IF_LEFT] != 0) << 7 | bit
    packed = np.column_stack([steps[:, :3], np.where(is_own, steps[:, IF_RIGHT], descent)]).astype(np.int32)

    is_first = np.zeros(n_tables, bool)
    is_first[clusters[plan.part_start[:-1], FIRST_TABLE]] = True
    is_spare = plan.targets == sums.size
    cut = cut_stretches(np.where(is_spare, -1, plan.targets), is_first, dtype, _TABLE_STEPS)

    tables = np.full((n_tables, 8), -1, np.int32)
    own = clusters[:-1, FIRST_STEP], clusters[:-1, OWN_STEP], clusters[1:, FIRST_STEP], clusters[:-1, DEPTH]
    tables[clusters[:-1, FIRST_TABLE], :4] = np.column_stack(own)
    tables[:, 4], tables[:, 5] = plan.start[:-1] // PIECE, np.arange(n_tables)
    tables.view(np.uint8)[:, 24:] = np.where(is_spare, _SPARE, cut.places)
    return Program(
        "tables",
        dtype,
        (packed, tables, cut.starts, cut.groups, np.int32(cut.most_sums), np.int32(plan.slots)),
        n_groups=len(cut.groups) - 1,
        sum_of_line=cut.sum_of_line,
        thread_rows=ROWS,
        shared_bytes=cut.most_sums * ROWS * dtype.itemsize,
        overflow_bytes=plan.slots * ROWS * 4,
        defines={"HAS_SETS": plan.has_sets, "ROWS": ROWS},
    )
