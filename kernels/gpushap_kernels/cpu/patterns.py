"""Runs the steps of a `TablePlan` as far as the patterns, for a block of rows.

Codes and patterns take the narrowest integer that holds them, so one instruction routes up to 64 rows.
Each 64 bytes are *interleaved*: row r of them lies in the 32-bit word r % 16, so that a shift brings the
patterns of 16 consecutive rows to where a permute reads its indices.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import range_test
from gpushap_kernels.cpu.lanes import aligned_zeros, filled, in_range, load, store, where
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.routing import Columns
from gpushap_kernels.plans.tables import BITS, COUNT, IF_LEFT, IF_RIGHT, SOURCE

LANES = 256


def pattern_dtype(columns: Columns, steps: Array) -> np.dtype[Any]:
    largest_code = int(np.diff(columns.cut_start).max()) + 1
    return np.min_scalar_type(max(largest_code, (1 << int(steps[:, BITS].max())) - 1))


def interleave(codes: Array, dtype: np.dtype[Any]) -> Array:
    """From int32 codes whose last axis has LANES rows."""
    narrow = aligned_zeros(codes.shape, dtype)
    _interleave(codes, 4 // dtype.itemsize, narrow.reshape(-1).view(np.int32))
    return narrow


@register_jitable
def place_of(row: Any, itemsize: int) -> Any:
    """Where a row of a block lies among its interleaved codes."""
    per_word = 4 // itemsize
    return row - row % (16 * per_word) + row % 16 * per_word + row // 16 % per_word


@helper
def trace(steps: Array, start: int, stop: int, sets: Array, codes: Array, slots: int, lines: Array) -> None:
    """`lines` holds the stack in its first `slots` lines, and gets one more for each step that has tables."""
    free = slots
    for s in range(start, stop):
        column, low, width = range_test(steps, s, sets, codes)
        left = in_range(load(codes, column, LANES), low, width)
        above, has_tables = load(lines, steps[s, SOURCE] * LANES, LANES), steps[s, COUNT] > 0
        pattern = above | where(left, filled(above, steps[s, IF_LEFT]), steps[s, IF_RIGHT])
        store(lines, (steps[s, SOURCE] + 1 + has_tables * (free - steps[s, SOURCE] - 1)) * LANES, pattern)
        free += has_tables


@kernel
def _interleave(codes: Array, per_word: int, words: Array) -> None:
    for at in range(0, len(words), 16):
        word = load(codes, at * per_word, 16)
        for k in range(1, per_word):
            word = word | load(codes, at * per_word + 16 * k, 16) << k * (32 // per_word)
        store(words, at, word)
