"""What the SIMD kernels share. They take rows in blocks, with one row in each lane.

Codes have the shape (blocks, columns + 1, lanes), the last column being scratch, and sums the shape
(blocks, sums, lanes). A kernel runs one stretch of its plan, small enough to stay in cache, on each block
in turn. It adds up a stretch in its own precision, and then flushes that into the float64 sums.
"""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import converted, filled, in_range, item, load, put, store, where
from gpushap_kernels.cpu.routing import goes_left
from gpushap_kernels.cpu.squares import SIDE, transpose_pair
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.readout import Readout
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH

_CACHED_BYTES = 256 << 10
_ADDS_PER_FLUSHED_SUM = 32
_SCANNED_WORDS = 24  # of a set: beyond this, a load for each row costs less


def stretch_steps(n_steps: int, n_bytes: int, n_adds: int, n_sums: int) -> int:
    """The steps in a stretch: what the cache holds, or more if flushing would then cost too much."""
    return max(int(n_steps * max(_CACHED_BYTES / n_bytes, _ADDS_PER_FLUSHED_SUM * n_sums / n_adds)), 1)


@helper
def _test_set(sets: Array, first: int, codes: Array, column: int, answers: int, rows: int) -> None:
    last_word, lanes = 0, (rows + 63) // 64 * 64 if codes.shape[1] > 64 else codes.shape[1]
    for lane in range(lanes):
        word = item(codes, column + lane) >> 5
        last_word = word if word > last_word else last_word
    if last_word > _SCANNED_WORDS:
        for lane in range(lanes):
            put(codes, answers + lane, goes_left(item(codes, column + lane), first, IN_SET, sets))
        return
    for lane in range(0, lanes, 32):
        code = converted(load(codes, column + lane, 32), np.int32)
        words = filled(code, item(sets, first))
        for w in range(1, last_word + 1):
            words = where(in_range(code, 32 * w, 32), item(sets, first + w), words)
        store(codes, answers + lane, converted(words >> (code & 31) & 1, codes.dtype))


@helper
def range_test(steps: Array, s: int, sets: Array | None, codes: Array, rows: int) -> tuple[int, int, int]:
    """A step's test as (position in `codes`, low, width). A set's answers go to the scratch column.

    Those of the lanes past `rows` may be left over from another test.
    `sets` may be None if no step tests a set, which spares compiling that.
    """
    at = s * steps.shape[1]
    column, low, width = (
        item(steps, at + COLUMN) * codes.shape[1],
        item(steps, at + LOW),
        item(steps, at + WIDTH),
    )
    if sets is not None and width == IN_SET:
        _test_set(sets, low, codes, column, codes.size - codes.shape[1], rows)
        return codes.size - codes.shape[1], np.int32(1), np.int32(1)  # type: ignore[return-value]
    return column, low, width


@helper
def flush(recent: Array, sums: Array, first: int, count: int) -> None:
    for at in range(first, first + count, 16):
        added = load(recent, at, 16)
        store(sums, at, load(sums, at, 16) + converted(added, np.float64))
        store(recent, at, filled(added, 0))


def read_out(sums: Array, readout: Readout, adds: bool, out: Array) -> None:
    """Writes the lines of the result, or with `adds` adds to them."""
    _read_out(sums, *readout, adds, np.zeros(16 * SIDE), out)


@kernel
def _read_out(
    sums: Array, start: Array, source: Array, weight: Array, adds: bool, tile: Array, out: Array
) -> None:
    compact()
    lanes, width = sums.shape[2], out.shape[1]
    for first in range(0, len(out), 16):
        own, rows = first // lanes * sums.shape[1] * lanes + first % lanes, len(out) - first
        for entry in range(0, width, SIDE):
            count = SIDE if width - entry > SIDE else width - entry
            for k in range(count):
                total = filled(load(tile, 0, 16), 0)
                for i in range(item(start, entry + k), item(start, entry + k + 1)):
                    total = total + load(sums, own + item(source, i) * lanes, 16) * item(weight, i)
                store(tile, 16 * k, total)
            transpose_pair(tile)
            for row in range(16 if rows > 16 else rows):
                at, line = (first + row) * width + entry, (row & 7) * 16 + (row & 8)
                if count == SIDE:
                    found = load(tile, line, SIDE)
                    found = converted(load(out, at, SIDE), np.float64) + found if adds else found
                    store(out, at, converted(found, out.dtype))
                    continue
                for k in range(count):
                    put(
                        out,
                        at + k,
                        item(out, at + k) + item(tile, line + k) if adds else item(tile, line + k),
                    )
