"""Keeps rounding from posing as an interaction."""

import numpy as np

from gpushap_kernels.arrays import AnyArray

_ROUNDING = 64 * np.finfo(np.float64).eps


def without_residue(matrices: AnyArray, several_outputs: bool) -> AnyArray:
    """Zeroes, in place, the cells of float64 interaction matrices that are within rounding of zero.

    Where terms cancel, shap's order of summing often gives an exact zero. FACET's synergy is a cosine, which
    ignores size, so it would report a residue of 1e-17 as a few per cent.
    """
    if matrices.dtype == np.float64 and matrices.size:
        sizes = abs(matrices)
        largest = sizes.max(axis=(-3, -2) if several_outputs else (-2, -1), keepdims=True)
        matrices[sizes < _ROUNDING * largest] = 0
    return matrices
