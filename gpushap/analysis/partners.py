"""Finds the feature that interacts most strongly with a given one."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from gpushap.analysis.columns import column_of
from gpushap.analysis.survey import Survey
from gpushap_kernels.arrays import Array

_CANDIDATES = 200
_OWN_BINS, _OTHER_BINS = 10, 4
_NEIGHBOURS = 5


def strongest_partner(found: Survey, feature: int) -> int | None:
    """By interaction values where the result has them, or else estimated. None if nothing interacts."""
    if found.pairs is not None:
        strength = np.delete(found.pairs.strength()[feature], feature)
        if len(strength) and not np.isnan(strength).any():
            best = int(np.argmax(strength))
            return best + (best >= feature) if strength[best] > 0 else None
    scores = partner_strengths(found, feature)
    return int(scores.argmax()) if scores.any() else None


def partner_strengths(found: Survey, feature: int) -> Array:
    """Only interactions make rows with the same value of a feature differ in its attribution.

    So the partner is the feature that best accounts for the spread around the attribution's trend.
    """
    own = column_of(found.sample, feature)
    spread = _detrended(found.sample.values[:, feature].astype(np.float64), own.numbers)
    strata = own.bins(_OWN_BINS)
    noise = 1e-10 * np.square(found.sample.values[:, feature], dtype=np.float64).sum()
    scores = np.zeros(len(found.ranking))
    for other in set(found.leading(_CANDIDATES)) - {feature}:
        scores[other] = _accounted(spread, strata, column_of(found.sample, other).bins(_OTHER_BINS))
    return np.where(scores > noise, scores, 0)


def _detrended(values: Array, x: Array) -> Array:
    """Values less the mean of the rows with the same x or, where those are few, with the nearest x."""
    _, level, counts = np.unique(x, return_inverse=True, return_counts=True)
    order = np.argsort(level, kind="stable")
    nearby = np.empty_like(values)
    nearby[order] = uniform_filter1d(values[order], _NEIGHBOURS, mode="nearest")
    same = (np.bincount(level, values) / counts)[level]
    return values - np.where(counts[level] >= _NEIGHBOURS, same, nearby)


def _accounted(spread: Array, strata: Array, bins: Array) -> float:
    """The sum of squares that the bins explain within the strata, less what chance would."""

    def explained(cells: Array) -> float:
        counts = np.bincount(cells)
        sums, squares = np.bincount(cells, spread), np.bincount(cells, spread**2)
        return float(((sums**2 - squares) / np.maximum(counts, 1)).sum())

    return explained(strata * (_OTHER_BINS + 1) + bins) - explained(strata)
