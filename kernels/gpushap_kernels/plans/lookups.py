"""Features whose value is looked up from others, by a hash: CatBoost's target statistics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array

WHOLE, ABOVE, NOT_AT_MOST, EQUAL = range(4)  # kinds of digit. The middle two differ only on NaN.


class Digit(NamedTuple):
    """A feature's whole value, or 1 if it passes a test against `level` and else 0."""

    feature: int
    kind: int
    level: float
    multiplier: int


class Lookup(NamedTuple):
    """A row's key is the sum of its digits times their multipliers, modulo 2**64."""

    digits: tuple[Digit, ...]
    keys: Array  # uint64, ascending
    directory: Array  # where the keys start that have each of its numbers as their leading bits
    features: Array  # those that it gives
    values: Array  # (keys + 1, features) float64. The last line is for a key that is not listed.

    @property
    def members(self) -> list[int]:
        return sorted({digit.feature for digit in self.digits})

    def shifted(self, by: int) -> "Lookup":
        """For a matrix that has that many further columns in front."""
        digits = tuple(digit._replace(feature=digit.feature + by) for digit in self.digits)
        return self._replace(digits=digits, features=self.features + by)


def make_lookup(digits: Sequence[Digit], keys: Array, features: Array, values: Array) -> Lookup:
    """The keys may come in any order."""
    order, bits = np.argsort(keys), len(keys).bit_length() + 1
    counts = np.bincount((keys >> np.uint64(64 - bits)).astype(np.int64), minlength=1 << bits)
    directory = np.append(0, np.cumsum(counts)).astype(np.int32)
    lines = np.ascontiguousarray(values[np.append(order, len(keys))], np.float64)
    return Lookup(tuple(digits), keys[order], directory, features.astype(np.int64), lines)
