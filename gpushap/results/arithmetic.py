"""Arithmetic on explanations, and reductions of them, as shap has them.

What no longer adds up to a prediction has NaN for its base values, so that none is ever stated.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpushap.errors import InputError
from gpushap.runtime.arrays import module_of, on_host
from gpushap.validation import is_whole, whole_number

if TYPE_CHECKING:
    from gpushap.results.explanation import Explanation

_Binary = Callable[[Any, Any], Any]


def _binary(function: _Binary, is_reflected: bool = False) -> _Binary:
    return lambda self, other: _combined(self, other, function, is_reflected)


@dataclass(frozen=True)
class Ranking:
    """`Explanation.argsort.flip[:k]`, on the class: shap's way to ask for each row's top outputs."""

    keys: tuple[Any, ...] = ()
    __iter__ = None  # or indexing would make it an endless sequence

    @property
    def flip(self) -> "Ranking":
        return self[::-1]

    def __getitem__(self, key: Any) -> "Ranking":
        return Ranking((*self.keys, key))

    def apply(self, e: "Explanation") -> "Explanation":
        return reduce(operator.getitem, self.keys, e.argsort)


class _Sorting(property):
    flip, __getitem__, __iter__ = Ranking().flip, staticmethod(Ranking().__getitem__), None


class Arithmetic:
    """The part of `Explanation` that makes new values from its own."""

    __array_ufunc__ = None  # so that an array on the left defers to these operators
    __add__, __radd__ = _binary(operator.add), _binary(operator.add, True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, True)
    __truediv__ = _binary(operator.truediv)

    def __neg__(self) -> Self:
        return self * -1  # type: ignore[operator]

    @property
    def abs(self: Any) -> "Explanation":
        """The values' magnitudes."""
        return _derived(self, abs(self.values), f"|{self.operation or 'attribution'}|")

    @_Sorting
    def argsort(self: Any) -> "Explanation":
        """The positions that would sort the values along their last axis. It serves as an index."""
        return replace(_derived(self, self.values.argsort(), "position"), scale=None)

    @property
    def flip(self: Any) -> "Explanation":
        """With its first axis reversed."""
        return self[::-1]

    def mean(self: Any, axis: int | None = None) -> "Explanation":
        """Over an axis or over all, as `sum`, `max`, `min` and `percentile` are."""
        return _reduced(self, "mean", axis)

    def sum(self: Any, axis: int | None = None) -> "Explanation":
        return _reduced(self, "sum", axis)

    def max(self: Any, axis: int | None = None) -> "Explanation":
        return _reduced(self, "max", axis)

    def min(self: Any, axis: int | None = None) -> "Explanation":
        return _reduced(self, "min", axis)

    def percentile(self: Any, q: float, axis: int | None = None) -> "Explanation":
        return _reduced(self, "percentile", axis, q=q)

    def sample(self: Any, max_samples: int, replace: bool = False, random_state: int = 0) -> "Explanation":
        """Some of its rows, at random."""
        count = min(whole_number("max_samples", max_samples), len(self))
        return self[np.random.RandomState(random_state).choice(len(self), count, replace)]


def _derived(e: "Explanation", values: Any, operation: str | None, **changes: Any) -> "Explanation":
    unknown: dict[str, Any] = {"base_values": e.base_values * np.nan, "omitted": None}
    stale: dict[str, Any] = {"error_std": None, "pairs": None, "pair_values": None, "diagnostics": {}}
    return replace(e, values=values, operation=operation, **unknown | stale | changes)


def _reduced(e: "Explanation", name: str, axis: int | None, **options: Any) -> "Explanation":
    if axis is not None and not (is_whole(axis) and -len(e.axes) <= axis < len(e.axes)):
        raise InputError(f"axis must be None or the number of one of the axes {e.axes}, not {axis!r}")
    gone = tuple(range(len(e.axes))) if axis is None else (axis % len(e.axes),)
    kinds, left = {e.axes[at] for at in gone}, tuple(kind for at, kind in enumerate(e.axes) if at not in gone)
    options |= {"dtype": np.float64} if name in ("mean", "sum") else {}

    def over(array: Any, axes: tuple[int, ...]) -> Any:
        return (
            None
            if array is None
            else getattr(module_of(array), name)(array, axis=axes, **options)
            if axes
            else array
        )

    others = [at for at, kind in enumerate(e.axes) if kind != "feature"]
    shared = tuple(place for place, at in enumerate(others) if at in gone)
    adds_up = name == "sum" or (name == "mean" and "feature" not in kinds)
    changes: dict[str, Any] = {
        "axes": left,
        "base_values": over(e.base_values, shared) * (1 if adds_up else np.nan),
    }
    changes["omitted"] = over(e.omitted, shared) if adds_up else None
    if "row" in kinds:
        changes |= {"row_numbers": np.zeros(1, np.int64), "row_labels": None, "inputs": None}
    if "feature" in kinds and "feature" not in left:
        changes |= {"feature_names": [f"{name} of {len(e.feature_names):,} features"], "inputs": None}
    if "output" in kinds:
        changes["output_names"] = None
    word = f"percentile {options['q']:g} of" if name == "percentile" else name
    return _derived(e, over(e.values, gone), f"{word} {e.operation or 'attribution'}", **changes)


def _combined(e: "Explanation", other: Any, function: _Binary, is_reflected: bool) -> "Explanation":
    is_sum = function in (operator.add, operator.sub)

    def apply(own: Any, given: Any) -> Any:
        return function(given, own) if is_reflected else function(own, given)

    if isinstance(other, Arithmetic):
        other = alike(e, other)  # type: ignore[arg-type]
        if other.shape != e.shape and other.axes != e.axes[1:]:
            raise InputError(f"explanations of the shapes {e.shape} and {other.shape} cannot be combined")
        is_same = e.inputs is other.inputs
        result = _derived(e, apply(e.values, other.values), e.operation, inputs=e.inputs if is_same else None)
        if not is_sum:
            return replace(result, scale=None)
        omitted = [0 if each.omitted is None else each.omitted for each in (e, other)]
        has_omitted = e.omitted is not None or other.omitted is not None
        base_values = apply(e.base_values, other.base_values)
        return replace(result, base_values=base_values, omitted=apply(*omitted) if has_omitted else None)
    if is_whole(other) and other == 0 and function is operator.add:  # as Python's `sum` starts
        return e
    if np.asarray(on_host(other)).dtype.kind not in "fiub":
        return NotImplemented
    if (values := apply(e.values, other)).shape != e.shape:
        raise InputError(f"an array of the shape {np.shape(other)} does not fit the values' {e.shape}")
    result = replace(_derived(e, values, e.operation), scale=e.scale if is_sum else None)
    if is_sum or np.ndim(other):
        return result
    scaled = {
        name: apply(getattr(e, name), other)
        for name in ("base_values", "omitted")
        if getattr(e, name) is not None
    }
    return replace(result, **scaled)


def alike(first: "Explanation", other: "Explanation") -> "Explanation":
    """The other, with its features in the first's order. Refuses one that cannot be compared with it."""
    if first.scale and other.scale and first.scale != other.scale:
        raise InputError(f"the results are on different scales: {first.scale} and {other.scale}")
    if "output" in first.axes and first.output_names != other.output_names:
        raise InputError(f"the results have different outputs: {first.output_names} and {other.output_names}")
    if first.feature_names == other.feature_names or "feature" not in first.axes:
        return other
    if odd := sorted(set(first.feature_names) ^ set(other.feature_names)):
        raise InputError(f"the results have different features: only one of them has {odd[0]!r}")
    ordered = other[tuple(first.feature_names if kind == "feature" else slice(None) for kind in other.axes)]
    return replace(ordered, pairs=other.pairs, pair_values=other.pair_values)
