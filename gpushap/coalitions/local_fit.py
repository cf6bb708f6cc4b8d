"""Many sparse weighted regressions at once: one for each row and output, on which players are present."""

from typing import NamedTuple

import numpy as np

from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray

_COLLINEAR = 1e-12  # the share of a player's variance that must be left by those already chosen


class Fit(NamedTuple):
    slopes: AnyArray  # (rows, outputs, players)
    error_std: AnyArray  # likewise
    intercept: AnyArray  # (rows, outputs)
    r_squared: AnyArray  # (rows, outputs)


def fit(present: AnyArray, outputs: AnyArray, weights: AnyArray, most: int, pinned: int = 0) -> Fit:
    """Regresses `outputs` (rows, outputs, samples) on at most `most` of `present` (rows, players, samples).

    `weights` is (rows, 1, samples). The first `pinned` samples are constraints, which R² leaves out.
    """
    xp = module_of(outputs)
    weights = weights / weights.sum(axis=2, keepdims=True)
    (terms, term_means), (targets, target_means) = _centred(present, weights), _centred(outputs, weights)
    weighted = terms * weights
    gram, cross = weighted @ terms.swapaxes(1, 2), targets @ weighted.swapaxes(1, 2)
    chosen = _select(gram, cross, most)
    both = chosen[..., None] & chosen[..., None, :]
    inverse = both * xp.linalg.inv(xp.where(both, gram[:, None], xp.eye(gram.shape[1])))
    slopes = (inverse @ cross[..., None])[..., 0]
    residuals = targets - slopes @ terms
    variances = xp.empty(slopes.shape)
    for output in range(outputs.shape[1]):
        pulls = xp.matmul(inverse[:, output], weighted, out=terms)  # of each sample on each slope
        pulls *= pulls
        variances[:, output] = (pulls @ residuals[:, output, :, None] ** 2)[..., 0]
    return Fit(
        slopes,
        xp.sqrt(variances),
        target_means - (slopes * term_means[:, None]).sum(axis=2),
        _r_squared(*(array[..., pinned:] for array in (outputs, residuals, weights))),
    )


def _centred(array: AnyArray, weights: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The deviations, which are exactly 0 for a constant, and the means."""
    shifted, first = array.astype(np.float64), array[..., :1].astype(np.float64)
    shifted -= first
    mean = shifted @ weights.swapaxes(1, 2)
    shifted -= mean
    return shifted, (first + mean)[..., 0]


def _select(gram: AnyArray, cross: AnyArray, most: int) -> AnyArray:
    """Booleans (rows, outputs, players): adds the player who most lowers the squared error, `most` times."""
    xp, shape = module_of(gram), cross.shape
    left = xp.repeat(gram, shape[1], axis=0)  # the covariances that the chosen players do not explain
    cross, fits = cross.reshape(-1, shape[2]), xp.arange(len(left))
    floor, chosen = _COLLINEAR * xp.diagonal(left, axis1=1, axis2=2), xp.zeros(cross.shape, bool)
    for _ in range(min(most, shape[2])):
        variance = xp.diagonal(left, axis1=1, axis2=2)
        is_open = (variance > floor) & ~chosen
        variance = xp.where(is_open, variance, np.inf)
        best = xp.where(is_open, cross * cross / variance, -1).argmax(axis=1)
        chosen[fits, best] |= is_open[fits, best]
        column = left[fits, best]
        share = column / variance[fits, best][:, None]
        cross = cross - share * cross[fits, best][:, None]
        left -= share[:, :, None] * column[:, None]
    return chosen.reshape(shape)


def _r_squared(outputs: AnyArray, residuals: AnyArray, weights: AnyArray) -> AnyArray:
    """1 where there was nothing to explain."""
    xp = module_of(outputs)
    if not outputs.shape[2]:
        return xp.ones(outputs.shape[:2])
    weights = weights / weights.sum(axis=2, keepdims=True)
    total, unexplained = (
        (part**2 * weights).sum(axis=2) for part in (_centred(outputs, weights)[0], residuals)
    )
    return 1 - unexplained / xp.where(total > 0, total, np.inf)
