"""How a model's raw output becomes its prediction, and how a change in one becomes a change in the other.

Between two rows, the change in the prediction is written as a linear mix of the changes in the raw outputs.
With one raw output the mix is the secant's slope, as in shap. For softmax, with L the logarithmic mean of the
two rows' probabilities,

    the change in p_c = L_c * (the change in f_c - the L-weighted mean of the changes in all f)
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from gpushap_kernels.arrays import AnyArray


class Function(Protocol):
    """A `Link`, or one of `blends`. Arrays have a last axis of outputs, and their other axes broadcast."""

    @property
    def function(self) -> str: ...

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray: ...

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        """The mix between two rows' raw outputs, with the last axes (raw outputs, outputs)."""

    def n_outputs(self, n_raw: int) -> int: ...

    def curves(self, n_raw: int) -> "list[tuple[Function, int]] | None":
        """If it is a sum of smooth, monotone functions of one raw output: each, and where it adds."""


@dataclass(frozen=True)
class Link:
    """prediction = function(scale * raw). "logistic" and "exp" act on each output, "softmax" across them."""

    function: Literal["identity", "logistic", "softmax", "exp"] = "identity"
    scale: float = 1.0

    def __call__(self, raw: AnyArray, xp: Any = np) -> AnyArray:
        """Predictions from raw outputs of shape (..., outputs), with the array module `xp`."""
        raw = raw * self.scale
        if self.function == "logistic":
            return xp.exp(-xp.logaddexp(0, -raw))
        if self.function == "softmax":
            odds = xp.exp(raw - raw.max(axis=-1, keepdims=True))
            return odds / odds.sum(axis=-1, keepdims=True)
        return xp.exp(raw) if self.function == "exp" else raw

    def mixing(self, a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
        a, b, identity = a * self.scale, b * self.scale, xp.eye(a.shape[-1])
        if self.function == "softmax":
            mean = softmax_mean(a, b, xp)
            share = mean / mean.sum(axis=-1, keepdims=True)
            return self.scale * (identity - share[..., None]) * mean[..., None, :]
        if self.function == "logistic":
            both = xp.logaddexp(0, a) + xp.logaddexp(0, b)
            a, b = a - both, b - both
        slope = xp.ones_like(a + b) if self.function == "identity" else exp_secant(a, b, xp)
        return self.scale * slope[..., None] * identity

    def n_outputs(self, n_raw: int) -> int:
        return n_raw

    def curves(self, n_raw: int) -> list[tuple[Function, int]] | None:
        return None if self.function == "softmax" else [(self, output) for output in range(n_raw)]


def log_softmax(f: AnyArray, xp: Any) -> AnyArray:
    f = f - f.max(axis=-1, keepdims=True)
    return f - xp.log(xp.exp(f).sum(axis=-1, keepdims=True))


def softmax_mean(a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
    """The logarithmic mean of two rows' probabilities."""
    return exp_secant(log_softmax(a, xp), log_softmax(b, xp), xp)


def exp_secant(a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
    """(exp(a) - exp(b)) / (a - b), without cancellation."""
    gap = xp.maximum(xp.abs(a - b), 1e-300)
    return xp.exp(xp.maximum(a, b)) * (-xp.expm1(-gap) / gap)
