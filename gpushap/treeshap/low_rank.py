"""Probabilities, responses and losses from a few weighted backgrounds, whatever the background's size.

A row's values are the mean, over background rows b, of s(a, b) times its raw values against b, where s is the
link's slope between the two raw outputs. That is a smooth function of two numbers, so for a few levels a_k

    s(a, b) = the sum over k of u_k(a) s(a_k, b)

to any precision. Each s(a_k, b) is a set of weights for the background, which tables take like any other.
The levels are picked greedily, until the error is within the tolerance for every a that the leaves allow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from gpushap.models.forest import Forest
from gpushap.models.link import Function
from gpushap.treeshap.scales import Scale
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.plans.schedule import Term

# By item size: the mean error in a slope, as a share of the row's mean slope, and the points in a panel.
_TOLERANCE, _POINTS = {4: 1e-5, 8: 2e-11}, {4: 8, 8: 14}
_SAMPLES, _MOST_PANELS, _MOST_LEVELS = 32, 256, 32
_Slope = Callable[[Array, Array], Array]  # of sums of trees, which broadcast


class Factor(NamedTuple):
    """A term's factor, as a polynomial in each panel of the sum of the row's trees."""

    breaks: Array
    coefficients: Array  # (powers from the highest, panels), in the place within the panel, from -1 to 1
    per_target: float = 0.0  # times the row's target is added
    per_offset: float = 0.0  # likewise
    growth: float = 0.0  # the polynomial is multiplied by exp(growth * offset)
    size: float = 1.0  # multiplies it all, since the term's weights sum to 1

    def __call__(self, own: AnyArray, offset: AnyArray, target: AnyArray, xp: Any) -> AnyArray:
        panel = xp.searchsorted(xp.asarray(self.breaks[1:-1]), own)
        start, width = xp.asarray(self.breaks)[panel], xp.asarray(np.diff(self.breaks))[panel]
        place, factor = (own - start) / width * 2 - 1, 0
        for coefficients in xp.asarray(self.coefficients):
            factor = factor * place + coefficients[panel]
        added = self.per_offset * offset + self.per_target * target
        return (factor * xp.exp(self.growth * offset) + added) * self.size


@dataclass(frozen=True, eq=False)
class Expansion:
    terms: list[Term]
    factors: list[Factor]


def takes_offsets(scale: Scale) -> bool:
    """An offset moves the background's outputs too, which for other links changes the slope's shape."""
    return scale.link.function in ("identity", "exp")


def expand(forest: Forest, scale: Scale, sums: Array, weights: Array, itemsize: int) -> Expansion | None:
    """For a background with those sums of trees. None where the link has no such form."""
    trees, curves = forest.trees, scale.link.curves(forest.n_outputs)
    if curves is None or trees.value.shape[1] > 1 or not trees.n_trees:
        return None
    # The splits' values of 0 only widen the range.
    low, high = (
        np.bincount(
            trees.tree_output, end.reduceat(trees.value[:, 0], trees.tree_start[:-1]), forest.n_outputs
        )
        for end in (np.minimum, np.maximum)
    )
    expansion = Expansion([], [])
    for j, (curve, output) in enumerate(curves):
        own, ends, shift = (
            Scale(curve, scale.is_loss),
            np.array([low[j], high[j] or 1e-30]),
            forest.intercept[j],
        )
        if own.is_loss and curve.function == "identity":
            found = _squared_loss(curve, ends, shift, sums[:, j])
        else:
            with np.errstate(all="ignore"):
                found = _levels(_slope_of(own, shift), ends, sums[:, j], weights, itemsize)
            if not found:
                return None
            growth = getattr(curve, "scale", 0.0) * (curve.function == "exp")
            found = [(slopes, factor._replace(growth=growth)) for slopes, factor in found]
            if own.is_loss:
                found.append(
                    (np.ones(len(sums)), Factor(ends, np.zeros((1, 1)), -getattr(curve, "scale", 1.0)))
                )
        for slopes, factor in found:
            total = weights @ slopes
            expansion.terms.append(Term(j, output, np.maximum(weights * slopes / total, 1e-300)))
            expansion.factors.append(factor._replace(size=float(total)))
    return expansion


def _slope_of(scale: Scale, shift: float) -> _Slope:
    def slope(a: Array, b: Array) -> Array:
        target = np.zeros(1) if scale.is_loss else None
        return scale.mixing(a[..., None] + shift, b[..., None] + shift, target, np)[..., 0, 0]

    return slope


def _squared_loss(link: Function, ends: Array, shift: float, others: Array) -> list[tuple[Array, Factor]]:
    """With c the link's scale, the slope is c (c (a + b) - 2 y)."""
    c, least = getattr(link, "scale", 1.0), others.min()
    line = c * c * np.array([[np.ptp(ends) / 2], [ends.mean() + least + 2 * shift]])
    found = [(np.ones(len(others)), Factor(ends, line, -2 * c, 2 * c * c))]
    return found + [(others - least, Factor(ends, np.full((1, 1), c * c)))] * bool(np.ptp(others))


def _levels(
    slope: _Slope, ends: Array, others: Array, weights: Array, itemsize: int
) -> list[tuple[Array, Factor]]:
    """The slopes at each level, with its factor. Empty if they do not settle."""
    order, shares = np.argsort(others), (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    typical = others[order[np.minimum(np.searchsorted(np.cumsum(weights[order]), shares), len(order) - 1)]]
    spanning = others.min() + np.ptp(others) * (chebyshev.chebpts2(2 * _SAMPLES) + 1) / 2
    sample = np.concatenate([typical, spanning if len(others) > len(spanning) else others])
    nodes, tolerance = chebyshev.chebpts1(_POINTS[itemsize]), _TOLERANCE[itemsize]
    if (panels := _panels(slope, ends, sample, nodes, tolerance)) is None:
        return []
    breaks, points, slopes = panels
    # Gram-Schmidt, twice over, on the slopes at each point as shares of their mean.
    sizes = np.abs(slopes[:, :_SAMPLES]).mean(axis=1, keepdims=True)
    rest, chosen, parts, basis = slopes / sizes, list[int](), [], np.empty((0, len(sample)))
    while (errors := _errors(rest)).max() > tolerance:
        if len(chosen) == _MOST_LEVELS:
            return []
        chosen.append(int(errors.argmax()))
        new = rest[chosen[-1]] - (basis * rest[chosen[-1]]).sum(axis=1) @ basis
        basis = np.vstack([basis, new / np.linalg.norm(new)])
        parts.append((rest * basis[-1]).sum(axis=1))
        rest -= parts[-1][:, None] * basis[-1]
    coordinates = np.array(parts) * sizes.T
    factors = np.linalg.solve(np.triu(coordinates[:, chosen]), coordinates).reshape(-1, len(nodes))
    polynomials = np.linalg.solve(np.vander(nodes), factors.T).reshape(len(nodes), len(chosen), -1)
    return [
        (slope(points[k, None], others), Factor(breaks, polynomials[:, at])) for at, k in enumerate(chosen)
    ]


def _errors(rest: Array) -> Array:
    """The mean over the background, unless some rare row's is far larger."""
    return np.maximum(np.abs(rest[:, :_SAMPLES]).mean(axis=1), np.abs(rest).max(axis=1) / 10)


def _panels(
    slope: _Slope, ends: Array, sample: Array, nodes: Array, tolerance: float
) -> tuple[Array, Array, Array] | None:
    """Halves the range until a polynomial fits each piece. Gives the breaks, the points and their slopes."""
    last_terms = np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))[-2:]
    waiting, width, done = np.linspace(ends[0], ends[1], 5)[:-1], np.ptp(ends) / 4, list[tuple[Array, ...]]()
    while len(waiting):
        if sum(len(each[0]) for each in done) + len(waiting) > _MOST_PANELS:
            return None
        own = waiting[:, None] + width * (nodes + 1) / 2
        found = slope(own[..., None], sample)  # (panels, nodes, sample)
        size = np.abs(found[..., :_SAMPLES]).mean(axis=2).min(axis=1)
        fits = np.abs(last_terms @ found).max(axis=(1, 2)) < tolerance * size
        done.append((waiting[fits], own[fits], found[fits]))
        waiting, width = np.append(waiting[~fits], waiting[~fits] + width / 2), width / 2
    starts, points, slopes = map(np.concatenate, zip(*done, strict=True))
    order = np.argsort(starts)
    return np.append(starts[order], ends[1]), points[order].ravel(), slopes[order].reshape(-1, len(sample))
