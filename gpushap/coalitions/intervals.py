"""Cuts the background's columns into bins, in whose terms LIME and anchors describe a row."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpushap.coalitions.engine import Engine
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.errors import InputError
from gpushap.validation import read_keys
from gpushap_kernels.arrays import Array

Features: TypeAlias = Iterable[str | int]


class Interval(NamedTuple):
    """low < value <= high. Equal ends mean that one value, and NaN a missing one."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def is_range(self) -> bool:
        return self.low < self.high

    def holds(self, values: Array) -> Array:
        if not self.is_range:
            return np.isnan(values) if math.isnan(self.low) else values == self.low
        return (values <= self.high) & ((values > self.low) | (self.low == -math.inf))


@dataclass(frozen=True, eq=False)
class Bins:
    """One column of the background. With no cuts, each value is a bin of its own."""

    values: Array  # the distinct finite ones, ascending
    below: Array  # (values + 1,): the weight of those before each
    cuts: Array  # float64: short decimals, to be compared in the dtype of `values`

    def codes(self, cells: Array) -> Array:
        """Numbers that are equal just where the cells share a bin."""
        cells = self.rounded(cells)
        codes = np.searchsorted(self.rounded(self.cuts), cells) if len(self.cuts) else cells
        return np.where(np.isnan(cells), np.finfo(np.float64).min, codes.astype(np.float64))

    def ends(self, cells: Array) -> Array:
        """(2, cells): the ends of each cell's bin, or NaN where that is no range."""
        edges = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        place = np.searchsorted(self.rounded(self.cuts), self.rounded(cells))
        return np.where(np.isnan(cells) | (not len(self.cuts)), np.nan, [edges[place], edges[place + 1]])

    def cuts_beside(self, value: np.floating[Any]) -> list[float]:
        """Those that part a value from the background's nearest others."""
        if not np.isfinite(value):
            return []
        start, stop = np.searchsorted(self.values, value), np.searchsorted(self.values, value, "right")
        under = [cut_between(lower, value) for lower in self.values[:start][-1:]]
        return under + [cut_between(value, upper) for upper in self.values[stop:][:1]]

    def draw(self, interval: Interval, uniform: Array) -> Array | None:
        """For each number in [0, 1), a background value in the range. None if it has none."""
        start, stop = np.searchsorted(self.values, self.rounded(np.array(interval)), "right")
        if start == stop:
            return None
        weight = self.below[start] + uniform * (self.below[stop] - self.below[start])
        return self.values[np.clip(np.searchsorted(self.below, weight, "right") - 1, start, stop - 1)]

    def rounded(self, cells: Any) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(cells, self.values.dtype)


def find_bins(engine: Engine, count: int, categorical_features: Features | None) -> list[Bins]:
    """About `count` bins of equal weight for each column."""
    is_categorical = categorical_columns(engine, categorical_features)
    return [
        _bins(cells, engine.weights, math.inf if is_categorical[column] else count)
        for column, cells in enumerate(engine.background.T)
    ]


def _bins(cells: Array, weights: Array, count: float) -> Bins:
    finite = np.isfinite(cells)
    values, place = np.unique(cells[finite], return_inverse=True)
    mass = np.bincount(place, weights[finite], len(values))
    below = np.concatenate([[0], np.cumsum(mass)])
    if len(values) <= count:
        return Bins(values, below, np.zeros(0))
    share = below[-1] / count
    last = np.searchsorted(below[1:], np.arange(1, count) * share * (1 - 1e-9))
    # A value that fills a bin by itself gets one, or a column that is mostly 1 could not tell 0 from 1.
    last = np.setdiff1d(np.union1d(last, last[mass[last] >= share] - 1), [-1, len(values) - 1])
    return Bins(values, below, np.array([cut_between(values[at], values[at + 1]) for at in last]))


def cut_between(lower: np.floating[Any], upper: np.floating[Any]) -> float:
    """A short decimal from `lower` to just below `upper`, so that a rule as printed is the rule itself."""
    for digits in range(1, 18):
        for near in (float(lower), float(lower) / 2 + float(upper) / 2):
            cut = float(f"{near:.{digits}g}")
            with np.errstate(over="ignore"):
                if lower <= lower.dtype.type(cut) < upper:
                    return cut
    return float(lower)


def categorical_columns(engine: Engine, named: Features | None) -> Array:
    """True for each column whose numbers are codes: by its type, the model's splits, or the user's word."""
    if isinstance(named, str) or not (named is None or np.iterable(named)):
        raise InputError(f"categorical_features must be a list of names or positions, not {named!r}")
    coded = {*engine.evaluator.labels, *engine.columns.features.schema.categories}
    if isinstance(engine.evaluator, ForestEvaluator):
        trees = engine.evaluator.forest.trees
        coded.update(trees.feature[trees.is_categorical & (trees.left >= 0)].tolist())
    found = np.isin(engine.order, list(coded))
    found[[engine.columns.find(key) for key in read_keys(() if named is None else named)]] = True
    return found
