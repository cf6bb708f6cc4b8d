"""What the SIMD kernels share. They take rows in blocks, with one row in each lane.

Codes have the shape (blocks, columns + 1, lanes), the last column being scratch, and sums the shape
(blocks, sums, lanes). A kernel runs one stretch of its plan, small enough to stay in cache, on each block
in turn. It adds up a stretch in its own precision, and then flushes that into the float64 sums.
"""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import converted, filled, in_range, item, load, store, where
from gpushap_kernels.cpu.routing import goes_left
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.readout import Readout
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH

_CACHED_BYTES = 256 << 10
_ADDS_PER_FLUSHED_SUM = 32
_SCANNED_WORDS = 24  # of a set: beyond this, a load for each row costs less


def stretch_steps(n_steps: int, n_bytes: int, n_adds: int, n_sums: int) -> int:
    """The steps in a stretch: what the cache holds, or more if flushing would then cost too much."""
    return max(int(n_steps * max(_CACHED_BYTES / n_bytes, _ADDS_PER_FLUSHED_SUM * n_sums / n_adds)), 1)


@helper
def _test_set(sets: Array, first: int, codes: Array, answers: Array) -> None:
    last_word = np.int32(0)
    for lane in range(len(codes)):
        last_word = max(last_word, np.int32(codes[lane] >> 5))
    if last_word > _SCANNED_WORDS:
        for lane in range(len(codes)):
            answers[lane] = goes_left(codes[lane], first, IN_SET, sets)
        return
    for lane in range(0, len(codes), 32):
        code = converted(load(codes, lane, 32), np.int32)
        word = filled(code, item(sets, first))
        for w in range(1, last_word + 1):
            word = where(in_range(code, 32 * w, 32), item(sets, first + w), word)
        store(answers, lane, converted(word >> (code & 31) & 1, answers.dtype))


@helper
def range_test(steps: Array, s: int, sets: Array, codes: Array) -> tuple[int, int, int]:
    """A step's test as (position in `codes`, low, width). A set's answers go to the scratch column."""
    column, low, width = np.int64(steps[s, COLUMN]), steps[s, LOW], steps[s, WIDTH]
    if width == IN_SET:
        _test_set(sets, low, codes[np.uint64(column)], codes[-1])
        column, low, width = np.int64(len(codes) - 1), np.int32(1), np.int32(1)
    return column * codes.shape[1], low, width  # type: ignore[return-value]


@helper
def flush(recent: Array, sums: Array, first: int, count: int) -> None:
    for at in range(first, first + count, 16):
        added = load(recent, at, 16)
        store(sums, at, load(sums, at, 16) + converted(added, np.float64))
        store(recent, at, filled(added, 0))


@kernel
def read_out(sums: Array, readout: Readout, adds: bool, out: Array) -> None:
    """Writes the lines of the result, or with `adds` adds to them."""
    lanes, line = sums.shape[2], np.empty(16)
    for block in range(len(sums)):
        for lane in range(0, min(lanes, len(out) - block * lanes), 16):
            rows = out[block * lanes + lane : min(block * lanes + lane + 16, (block + 1) * lanes)]
            for entry in range(out.shape[1]):
                total = filled(load(line, 0, 16), 0)
                for i in range(readout.start[entry], readout.start[entry + 1]):
                    at = readout.source[i] * lanes + lane
                    total = total + load(sums[block], at, 16) * readout.weight[i]
                store(line, 0, total)
                for row in range(len(rows)):
                    rows[row, entry] = rows[row, entry] + line[row] if adds else line[row]
