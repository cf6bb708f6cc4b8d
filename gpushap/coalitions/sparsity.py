"""KernelSHAP restricted to the players that an L1 path selects."""

import numbers
import re
from typing import Any, TypeAlias

import numpy as np

from gpushap.coalitions.designs import Design
from gpushap.coalitions.uncertainty import observation_variance, small_sample_factor
from gpushap.errors import InputError
from gpushap_kernels.arrays import Array

Penalty: TypeAlias = int | float | str  # a number of players to keep, a lasso's alpha, or "aic" or "bic"


def read_penalty(l1_reg: Any) -> Penalty | None:
    if l1_reg is None or (isinstance(l1_reg, numbers.Real) and not l1_reg):
        return None
    if isinstance(l1_reg, str) and (count := re.fullmatch(r"num_features\(([1-9]\d*)\)", l1_reg)):
        return int(count[1])
    if isinstance(l1_reg, str) and l1_reg in ("aic", "bic"):
        return l1_reg
    if isinstance(l1_reg, numbers.Real) and l1_reg is not True and 0 < float(l1_reg) < np.inf:
        return float(l1_reg)
    raise InputError(
        f'l1_reg must be False, "num_features(k)", "aic", "bic" or a positive number, not {l1_reg!r}'
    )


def solve_sparse(design: Design, odd: Array, total: Array, penalty: Penalty) -> tuple[Array, Array]:
    """As `regression.solve`, on the host. Each row and output keeps its own players, who share the total."""
    roots = np.sqrt(design.weights)
    terms = roots[:, None] * (design.members - 0.5)  # the odd part of an additive game is terms @ values
    values = np.zeros((len(odd), terms.shape[1], odd.shape[2]))
    errors = np.zeros_like(values)
    for row, k in np.ndindex(total.shape):
        observed, whole = roots * odd[row, :, k], float(total[row, k])
        kept = _select(terms, observed, whole, penalty)
        values[row, kept, k], errors[row, kept, k] = _refit(terms[:, kept], observed, whole, design)
    return values, errors


def _select(terms: Array, observed: Array, total: float, penalty: Penalty) -> Array:
    try:
        from sklearn import linear_model
    except ImportError:
        raise InputError('l1_reg needs scikit-learn: install gpushap with its "sklearn" extra') from None
    # The total is one more observation. Columns are scaled so that alpha is in the output's units.
    level = terms.mean(axis=1)
    x, y = terms - level[:, None], observed - level * total
    x = np.vstack([x, np.full(terms.shape[1], np.sqrt((x**2).sum(axis=0).mean() / terms.shape[1]))])
    y = np.append(y, x[-1, 0] * total)
    scale, size = np.sqrt((x**2).mean()), np.abs(y).max()
    if size == 0:
        return np.zeros(1, np.intp)
    x, y = x / scale, y / size  # the solvers' tolerances are absolute
    if isinstance(penalty, int):
        slopes = linear_model.lars_path(x, y, max_iter=penalty, return_path=False)[2]
    elif isinstance(penalty, str):
        misfit = y - x @ np.linalg.lstsq(x, y)[0]
        noise = misfit @ misfit / max(len(x) - x.shape[1], 1) + 1e-12
        slopes = linear_model.LassoLarsIC(penalty, fit_intercept=False, noise_variance=noise).fit(x, y).coef_
    else:
        slopes = linear_model.LassoLars(penalty * scale / size, fit_intercept=False).fit(x, y).coef_
    return np.flatnonzero(slopes) if slopes.any() else np.argmax(np.abs(y @ x), keepdims=True)


def _refit(terms: Array, observed: Array, total: float, design: Design) -> tuple[Array, Array]:
    level = terms.mean(axis=1)
    centred, target = terms - level[:, None], observed - level * total
    inverse = np.linalg.solve(centred.T @ centred + 1, centred.T)
    deviations = inverse @ target
    leverage = np.einsum("pt,tp->p", centred, inverse)
    noise = observation_variance(target - centred @ deviations, leverage, design.undrawn)
    factor = small_sample_factor(len(terms) - len(inverse) + 1)
    return deviations + total / len(inverse), factor * np.sqrt(inverse**2 @ noise)
