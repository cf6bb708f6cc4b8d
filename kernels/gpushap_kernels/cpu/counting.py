"""Finds the share of a background that has each pattern, at each step of a `TablePlan` that has tables."""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import aligned_zeros, count_true, in_range, item, load, store
from gpushap_kernels.cpu.patterns import LANES, interleave, pattern_dtype, place_of, trace
from gpushap_kernels.jit import kernel
from gpushap_kernels.plans.routing import Routing
from gpushap_kernels.plans.tables import TablePlan

_COMPARED_BYTES = 256  # patterns x their size: up to here, comparing a block with each beats a tally


class Blocks(NamedTuple):
    codes: Array  # (blocks, columns + 1, LANES), interleaved
    weights: Array  # (blocks, LANES), in the same order, and 0 past the last row
    is_even: Array  # (blocks,): all its rows weigh the same


def as_blocks(codes: Array, weights: Array, routing: Routing, plan: TablePlan) -> Blocks:
    """`codes` has the shape (columns, rows)."""
    dtype, spare = pattern_dtype(routing.columns, plan.steps), -len(weights) % LANES
    wide = np.pad(codes, ((0, 1), (0, spare))).reshape(len(codes) + 1, -1, LANES).swapaxes(0, 1)
    order = np.argsort(place_of(np.arange(LANES), dtype.itemsize))
    weights = np.pad(weights, (0, spare)).reshape(-1, LANES).take(order, axis=1)
    return Blocks(interleave(np.ascontiguousarray(wide), dtype), weights, np.ptp(weights, axis=1) == 0)


def count_patterns(steps: Array, slots: int, sets: Array, blocks: Blocks, start: Array) -> Array:
    """The shares of step s lie from `start[s]` up to `start[s + 1]`."""
    shares, dtype = np.zeros(start[-1]), blocks.codes.dtype
    scratch = aligned_zeros(blocks.codes.shape[1:], dtype), aligned_zeros(((slots + 1) * LANES,), dtype)
    _count(steps, slots, sets, blocks, start, *scratch, shares)
    return shares


@kernel
def _count(
    steps: Array,
    slots: int,
    sets: Array,
    blocks: Blocks,
    start: Array,
    codes: Array,
    lines: Array,
    shares: Array,
) -> None:
    for block in range(len(blocks.codes)):
        weights = blocks.weights[block]
        for at in range(0, codes.size, LANES):  # a test on a set writes to the codes, which threads share
            store(codes, at, load(blocks.codes[block], at, LANES))
        for s in range(len(steps)):
            trace(steps, s, s + 1, sets, codes, slots, lines)
            first, size = start[s], start[s + 1] - start[s]
            if size * lines.itemsize <= _COMPARED_BYTES * blocks.is_even[block]:
                patterns = load(lines, slots * LANES, LANES)
                for a in range(size):
                    shares[np.uint64(first + a)] += weights[0] * count_true(in_range(patterns, a, 1))
            else:
                for row in range(LANES):
                    shares[np.uint64(first + item(lines, slots * LANES + row))] += weights[row]
