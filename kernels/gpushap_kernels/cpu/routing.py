"""Codes from a matrix, and the forest's prediction from codes. See `plans.routing`."""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import aligned_zeros, exceeds, filled, item, load, store, where
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH, Columns, Routing

_SEARCH_ROWS = 64
_SCANNED_BYTES = 640  # up to here, comparing a vector with every cut beats a binary search
_WALKING_ROWS = 32


def encode(columns: Columns, matrix: Array) -> Array:
    """The codes of a float32 or float64 matrix, as int32 of shape (columns, rows)."""
    return encode_blocks(columns, matrix, max(len(matrix), 1))[0, :-1, : len(matrix)]


def encode_blocks(columns: Columns, matrix: Array, lanes: int) -> Array:
    """The same in the layout of `cpu.blocks`."""
    codes = aligned_zeros((max(-(-len(matrix) // lanes), 1), len(columns.feature) + 1, lanes), np.int32)
    if matrix.size:
        if min(matrix.strides) < 0 or not matrix.flags.aligned:
            matrix = matrix.copy()
        # Passing the memory and its strides, not the matrix, lets one compilation serve every layout.
        down, across = (stride // matrix.itemsize for stride in matrix.strides)
        size = (len(matrix) - 1) * down + (matrix.shape[1] - 1) * across + 1
        memory = np.lib.stride_tricks.as_strided(matrix, (size,), (matrix.itemsize,), writeable=False)
        cuts = columns.narrow_cuts if matrix.dtype == np.float32 else columns.cuts
        _search(memory, len(matrix), down, across, columns, cuts, codes)
    return codes


def predict(trees: Ensemble, routing: Routing, codes: Array) -> Array:
    """The sum of the leaves that each row reaches, as float64 of shape (rows, outputs)."""
    out, codes = np.zeros((codes.shape[1], trees.n_outputs)), np.ascontiguousarray(codes)
    _predict(
        trees.tree_start, trees.tree_output, trees.left, trees.value, routing.tests, routing.sets, codes, out
    )
    return out


@helper
def goes_left(code: int, low: int, width: int, sets: Array) -> bool:
    if width == IN_SET:
        return sets[np.uint64(low + (code >> 5))] >> (code & 31) & 1 != 0
    return bool(np.uint32(code - low) < np.uint32(width))


@helper
def _count_cuts_below(x: Array, rows: int, cuts: Array, below: Array) -> None:
    if len(cuts) * cuts.itemsize <= _SCANNED_BYTES and rows >= 16:
        values = load(x, 0, _SEARCH_ROWS)
        count = filled(load(below, 0, _SEARCH_ROWS), 0)
        for i in range(len(cuts)):
            count = where(exceeds(values, item(cuts, i)), count + 1, count)
        store(below, 0, count)
        return
    # All rows take each halving together, so there is no branch to mispredict.
    left = len(cuts)
    for row in range(rows):
        below[row] = 0
    while left > 0:
        half = max(left // 2, 1)
        for row in range(rows):
            below[row] += half * (item(cuts, below[row] + half - 1) < x[row])
        left -= half


@kernel
def _search(
    memory: Array, n_rows: int, down: int, across: int, columns: Columns, cuts: Array, codes: Array
) -> None:
    lanes, x, below = codes.shape[2], np.zeros(_SEARCH_ROWS, cuts.dtype), np.zeros(_SEARCH_ROWS, np.int32)
    for block in range(len(codes)):
        for lane in range(0, min(lanes, n_rows - block * lanes), len(x)):
            first = block * lanes + lane
            count = min(len(x), lanes - lane, n_rows - first)
            for column in range(len(columns.feature)):
                at = first * down + columns.feature[column] * across
                if down == 1:  # said apart, so that LLVM copies and does not gather
                    for row in range(count):
                        x[row] = item(memory, at + row)
                else:
                    for row in range(count):
                        x[row] = item(memory, at + row * down)
                _count_cuts_below(
                    x, count, cuts[columns.cut_start[column] : columns.cut_start[column + 1]], below
                )
                low, high, out = (
                    columns.blank[column, 0],
                    columns.blank[column, 1],
                    codes[block, column, lane:],
                )
                for row in range(count):
                    missing = np.isnan(x[row]) | ((low <= x[row]) & (x[row] <= high))
                    out[row] = 0 if missing else below[row] + 1


@helper
def _descend(
    root: int, left: Array, tests: Array, sets: Array, codes: Array, first: int, nodes: Array
) -> None:
    """Several rows take each step together, without a branch, so that their loads overlap."""
    for row in range(len(nodes)):
        nodes[row] = root
    moving = left[root] >= 0
    while moving:
        moving = False
        for row in range(len(nodes)):
            node = nodes[row]
            child, code = (
                item(left, node),
                item(codes, item(tests, 3 * node + COLUMN) * codes.shape[1] + first + row),
            )
            child += 1 - goes_left(code, item(tests, 3 * node + LOW), item(tests, 3 * node + WIDTH), sets)
            nodes[row] = node = max(child, node)  # a leaf's child is at most 0
            moving |= item(left, node) >= 0


@kernel
def _predict(
    tree_start: Array,
    tree_output: Array,
    left: Array,
    value: Array,
    tests: Array,
    sets: Array,
    codes: Array,
    out: Array,
) -> None:
    nodes = np.empty(_WALKING_ROWS, np.int64)
    for tile in range(0, len(out), 16 * _WALKING_ROWS):
        for tree in range(len(tree_output)):
            for first in range(tile, min(tile + 16 * _WALKING_ROWS, len(out)), _WALKING_ROWS):
                count = min(_WALKING_ROWS, len(out) - first)
                _descend(tree_start[tree], left, tests, sets, codes, first, nodes[:count])
                for k in range(value.shape[1]):
                    for row in range(count):
                        target = np.uint64(first + row), np.uint64(tree_output[tree] + k)
                        out[target] += item(value, nodes[row] * value.shape[1] + k)
