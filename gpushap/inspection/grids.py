"""The values at which partial dependence is computed."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from gpushap.errors import InputError, listed
from gpushap.inspection.features import Feature, Levels
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

_POINTS = {1: 100, 2: 25}  # along each feature, by the number of features
_MOST_POINTS = 10**7
_CENTRAL = (0.05, 0.95)


class Grid(NamedTuple):
    shown: Array  # numbers, or labels as objects
    values: Array  # in the model's terms


def make_grids(features: tuple[Feature, ...], grid: Any) -> list[Grid]:
    """`grid` is None, a count or the values. A pair may have one of those for each feature."""
    if grid is None or isinstance(grid, numbers.Number) or len(features) == 1:
        wishes = [grid] * len(features)
    elif isinstance(grid, str) or not np.iterable(grid) or len(wishes := list(grid)) != 2:
        raise InputError("for a pair, grid must be a count, or have one entry for each of the two features")
    grids = [
        _make_grid(feature, _POINTS[len(features)] if wish is None else wish)
        for feature, wish in zip(features, wishes, strict=True)
    ]
    if (count := np.prod([len(grid.values) for grid in grids])) > _MOST_POINTS:
        raise InputError(f"the grid has {count:,} points, but the limit is {_MOST_POINTS:,}")
    return grids


def _make_grid(feature: Feature, wish: Any) -> Grid:
    if np.iterable(wish) and not isinstance(wish, str):
        if not len(given := list(wish)):
            raise InputError(f"the grid of {feature.name!r} is empty")
        if feature.levels is None:
            return _given_numbers(feature, given)
        return _given_labels(feature.name, feature.levels, given)
    whole_number("grid, unless it lists values,", wish, 2)
    if not feature.known.any():
        raise InputError(f"{feature.name!r} has only missing values in X, so no grid can be chosen for it")
    if (levels := feature.levels) is None:
        values = _spread(feature.values[feature.known], int(wish))
        return Grid(values.astype(np.float64), values)
    commonest = np.sort(np.argsort(-levels.counts, kind="stable")[:wish])
    return Grid(levels.labels[commonest], levels.codes[commonest])


def _spread(values: Array, count: int) -> Array:
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct
    low, high = np.quantile(values, _CENTRAL).tolist()
    if low == high:
        low, high = distinct[[0, -1]].tolist()
    points = np.linspace(low, high, count)
    is_whole = (distinct == distinct.round()).all()  # a model may take nothing else there
    return np.unique((points.round() if is_whole else points).astype(values.dtype))


def _given_numbers(feature: Feature, given: list[Any]) -> Grid:
    for value in given:
        if not isinstance(value, numbers.Real | np.bool_) or not np.isfinite(float(value)):
            raise InputError(f"the grid of {feature.name!r} must hold finite numbers, not {value!r}")
    values = np.array(given, np.float64)
    return Grid(values, values)


def _given_labels(name: str, levels: Levels, given: list[Any]) -> Grid:
    place = {label: at for at, label in enumerate(levels.labels)}
    for label in given:
        if isinstance(label, list | np.ndarray) or label not in place:
            raise InputError(f"{label!r} is not among the categories of {name!r} in X: {listed(list(place))}")
    chosen = [place[label] for label in given]
    return Grid(levels.labels[chosen], levels.codes[chosen])
