"""Gauss-Legendre rules on [0, 1]. With d players on a path, ceil(d / 2) points integrate it exactly."""

import functools
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array


class Rules(NamedTuple):
    """The rule of q points is `t[start[q]:][:q]`, with the weights `w[start[q]:][:q]`."""

    start: Array
    t: Array
    w: Array


def rules_of(sizes: Array) -> Rules:
    wanted = sorted({1, *sizes.tolist()} - {0})
    start = np.zeros(wanted[-1] + 1, np.int64)
    start[wanted] = np.cumsum(wanted) - wanted
    t, w = (np.concatenate(part) for part in zip(*map(_rule, wanted), strict=True))
    return Rules(start, t, w)


@functools.cache
def _rule(size: int) -> tuple[Array, Array]:
    t, w = np.polynomial.legendre.leggauss(size)
    return (t + 1) / 2, w / 2
