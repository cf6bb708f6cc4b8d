"""The rows that stand in for absent features, with their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpushap.data.alignment import aligned
from gpushap.errors import InputError
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Background:
    """A table with one weight for each row. Pass it wherever a background is taken."""

    data: Any
    weights: ArrayLike | None = None


class Masker:
    """A way to hide parts of a row that also joins them in a hierarchy."""


def as_background(data: Any) -> Background:
    if isinstance(data, Masker):
        raise InputError(
            f"maskers.{type(data).__name__} has a hierarchy, which only PartitionExplainer follows: "
            "this method takes rows of typical data, or Superpixels for images"
        )
    return data if isinstance(data, Background) else Background(data)


def shares(background: Background, n_rows: int) -> Array:
    """The checked weights of a background of `n_rows` rows, as float64 that sum to 1."""
    if n_rows == 0:
        raise InputError("the background is empty: it needs at least one row")
    if background.weights is None:
        return np.full(n_rows, 1 / n_rows)
    try:
        weights = np.asarray(on_host(aligned("weights", background.weights, background.data)), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the background's weights must be numbers: {error}") from None
    if weights.shape != (n_rows,):
        raise InputError(f"the background has {n_rows} rows, but its weights have the shape {weights.shape}")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(np.argmax(bad))
        raise InputError(
            f"background weights must be finite and not negative, but row {row} has {weights[row]}"
        )
    if not weights.any():
        raise InputError("the background's weights are all zero")
    weights = weights / weights.max()
    return weights / weights.sum()
