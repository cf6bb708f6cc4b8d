"""Runs a `TablePlan` in the layout of `plans.patterns`, with AVX-512.

Codes and indices take the narrowest integer that holds them, so one instruction routes up to 64 rows.
Each 64 bytes are *interleaved*: row r of them lies in the 32-bit word r % 16, so that a shift brings the
indices of 16 consecutive rows to where a permute reads them.
"""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import range_test
from gpushap_kernels.cpu.lanes import (
    aligned_empty,
    aligned_zeros,
    converted,
    filled,
    in_range,
    item,
    load,
    put,
    repeated,
    store,
    where,
)
from gpushap_kernels.cpu.permutes import look_up
from gpushap_kernels.cpu.tracing import LANES
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.patterns import (
    ADDED,
    END,
    FIRST_CODE,
    KEPT,
    MOVE_FIELDS,
    N_CODES,
    READ,
    SUM,
    WIDE,
    WRITE,
    Rounds,
)
from gpushap_kernels.plans.tables import TablePlan

_FEW_ROWS = 8  # these are looked up one by one, with the same result; at most 16
_PASS = 64  # rows whose totals stay in registers together


def run_patterns(plan: TablePlan, order: Rounds, sets: Array, codes: Array, n_rows: int, sums: Array) -> None:
    dtype = np.min_scalar_type(plan.largest)
    interleaved, per_word = aligned_empty(codes.shape, dtype), 4 // dtype.itemsize
    _interleave(codes, per_word, interleaved.reshape(-1).view(np.int32))
    _run(
        plan.steps,
        order,
        plan.entries,
        plan.by_row,
        sets if plan.has_sets else None,
        interleaved,
        n_rows,
        per_word,
        aligned_zeros((len(codes), plan.slots * LANES), dtype),
        aligned_empty((order.n_lines * LANES,), dtype),
        np.zeros(1, plan.entries.dtype),
        sums,
    )


@kernel
def _interleave(codes: Array, per_word: int, words: Array) -> None:
    compact()
    for at in range(0, len(words), 16):
        word = load(codes, at * per_word, 16)
        for k in range(1, per_word):
            word = word | load(codes, at * per_word + 16 * k, 16) << k * (32 // per_word)
        store(words, at, word)


@helper
def _trace(
    steps: Array,
    first: int,
    end: int,
    moves: Array,
    sets: Array | None,
    codes: Array,
    rows: int,
    stack: Array,
    lines: Array,
) -> None:
    """It treats all steps alike: on clusters this small, the loops of `tracing.trace` are mispredicted."""
    compact()
    for at in range(0, len(stack), LANES):
        store(lines, at, load(stack, at, LANES))
    for s in range(first, end):
        code, at = load(codes, range_test(steps, s, sets, codes, rows)[0], LANES), s * MOVE_FIELDS
        low, width = repeated(code, item(moves, at + FIRST_CODE)), repeated(code, item(moves, at + N_CODES))
        above = load(lines, item(moves, at + READ), LANES)
        changed = (above & repeated(code, item(moves, at + KEPT))) + repeated(code, item(moves, at + ADDED))
        store(lines, item(moves, at + WRITE), where(in_range(code, low, width), changed, above))
    for at in range(0, len(stack), LANES):
        store(stack, at, load(lines, at, LANES))


@helper
def _add_round(
    entries: Array, own: Array, rounds: Array, at: int, lines: Array, sums: Array, to: int
) -> None:
    total = filled(load(entries, 0, _PASS), 0)
    for t in range(item(rounds, at), item(rounds, at + 1)):  # `look_up` needs the width as a literal
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 4, _PASS)
    for t in range(item(rounds, at + 1), item(rounds, at + 2)):
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 5, _PASS)
    for t in range(item(rounds, at + 2), item(rounds, at + 3)):
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 6, _PASS)
    for t in range(item(rounds, at + 3), item(rounds, at + 4)):
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 7, _PASS)
    for t in range(item(rounds, at + 4), item(rounds, at + WIDE)):
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 8, _PASS)
    for t in range(item(rounds, at + WIDE), item(rounds, at + END)):
        total = total + look_up(entries, item(own, 2 * t), lines, item(own, 2 * t + 1), 0, _PASS)
    store(sums, to, load(sums, to, _PASS) + converted(total, np.float64))


@kernel
def _run(
    steps: Array,
    order: Rounds,
    entries: Array,
    by_row: bool,
    sets: Array | None,
    codes: Array,
    n_rows: int,
    per_word: int,
    stacks: Array,
    lines: Array,
    zero: Array,
    sums: Array,
) -> None:
    compact()
    stretches, rounds, own = order.stretches, order.rounds, order.look_ups
    for stretch in range(0, stretches.size - 2, 2):
        first = item(stretches, stretch)
        for block in range(len(codes)):
            rows = n_rows - block * LANES if block == len(codes) - 1 else LANES
            if not by_row:
                _trace(
                    steps,
                    first,
                    item(stretches, stretch + 2),
                    order.moves,
                    sets,
                    codes[block],
                    rows,
                    stacks[block],
                    lines,
                )
            for at in range(8 * item(stretches, stretch + 1), 8 * item(stretches, stretch + 3), 8):
                to = (block * sums.shape[1] + item(rounds, at + SUM)) * LANES
                if rows > _FEW_ROWS and not by_row:
                    for lane in range(0, rows, _PASS):
                        _add_round(entries, own, rounds, at, lines[lane:], sums, to + lane)
                    continue
                for row in range(rows):
                    total = item(zero, 0)
                    for t in range(item(rounds, at), item(rounds, at + END)):
                        if by_row:
                            total += item(entries, item(order.places, t) * n_rows + block * LANES + row)
                        else:
                            index = item(lines, item(own, 2 * t + 1) + row * per_word)
                            total += item(entries, item(own, 2 * t) + index)
                    put(sums, to + row, item(sums, to + row) + total)
