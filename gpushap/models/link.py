"""How a model's raw output becomes its prediction."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpushap_kernels.arrays import AnyArray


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
