"""Grows one regression tree by least squares, with missing values and sets of categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array

_NEGLIGIBLE = 1e-12  # of the whole sum of squares: a smaller gain is rounding


class Split(NamedTuple):
    gain: float
    column: int
    threshold: float  # a number goes left if it is at most this
    categories: Array | None  # or else, the codes that go left
    missing_left: bool
    saw_missing: bool

    def goes_left(self, values: Array) -> Array:
        passes = values <= self.threshold if self.categories is None else np.isin(values, self.categories)
        return np.where(np.isnan(values), self.missing_left, passes)


@dataclass
class Node:
    n_rows: int
    value: Array  # (outputs,)
    split: Split | None = None
    left: int = -1  # the right child follows it


def grow(
    columns: list[Array], is_categorical: list[bool], targets: Array, max_depth: int, min_rows: int
) -> list[Node]:
    """The nodes, level by level. Each column holds float64 numbers or codes, and NaN where missing."""
    least_gain = _NEGLIGIBLE * np.square(targets - targets.mean(axis=0)).sum()
    waiting, nodes = [(np.arange(len(targets)), 0)], []
    for rows, depth in waiting:
        nodes.append(node := Node(len(rows), targets[rows].mean(axis=0)))
        if depth == max_depth or len(rows) < 2 * min_rows or not np.ptp(targets[rows], axis=0).any():
            continue
        residuals = targets[rows] - node.value
        candidates = (
            split
            for column, values in enumerate(columns)
            for split in _splits(column, values[rows], is_categorical[column], residuals, min_rows)
        )
        best = max(candidates, key=lambda split: split.gain, default=None)
        if best is not None and best.gain > least_gain:
            node.split, node.left = best, len(waiting)
            left = best.goes_left(columns[best.column][rows])
            waiting += [(rows[left], depth + 1), (rows[~left], depth + 1)]
    return nodes


def _splits(
    column: int, values: Array, is_categorical: bool, residuals: Array, min_rows: int
) -> Iterator[Split]:
    """The best cut through each order of the distinct values that is worth trying."""
    distinct, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return
    sums = np.stack([np.bincount(place, output) for output in residuals.T], axis=1)
    saw_missing = bool(np.isnan(distinct[-1]))
    if is_categorical:  # for one output, the best set is a cut through the order of the means
        orders = list(np.argsort(sums / counts[:, None], axis=0, kind="stable").T)
    else:
        orders = [np.roll(np.arange(len(distinct)), shift) for shift in range(1 + saw_missing)]
    for order in orders:
        n_left = np.cumsum(counts[order])[:-1]
        n_right = len(values) - n_left
        gains = np.square(np.cumsum(sums[order], axis=0)[:-1]).sum(axis=1) * (1 / n_left + 1 / n_right)
        gains[np.minimum(n_left, n_right) < min_rows] = 0
        if not is_categorical and np.isnan(distinct[order[0]]):
            gains[0] = 0  # the other order has set the missing values apart already
        cut = int(np.argmax(gains))
        left, right = np.split(distinct[order], [cut + 1])
        missing_left = bool(np.isnan(left).any() if saw_missing else n_left[cut] > n_right[cut])
        if not is_categorical:
            yield Split(gains[cut], column, _between(left[-1], right[0]), None, missing_left, saw_missing)
            continue
        # Whatever this node has not seen goes right, so the left is the side without the missing values.
        listed = right if missing_left else left
        yield Split(gains[cut], column, 0.0, np.sort(listed).astype(np.int64), False, saw_missing)


def _between(low: float, high: float) -> float:
    """A number of few digits from `low` up to, but not including, `high`. It is near the middle."""
    if np.isnan(high):
        return np.inf
    if not np.isfinite([low, high]).all():
        return float(low)
    middle, reach = low / 2 + high / 2, high / 4 - low / 4
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((near for near in rounded if abs(near - middle) <= reach and near < high), float(low))
