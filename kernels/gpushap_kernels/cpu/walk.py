"""Runs a `WalkPlan`."""

from typing import Any

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import flush, range_test, stretch_steps
from gpushap_kernels.cpu.lanes import (
    FLUSH_DENORMALS,
    HAS_AVX512,
    aligned_zeros,
    filled,
    in_range,
    item,
    load,
    pack,
    store,
    swap_float_mode,
    unpack,
    where,
)
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.walk import (
    CHILD,
    COEFFICIENTS,
    DOWN,
    KIND,
    ON,
    OWN,
    PAIR,
    POINTS,
    SUM,
    TWIG,
    UP,
    VALUE,
    WalkPlan,
)

LANES = 64 if HAS_AVX512 else 32


def run_walk(
    plan: WalkPlan, sets: Array, codes: Array, sums: Array, column: int = 0, across: bool = False
) -> None:
    """A shared plan takes that value column in every lane or, `across`, each next one in the next lane."""
    dtype, n_steps = plan.coefficients.dtype, len(plan.steps)
    stretch = stretch_steps(
        n_steps, plan.steps.nbytes + plan.coefficients.nbytes, n_steps * plan.points, sums.shape[1]
    )
    stacks = aligned_zeros((len(codes), plan.slots * plan.points * LANES), dtype)
    flags = np.full((len(codes), plan.slots), 2**64 - 1, np.uint64)
    recent = aligned_zeros(sums.shape[1:], dtype)
    values = plan.values[column:] if len(plan.values) else None  # which compiles a loop without them
    _run(plan, stretch, sets, codes, values, across, stacks, flags, recent, sums)


def run_shared_walk(
    plan: WalkPlan, sets: Array, codes: Array, n_rows: int, columns: int, sums: Array
) -> None:
    """`sums` has the shape (blocks, slots, outputs, LANES). A few rows fill the lanes with their columns."""
    if n_rows * -(-columns // LANES) >= columns or n_rows > LANES:
        for column in range(columns):
            own = aligned_zeros((len(codes), sums.shape[1], LANES), np.float64)
            run_walk(plan, sets, codes, own, column)
            sums[:, :, column] = own
        return
    repeated = aligned_zeros((n_rows, *codes.shape[1:]), codes.dtype)
    repeated[:] = codes[0, :, :n_rows].T[..., None]
    for span in row_slices(columns, LANES):
        own = aligned_zeros((n_rows, sums.shape[1], LANES), np.float64)
        run_walk(plan, sets, repeated, own, span.start, across=True)
        sums[0, :, span, :n_rows] = own[..., : span.stop - span.start].transpose(1, 2, 0)


@helper
def _by_state(c: Array, at: int, left: Any, on: Any) -> Any:
    return where(on, where(left, item(c, at), item(c, at + 1)), item(c, at + 2))


@helper
def _run_steps(
    plan: WalkPlan,
    start: int,
    stop: int,
    sets: Array,
    codes: Array,
    values: Array | None,
    across: bool,
    stack: Array,
    flags: Array,
    sums: Array,
) -> None:
    steps, c, zero = plan.steps, plan.coefficients, filled(load(sums, 0, LANES), 0)
    for s in range(start, stop):
        kind, points, at = steps[s, KIND], steps[s, POINTS], steps[s, COEFFICIENTS]
        own, child = steps[s, OWN] * points * LANES, steps[s, CHILD] * points * LANES
        sibling, target = child + points * LANES, steps[s, SUM] * LANES
        on, total = unpack(item(flags, steps[s, ON]), LANES), zero
        if kind == DOWN:
            column, low, width = range_test(steps, s, sets, codes, LANES)
            left = in_range(load(codes, column, LANES), low, width)
            slot = np.uint32(steps[s, CHILD])
            flags[slot] = pack(left) & pack(on)
            flags[slot + np.uint32(1)] = ~pack(left) & pack(on)
            for q in range(points):
                above = load(stack, own + q * LANES, LANES)
                store(stack, child + q * LANES, above * _by_state(c, at + 6 * q, left, on))
                store(stack, sibling + q * LANES, above * _by_state(c, at + 6 * q + 3, left, on))
            for side in range(2):
                leaf = steps[s, VALUE + side]
                if values is not None and leaf:
                    value = load(values, leaf, LANES) if across else filled(zero, item(values, leaf))
                    for q in range(side * points, (side + 1) * points):
                        store(stack, child + q * LANES, load(stack, child + q * LANES, LANES) * value)
            continue
        if kind == TWIG:
            column, low, width = range_test(steps, s, sets, codes, LANES)
            left = in_range(load(codes, column, LANES), low, width)
            for q in range(points):
                above = load(stack, own + q * LANES, LANES)
                store(stack, own + q * LANES, above * _by_state(c, at + 6 * q, left, on))
                credit = above * where(left, item(c, at + 6 * q + 3), item(c, at + 6 * q + 4))
                total = total + credit
                if plan.has_pairs:
                    store(stack, q * LANES, where(on, credit, zero))
            total = where(on, total, zero)
        elif kind == UP:
            left = unpack(item(flags, steps[s, CHILD]), LANES)
            for q in range(points):
                a, b = load(stack, child + q * LANES, LANES), load(stack, sibling + q * LANES, LANES)
                store(stack, own + q * LANES, a + b)
                credit = a * where(left, item(c, at + 4 * q), item(c, at + 4 * q + 1))
                credit = credit + b * where(left, item(c, at + 4 * q + 2), item(c, at + 4 * q + 3))
                total = total + credit
                if plan.has_pairs:
                    store(stack, q * LANES, where(on, credit, zero))
            total = where(on, total, zero)
        elif kind == PAIR:
            for q in range(points):
                ratio = where(on, item(c, at + 2 * q), item(c, at + 2 * q + 1))
                total = total + load(stack, q * LANES, LANES) * ratio
        else:
            for q in range(points):
                store(stack, own + q * LANES, filled(zero, 1))
        store(sums, target, load(sums, target, LANES) + total)


@kernel
def _run(
    plan: WalkPlan,
    stretch: int,
    sets: Array,
    codes: Array,
    values: Array | None,
    across: bool,
    stacks: Array,
    flags: Array,
    recent: Array,
    sums: Array,
) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)  # products only shrink down a path, so underflow is negligible
    for start in range(0, len(plan.steps), stretch):
        stop = start + stretch if start + stretch < len(plan.steps) else len(plan.steps)
        for block in range(len(codes)):
            _run_steps(
                plan, start, stop, sets, codes[block], values, across, stacks[block], flags[block], recent
            )
            flush(recent, sums[block], 0, recent.size)
    swap_float_mode(mode)
