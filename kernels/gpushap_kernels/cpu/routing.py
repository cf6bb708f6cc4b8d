"""Codes from a matrix, and the forest's prediction from codes. See `plans.routing`."""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH, Columns, Routing

_SEARCH_ROWS = 256


def encode(columns: Columns, matrix: Array) -> Array:
    """The codes of a float matrix, as int32 of shape (columns, rows)."""
    codes = np.empty((len(columns.feature), len(matrix)), np.int32)
    for start in range(0, len(matrix), 4096):
        values = np.ascontiguousarray(matrix[start : start + 4096].T[columns.feature], np.float64)
        _search(values, columns.blank, columns.cut_start, columns.cuts, codes, start)
    return codes


def predict(trees: Ensemble, routing: Routing, codes: Array) -> Array:
    """The sum of the leaves that each row reaches, as float64 of shape (rows, outputs)."""
    out = np.zeros((codes.shape[1], trees.n_outputs))
    _predict(
        trees.tree_start, trees.tree_output, trees.left, trees.value, routing.tests, routing.sets, codes, out
    )
    return out


@helper
def goes_left(code: int, low: int, width: int, sets: Array) -> bool:
    if width == IN_SET:
        return sets[np.uint64(low + (code >> 5))] >> (code & 31) & 1 != 0
    return bool(np.uint32(code - low) < np.uint32(width))


@kernel
def _search(values: Array, blank: Array, cut_start: Array, cuts: Array, codes: Array, first: int) -> None:
    for column in range(len(values)):
        own = cuts[cut_start[column] : cut_start[column + 1]]
        low, high = blank[column, 0], blank[column, 1]
        for start in range(0, values.shape[1], _SEARCH_ROWS):
            x = values[column, start : start + _SEARCH_ROWS]
            below = codes[column, first + start : first + start + len(x)]
            for row in range(len(x)):
                below[row] = 0
            # All rows take each halving together, so there is no branch to mispredict.
            left = len(own)
            while left > 0:
                half = max(left // 2, 1)
                for row in range(len(x)):
                    below[row] += half * (own[np.uint64(below[row] + half - 1)] < x[row])
                left -= half
            for row in range(len(x)):
                missing = np.isnan(x[row]) | ((low <= x[row]) & (x[row] <= high))
                below[row] = 0 if missing else below[row] + 1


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
    for start in range(0, len(out), 1024):
        for tree in range(len(tree_output)):
            for row in range(start, min(start + 1024, len(out))):
                node = tree_start[tree]
                while left[node] >= 0:
                    code = codes[tests[node, COLUMN], row]
                    node = left[node] + 1 - goes_left(code, tests[node, LOW], tests[node, WIDTH], sets)
                for k in range(value.shape[1]):
                    out[row, tree_output[tree] + k] += value[node, k]
