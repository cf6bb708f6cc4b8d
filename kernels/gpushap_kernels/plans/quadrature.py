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
def padded_rules(most: int) -> Array:
    """Line q holds t, 1 - t, w and -1 / (1 - t) for the rule of q points, each padded with 0 to `most`."""
    rules = np.zeros((most + 1, 4, most))
    for size in range(1, most + 1):
        t, w = _rule(size)
        rules[size, :, :size] = t, 1 - t, w, -1 / (1 - t)
    return rules.reshape(most + 1, -1)


def beta_integrals(most: int) -> Array:
    """The integral of t**a (1 - t)**b is at [a + 2, b + 2], for a and b up to `most`. The rest is 0."""
    count = np.arange(most + 1.0)
    steps = count / (count[:, None] + count + 1)  # from b - 1 to b
    steps[:, 0] = 1 / (count + 1)
    return np.pad(np.cumprod(steps, axis=1), (2, 0))


@functools.cache
def _rule(size: int) -> tuple[Array, Array]:
    t, w = np.polynomial.legendre.leggauss(size)
    return (t + 1) / 2, w / 2
