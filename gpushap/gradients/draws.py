"""Where on the lines from background rows to a row the gradients are taken."""

import numpy as np

from gpushap_kernels.arrays import Array

_GROUPS, _BEST = range(5, 17), 10


def group_count(nsamples: int) -> int:
    """Independent groups of equal size, whose spread gives the errors. The fewest samples are left over."""
    return min(min(_GROUPS, key=lambda count: (nsamples % count, abs(count - _BEST))), nsamples)


def draw(rng: np.random.Generator, weights: Array, groups: int, size: int) -> tuple[Array, Array]:
    """Background rows, and fractions of the way from them, each (groups, size).

    Each group is a Latin square: it takes the rows in proportion to their weights, and a fraction from each
    of `size` equal parts of the way.
    """
    strata = np.broadcast_to(np.arange(size), (groups, size))
    order = rng.permutation(len(weights))
    places = (strata + rng.random((groups, 1))) / size
    rows = order[np.searchsorted(weights[order].cumsum(), places, "right").clip(max=len(order) - 1)]
    return rows, (rng.permuted(strata, axis=1) + rng.random((groups, size))) / size
