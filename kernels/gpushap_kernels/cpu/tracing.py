"""Runs the steps of a `TablePlan` as far as a cluster's indices, for a block of rows."""

from typing import Any

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import range_test
from gpushap_kernels.cpu.lanes import (
    REGISTER_BYTES,
    aligned_zeros,
    filled,
    in_range,
    item,
    load,
    put,
    store,
    where,
)
from gpushap_kernels.cpu.routing import goes_left
from gpushap_kernels.jit import compact, helper
from gpushap_kernels.plans.routing import COLUMN, LOW, WIDTH
from gpushap_kernels.plans.tables import DEPTH, FIRST_STEP, IF_LEFT, IF_RIGHT, OWN_STEP, SOURCE, TablePlan

LANES = 4 * REGISTER_BYTES  # indices of two bytes then fill eight registers


def index_dtype(layout: TablePlan) -> np.dtype[Any]:
    """What holds every code and every index. Bytes would gain little, and cost another compilation."""
    return np.min_scalar_type(max(layout.largest, 256))


def as_blocks(codes: Array, dtype: np.dtype[Any]) -> Array:
    """From the shape (columns, rows) to that of `cpu.blocks`."""
    wide = np.zeros((len(codes) + 1, -(-codes.shape[1] // LANES), LANES), dtype)
    wide.reshape(len(wide), -1)[:-1, : codes.shape[1]] = codes
    blocks = aligned_zeros((wide.shape[1], len(wide), LANES), dtype)
    blocks[:] = wide.swapaxes(0, 1)
    return blocks


@helper
def trace(
    steps: Array, clusters: Array, cluster: int, sets: Array | None, codes: Array, rows: int, stack: Array
) -> Any:
    """The vector of indices. The clusters of a part must come in order, with the same stack."""
    at, fields = cluster * clusters.shape[1], steps.shape[1]
    for s in range(item(clusters, at + FIRST_STEP), item(clusters, at + OWN_STEP)):
        column, low, width = range_test(steps, s, sets, codes, rows)
        left, source = (
            in_range(load(codes, column, LANES), low, width),
            item(steps, s * fields + SOURCE) * LANES,
        )
        above = load(stack, source, LANES)
        failure = where(
            left, filled(above, item(steps, s * fields + IF_LEFT)), item(steps, s * fields + IF_RIGHT)
        )
        store(stack, source + LANES, above | failure)
    indices = load(stack, item(clusters, at + DEPTH) * LANES, LANES)
    for s in range(item(clusters, at + OWN_STEP), item(clusters, at + clusters.shape[1] + FIRST_STEP)):
        column, low, width = range_test(steps, s, sets, codes, rows)
        left = in_range(load(codes, column, LANES), low, width)
        indices = where(left, indices, indices + item(steps, s * fields + IF_RIGHT))
    return indices


@helper
def trace_row(
    steps: Array, clusters: Array, cluster: int, sets: Array, codes: Array, stacks: Array, row: int
) -> int:
    """The same for one row, in far less code. `codes` and `stacks` have a line for each row."""
    compact()
    at, stack, index = cluster * clusters.shape[1], row * stacks.shape[1], 0
    for s in range(item(clusters, at + FIRST_STEP), item(clusters, at + clusters.shape[1] + FIRST_STEP)):
        step = s * steps.shape[1]
        code = item(codes, row * codes.shape[1] + item(steps, step + COLUMN))
        left = goes_left(code, item(steps, step + LOW), item(steps, step + WIDTH), sets)
        amount, source = item(steps, step + IF_RIGHT - left), stack + item(steps, step + SOURCE)
        if s < item(clusters, at + OWN_STEP):
            put(stacks, source + 1, item(stacks, source) | amount)
        else:
            index += amount
    return index + item(stacks, stack + item(clusters, at + DEPTH))
