"""The `Function`s that wrappers make of their members' links: weighted means, and calibrations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpushap.models.link import Function, Link, exp_secant
from gpushap_kernels.arrays import AnyArray, Array

_Curves = list[tuple[Function, int]] | None


class _Blend:
    function = "blend"

    def n_outputs(self, n_raw: int) -> int:
        return n_raw

    def curves(self, n_raw: int) -> _Curves:
        return None


class Part(NamedTuple):
    link: Function
    n_raw: int
    weights: Array  # (its outputs, the pool's)


@dataclass(frozen=True, eq=False)
class Pool(_Blend):
    """`bias` plus a weighted sum of parts, each of which takes the next few raw outputs."""

    parts: tuple[Part, ...]
    bias: Array

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        out = xp.zeros((*raw.shape[:-1], len(self.bias))) + xp.asarray(self.bias)
        for part, own in self._placed():
            _add_weighted(part.link(raw[..., own], xp), part.weights, out)
        return out

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        out = xp.zeros((*np.broadcast_shapes(a.shape, b.shape), len(self.bias)))
        for part, own in self._placed():
            _add_weighted(part.link.mixing(a[..., own], b[..., own], xp), part.weights, out[..., own, :])
        return out

    def n_outputs(self, n_raw: int) -> int:
        return len(self.bias)

    def curves(self, n_raw: int) -> _Curves:
        found: list[tuple[Function, int]] = []
        for link, width, weights in self.parts:
            if (own := link.curves(width)) is None or (np.count_nonzero(weights, axis=1) != 1).any():
                return None
            for curve, line in own:
                output = int(np.flatnonzero(weights[line])[0])
                found.append((Chain(curve, Link("identity", float(weights[line, output]))), output))
        return found

    def _placed(self) -> Iterator[tuple[Part, slice]]:
        ends = np.cumsum([part.n_raw for part in self.parts]).tolist()
        return ((part, slice(end - part.n_raw, end)) for part, end in zip(self.parts, ends, strict=True))


def _add_weighted(values: AnyArray, weights: Array, out: AnyArray) -> None:
    """A product of matrices would round a row by its place in the batch."""
    for line, column in np.argwhere(weights).tolist():
        out[..., column] += float(weights[line, column]) * values[..., line]


def affine(weights: Array, bias: Array) -> Pool:
    return Pool((Part(Link(), len(weights), weights),), bias)


@dataclass(frozen=True, eq=False)
class Chain(_Blend):
    first: Function
    then: Function

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        return self.then(self.first(raw, xp), xp)

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        inner, outer = self.first.mixing(a, b, xp), self.then.mixing(self.first(a, xp), self.first(b, xp), xp)
        return inner * outer if inner.shape[-1] == 1 else inner @ outer

    def n_outputs(self, n_raw: int) -> int:
        return self.then.n_outputs(self.first.n_outputs(n_raw))

    def curves(self, n_raw: int) -> _Curves:
        is_single = n_raw == self.first.n_outputs(1) == self.n_outputs(1) == 1
        return [(self, 0)] if is_single and self.first.curves(1) and self.then.curves(1) else None


@dataclass(frozen=True, eq=False)
class Polyline(_Blend):
    """Of one output: straight between the points, and level beyond them, as an isotonic regression is."""

    x: Array
    y: Array

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        return self._at(raw, xp)[0]

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        (own, piece, slope), (other, other_piece, _) = self._at(a, xp), self._at(b, xp)
        is_straight = piece == other_piece
        return xp.where(is_straight, slope, (own - other) / xp.where(is_straight, 1, a - b))[..., None]

    def _at(self, raw: AnyArray, xp: Any) -> tuple[AnyArray, AnyArray, AnyArray]:
        """The value, the number of the piece, and its slope."""
        x, y = xp.asarray(self.x), xp.asarray(self.y)
        piece = xp.searchsorted(x, raw, side="right")
        slope = xp.asarray(np.pad(np.diff(self.y) / np.diff(self.x), 1))[piece]
        start = xp.maximum(piece - 1, 0)
        return y[start] + slope * (raw - x[start]), piece, slope


class Clip(Polyline):
    """Of one output. Its two corners lie so far out that it counts as smooth."""

    def __init__(self, low: float, high: float) -> None:
        super().__init__(np.array([low, high]), np.array([low, high]))

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        return xp.clip(raw, self.x[0], self.x[1])

    def curves(self, n_raw: int) -> _Curves:
        return [(self, 0)]


@dataclass(frozen=True)
class Logit(_Blend):
    """Of one probability, which is kept `margin` from 0 and 1. One within `noise` of those counts as them."""

    margin: float
    noise: float

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        rarer, near = xp.minimum(raw, 1 - raw), max(self.margin, self.noise)
        rarer = xp.where(rarer < near, self.margin, rarer)
        return (xp.log(rarer) - xp.log1p(-rarer)) * xp.where(raw > 0.5, -1, 1)

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        own, other, near = self(a, xp), self(b, xp), max(self.margin, self.noise)
        is_inside = (xp.minimum(a, 1 - a) >= near) & (xp.minimum(b, 1 - b) >= near)
        secant = (own - other) / xp.where(a == b, 1, a - b)
        return xp.where(is_inside, 1 / Link("logistic").mixing(own, other, xp)[..., 0], secant)[..., None]


class Shares(_Blend):
    """Each output over their sum, or equal shares where all are 0."""

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        raw = self._filled(raw, xp)
        return raw / raw.sum(axis=-1, keepdims=True)

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        """With S the sum, (S_a + S_b) times the change in a share is twice the change in its output, less the
        sum of the two shares times the change in S. That holds where a sum is 0 too.
        """
        both = self(a, xp) + self(b, xp)
        total = xp.maximum(a.sum(axis=-1) + b.sum(axis=-1), 1e-300)[..., None, None]
        return (2 * xp.eye(a.shape[-1]) - both[..., None, :]) * xp.where(total > 1e-300, 1 / total, 0)

    @staticmethod
    def _filled(raw: AnyArray, xp: Any) -> AnyArray:
        return xp.where(raw.sum(axis=-1, keepdims=True) == 0, 1, raw)


@dataclass(frozen=True)
class Logarithm(_Blend):
    floor: float  # which is added first

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        return xp.log(xp.maximum(raw, 0) + self.floor)

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        return xp.eye(a.shape[-1]) / exp_secant(self(a, xp), self(b, xp), xp)[..., None]
