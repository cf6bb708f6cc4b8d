"""Runs a `Lookup`. Matrices here have a line for each feature, and a column for each row."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import item, put
from gpushap_kernels.jit import compact, kernel
from gpushap_kernels.plans.lookups import ABOVE, NOT_AT_MOST, WHOLE, Digit, Lookup


def fill_looked_up(lookups: Sequence[Lookup], lines: Array) -> None:
    """Writes the lines of the features that are looked up, in a contiguous float64 matrix."""
    for lookup in lookups:
        take(lookup, keys_of(lookup.digits, lines), lookup.values, lookup.features, lines)


def keys_of(digits: Iterable[Digit], lines: Array) -> Array:
    keys = np.zeros(lines.shape[1], np.uint64)
    for feature, kind, level, multiplier in digits:
        _add_digit(lines[feature], kind, level, np.uint64(multiplier), keys)
    return keys


def take(lookup: Lookup, keys: Array, table: Array, places: Array, out: Array) -> None:
    """Writes each key's line of `table`, laid out as the lookup's values, to those lines of `out`."""
    shift = np.uint64(65 - len(lookup.directory).bit_length())
    _take(keys, lookup.keys, lookup.directory, shift, table, places, out)


@kernel
def _add_digit(values: Array, kind: int, level: float, multiplier: np.uint64, keys: Array) -> None:
    for row in range(len(keys)):
        value = item(values, row)
        passes = (
            value > level if kind == ABOVE else not value <= level if kind == NOT_AT_MOST else value == level
        )
        digit = np.uint64(np.int64(value) if kind == WHOLE else np.int64(passes))
        put(keys, row, item(keys, row) + digit * multiplier)


@kernel
def _take(
    wanted: Array, keys: Array, directory: Array, shift: np.uint64, table: Array, places: Array, out: Array
) -> None:
    compact()
    for row in range(len(wanted)):
        key, line = item(wanted, row), len(keys)
        leading = np.int64(key >> shift)
        for at in range(item(directory, leading), item(directory, leading + 1)):
            line = at if item(keys, at) == key else line
        for k in range(len(places)):
            put(out, item(places, k) * len(wanted) + row, item(table, line * len(places) + k))
