"""Reduces every kind of split to one test on a small integer, so that no kernel compares floats twice.

A *column* is a feature with its sorted cut points. A value's *code* is 0 if it is missing, and otherwise
one more than the number of cuts below it. Codes are exact in any dtype, as the cuts are the model's own.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble

COLUMN, LOW, WIDTH = range(3)  # the fields of a test
IN_SET = -1  # as WIDTH: LOW is the first word of a bit set, and a row goes left if its code's bit is set


class Columns(NamedTuple):
    """How to turn a matrix into codes."""

    feature: Array  # (columns,) int32
    blank: Array  # (columns, 2) float64: values in this closed interval are missing; NaN for none
    cut_start: Array  # (columns + 1,) int64
    cuts: Array  # float64, ascending within a column
    narrow_cuts: Array  # the largest float32 that is at most each cut: the same test for a float32 value

    @property
    def largest_code(self) -> int:
        return int(np.diff(self.cut_start).max(initial=0)) + 1


class Routing(NamedTuple):
    """A row goes left at a node if LOW <= code < LOW + WIDTH, or see `IN_SET`."""

    columns: Columns
    tests: Array  # (nodes, 3) int32, zero at a leaf
    sets: Array  # uint32 words


def plan_routing(trees: Ensemble) -> Routing:
    splits = np.flatnonzero(trees.left >= 0)
    kinds, column = np.unique(2 * trees.feature[splits] + trees.blank_is_missing[splits], return_inverse=True)
    tests = np.zeros((len(trees.left), 3), np.int32)
    tests[splits, COLUMN] = column

    numeric = splits[~trees.is_categorical[splits]]
    owner = np.repeat(np.arange(len(trees.left)), np.diff(trees.set_start))  # the node of each listed code
    bottom, top = _category_bounds(trees)
    cut_column = tests[np.concatenate([numeric, owner, owner]), COLUMN]
    cut_start, cuts, rank = _rank(
        cut_column, np.concatenate([trees.threshold[numeric], bottom, top]), len(kinds)
    )
    threshold_rank, bottom_rank, top_rank = np.split(rank, [len(numeric), len(numeric) + len(owner)])

    tests[numeric, LOW] = ~trees.missing_left[numeric]
    tests[numeric, WIDTH] = threshold_rank + 2 - tests[numeric, LOW]

    categorical = splits[trees.is_categorical[splits]]
    words = (np.diff(cut_start)[tests[categorical, COLUMN]] + 2 + 31) // 32
    tests[categorical, LOW] = np.cumsum(words) - words
    tests[categorical, WIDTH] = IN_SET
    sets = np.zeros(max(words.sum(), 1), np.uint32)
    sets[tests[categorical, LOW]] = trees.missing_left[categorical]
    spans = top_rank - bottom_rank  # more than one code where a numeric split cuts through a category
    code = np.arange(spans.sum()) + np.repeat(bottom_rank + 2 - (np.cumsum(spans) - spans), spans)
    word = np.repeat(tests[owner, LOW], spans) + code // 32
    np.bitwise_or.at(sets, word, (1 << code % 32).astype(np.uint32))

    blank = np.where(kinds[:, None] % 2 == 1, trees.blank, np.nan)
    with np.errstate(over="ignore", under="ignore"):
        nearest = cuts.astype(np.float32)
        narrow = np.where(nearest > cuts, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return Routing(Columns((kinds // 2).astype(np.int32), blank, cut_start, cuts, narrow), tests, sets)


def _category_bounds(trees: Ensemble) -> tuple[Array, Array]:
    """Each listed category as the interval bottom < value <= top."""
    codes = trees.set_codes.astype(np.float64)
    bottom = np.nextafter(codes, -np.inf)
    if trees.truncates_categories:
        bottom[codes == 0] = -1
    return bottom, np.nextafter(codes + 1, -np.inf)


def _rank(column: Array, points: Array, n_columns: int) -> tuple[Array, Array, Array]:
    """Each column's distinct points in order, and each point's place among those of its column."""
    order = np.lexsort((points, column))
    column, points = column[order], points[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (column[1:] != column[:-1]) | (points[1:] != points[:-1])
    start = np.searchsorted(column[is_new], np.arange(n_columns + 1))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.cumsum(is_new) - 1 - start[column]
    return start, points[is_new], rank
