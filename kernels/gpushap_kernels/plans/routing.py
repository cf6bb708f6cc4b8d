"""Reduces every kind of split to one test on a small integer, so that no kernel compares floats twice.

A *column* is a feature with its sorted cut points. A value's *code* is 0 if it is missing, and otherwise
one more than the number of cuts below it. Codes are exact in any dtype, as the cuts are the model's own.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble

COLUMN, LOW, WIDTH = range(3)  # the fields of a test
IN_SET = -1  # as WIDTH: LOW is the first word of a bit set, and a row goes left if its code's bit is set
_LOT = 1 << 18  # listed categories that are worked on together: a model may list many millions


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

    numeric, categorical = splits[~trees.is_categorical[splits]], splits[trees.is_categorical[splits]]
    nodes_of = {
        int(c): categorical[tests[categorical, COLUMN] == c] for c in np.unique(tests[categorical, COLUMN])
    }
    listed = {c: _listed_categories(trees, nodes) for c, nodes in nodes_of.items()}
    bounds = {c: _category_bounds(trees, own) for c, own in listed.items()}
    cut_start, cuts, rank = _rank(
        np.concatenate([tests[numeric, COLUMN], *(np.full(own.size, c) for c, own in bounds.items())]),
        np.concatenate([trees.threshold[numeric], *(own.ravel() for own in bounds.values())]),
        len(kinds),
    )
    tests[numeric, LOW] = ~trees.missing_left[numeric]
    tests[numeric, WIDTH] = rank[: len(numeric)] + 2 - tests[numeric, LOW]

    words = (np.diff(cut_start)[tests[categorical, COLUMN]] + 2 + 31) // 32
    tests[categorical, LOW] = np.cumsum(words) - words
    tests[categorical, WIDTH] = IN_SET
    sets = np.zeros(max(words.sum(), 1), np.uint32)
    for c, nodes in nodes_of.items():
        for some, bits in _bit_sets(
            trees, nodes, listed[c], bounds[c], cuts[cut_start[c] : cut_start[c + 1]]
        ):
            sets[tests[some, LOW, None] + np.arange(bits.shape[1])] = bits

    blank = np.where(kinds[:, None] % 2 == 1, trees.blank, np.nan)
    columns = Columns((kinds // 2).astype(np.int32), blank, cut_start, cuts, floats_at_most(cuts, np.float32))
    return Routing(columns, tests, sets)


def floats_at_most(points: Array, dtype: Any) -> Array:
    """The largest float of that type that is at most each point."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = points.astype(dtype)
        return np.where(nearest > points, np.nextafter(nearest, -np.inf), nearest)


def _in_lots(trees: Ensemble, nodes: Array, width: int = 0) -> Iterator[tuple[Array, Array, Array]]:
    """A few of the nodes at a time, with the categories that each lists, and how many those are."""
    count = trees.set_start[nodes + 1] - trees.set_start[nodes]
    for lot in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(np.cumsum(count + width) // _LOT)) + 1):
        own = count[lot]
        at = np.arange(own.sum()) + np.repeat(trees.set_start[nodes[lot]] - (np.cumsum(own) - own), own)
        yield nodes[lot], trees.set_codes[at], own


def _listed_categories(trees: Ensemble, nodes: Array) -> Array:
    found = np.empty(0, np.int64)
    for _, categories, _ in _in_lots(trees, nodes):
        found = np.union1d(found, categories[~np.isin(categories, found)])
    return found


def _category_bounds(trees: Ensemble, categories: Array) -> Array:
    """Each category as the interval bottom < value <= top: the bottoms, and then the tops."""
    bounds = np.nextafter(categories + np.array([[0.0], [1.0]]), -np.inf)
    if trees.truncates_categories:
        bounds[0, categories == 0] = -1
    return bounds


def _bit_sets(
    trees: Ensemble, nodes: Array, listed: Array, bounds: Array, cuts: Array
) -> Iterator[tuple[Array, Array]]:
    """For nodes of one column, a few at a time: the words of their sets, with a bit for each code."""
    place = np.searchsorted(bounds[1], cuts)  # a category has several codes where a threshold cuts through it
    place_of_code = np.full((len(cuts) + 2 + 31) // 32 * 32, len(listed))
    place_of_code[1 : len(cuts) + 1] = np.where(
        np.append(bounds[0], np.inf)[place] < cuts, place, len(listed)
    )
    for some, categories, count in _in_lots(trees, nodes, len(place_of_code) // 8):
        is_listed = np.zeros((len(some), len(listed) + 1), bool)
        is_listed[np.arange(len(some)).repeat(count), np.searchsorted(listed, categories)] = True
        goes_left = is_listed.take(place_of_code, axis=1)
        goes_left[:, 0] = trees.missing_left[some]
        yield some, np.packbits(goes_left, axis=1, bitorder="little").view("<u4")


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
