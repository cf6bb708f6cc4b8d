"""Codes from a matrix, and the forest's prediction from codes. See `plans.routing`."""

from typing import Any, cast

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import (
    aligned_empty,
    aligned_zeros,
    exceeds,
    filled,
    is_nan,
    item,
    load,
    put,
    store,
    where,
)
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH, Columns, Routing

_SEARCH_ROWS = 64
_SCANNED_BYTES = 640  # up to here, comparing a vector with every cut beats a binary search
_WIDENED_CELLS = 1 << 14  # widening so few values to float64 beats a compilation, and changes no code
_WALKING_ROWS, _TILE_ROWS = 32, 512


def encode(columns: Columns, matrix: Array) -> Array:
    """The codes of a float32 or float64 matrix, as int32 of shape (columns, rows)."""
    return encode_blocks(columns, matrix, len(matrix) // 16 * 16 + 16)[0, :-1, : len(matrix)]


def encode_blocks(columns: Columns, matrix: Array, lanes: int) -> Array:
    """The same in the layout of `cpu.blocks`, for lanes that are a multiple of 16."""
    codes = aligned_empty((max(-(-len(matrix) // lanes), 1), len(columns.feature) + 1, lanes), np.int32)
    codes[-1] = codes[:, -1] = 0
    if matrix.size <= _WIDENED_CELLS and _compiled_widths() == [64]:
        matrix = matrix.astype(np.float64, copy=False)
    if matrix.size:
        if min(matrix.strides) < 0 or not matrix.flags.aligned:
            matrix = matrix.copy()
        # Passing the memory and its strides, not the matrix, lets one compilation serve every layout.
        down, across = (stride // matrix.itemsize for stride in matrix.strides)
        size = (len(matrix) - 1) * down + (matrix.shape[1] - 1) * across + 1
        memory = np.lib.stride_tricks.as_strided(matrix, (size,), (matrix.itemsize,), writeable=False)
        cuts = columns.narrow_cuts if matrix.dtype == np.float32 else columns.cuts
        scratch = aligned_zeros((_SEARCH_ROWS,), matrix.dtype), aligned_zeros((_SEARCH_ROWS,), np.int32)
        _search(memory, len(matrix), down, across, *columns[:3], cuts, *scratch, codes)
    return codes


def _compiled_widths() -> list[int]:
    return [signature[0].dtype.bitwidth for signature in cast(Any, _search).signatures]


def predict(trees: Ensemble, routing: Routing, codes: Array) -> Array:
    """The sum of the leaves that each row reaches, as float64 of shape (rows, outputs)."""
    out, codes = np.zeros((codes.shape[1], trees.n_outputs)), np.ascontiguousarray(codes)
    walked = trees.tree_start, trees.tree_output, trees.left, trees.value, routing.tests, routing.sets
    _predict(*walked, codes, np.empty(_WALKING_ROWS, np.int64), out)
    return out


@helper
def goes_left(code: int, low: int, width: int, sets: Array) -> bool:
    if width == IN_SET:
        return item(sets, low + (code >> 5)) >> (code & 31) & 1 != 0
    return bool(np.uint32(code - low) < np.uint32(width))


@helper
def count_cuts_below(x: Array, rows: int, cuts: Array, start: int, stop: int, below: Array) -> None:
    count = filled(load(below, 0, _SEARCH_ROWS), 0)
    left = stop - start
    if left * cuts.itemsize <= _SCANNED_BYTES and rows >= 16:
        values, left = load(x, 0, _SEARCH_ROWS), 0
        for i in range(start, stop):
            count = where(exceeds(values, item(cuts, i)), count + 1, count)
    store(below, 0, count)
    # All rows take each halving together, so there is no branch to mispredict.
    while left > 0:
        half = left // 2 + (left == 1)
        for row in range(rows):
            known = item(below, row)
            put(below, row, known + half * (item(cuts, start + known + half - 1) < item(x, row)))
        left -= half


@kernel
def _search(
    memory: Array,
    n_rows: int,
    down: int,
    across: int,
    feature: Array,
    blank: Array,
    cut_start: Array,
    cuts: Array,
    x: Array,
    below: Array,
    codes: Array,
) -> None:
    lanes, first = codes.shape[2], 0
    while first < n_rows:
        count = _SEARCH_ROWS if lanes - first % lanes > _SEARCH_ROWS else lanes - first % lanes
        count = count if n_rows - first > count else n_rows - first
        own = first // lanes * (codes.shape[1] - 1) * lanes + first
        for column in range(len(feature)):
            at = first * down + item(feature, column) * across
            if down == 1:  # said apart, so that LLVM copies and does not gather
                for row in range(count):
                    put(x, row, item(memory, at + row))
            else:
                for row in range(count):
                    put(x, row, item(memory, at + row * down))
            count_cuts_below(x, count, cuts, item(cut_start, column), item(cut_start, column + 1), below)
            low, high = item(blank, 2 * column), item(blank, 2 * column + 1)
            if low <= high:
                for row in range(count):
                    put(x, row, np.nan if low <= item(x, row) <= high else item(x, row))
            for lane in range(0, count, 16):
                found = where(is_nan(load(x, lane, 16)), 0, load(below, lane, 16) + 1)
                store(codes, own + column * lanes + lane, found)
        first += count


@kernel
def _predict(
    tree_start: Array,
    tree_output: Array,
    left: Array,
    value: Array,
    tests: Array,
    sets: Array,
    codes: Array,
    nodes: Array,
    out: Array,
) -> None:
    """Several rows take each step together, without a branch, so that their loads overlap."""
    compact()
    n_rows, width = len(out), value.shape[1]
    for tile in range(0, n_rows, _TILE_ROWS):
        for tree in range(len(tree_output)):
            for first in range(tile, tile + _TILE_ROWS, _WALKING_ROWS):
                count = _WALKING_ROWS if n_rows - first > _WALKING_ROWS else n_rows - first
                for row in range(count):
                    put(nodes, row, item(tree_start, tree))
                moving = item(left, item(tree_start, tree)) >= 0
                while moving:
                    moving = False
                    for row in range(count):
                        node = item(nodes, row)
                        code = item(codes, item(tests, 3 * node + COLUMN) * n_rows + first + row)
                        low, size = item(tests, 3 * node + LOW), item(tests, 3 * node + WIDTH)
                        child = item(left, node) + 1 - goes_left(code, low, size, sets)
                        node = child if child > node else node  # a leaf's child is at most 0
                        put(nodes, row, node)
                        moving |= item(left, node) >= 0
                for k in range(width):
                    for row in range(count):
                        at = (first + row) * out.shape[1] + item(tree_output, tree) + k
                        put(out, at, item(out, at) + item(value, item(nodes, row) * width + k))
