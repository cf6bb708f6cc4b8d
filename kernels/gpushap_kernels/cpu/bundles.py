"""A forest's outputs on bundles of samples that are much alike, such as the draws for one coalition.

Up to 128 samples go down a tree together as a bit set of two words, which parts only where they do. Several
trees share one queue, so the processor works on many nodes at once and has no turn to predict.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.coalitions import going_left, weight_of
from gpushap_kernels.cpu.lanes import (
    aligned_empty,
    aligned_zeros,
    converted,
    exceeds,
    filled,
    is_nan,
    item,
    load,
    ones,
    pack,
    put,
    store,
    unpack,
    where,
)
from gpushap_kernels.cpu.routing import count_cuts_below
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.coalitions import CHILD, LinkedForest, byte_weights
from gpushap_kernels.plans.routing import COLUMN, LOW, WIDTH, Columns

_TREES = 16  # in one queue
_ALL = ~np.uint64(0)


class Scratch(NamedTuple):
    values: Array  # (64,), of one column
    below: Array  # (64,) int32
    codes: Array  # (columns, 128), as narrow as the model allows
    queue: Array  # (room, 4) uint64: a node, the first output that its tree adds to, and the bit set
    children: Array  # (64, 4), likewise
    sums: Array  # (outputs, 128)


def tree_sums(forest: LinkedForest, columns: Columns, samples: Array, size: int) -> Array:
    """(samples, outputs), for samples in bundles of `size`."""
    out = np.zeros((len(samples), len(forest.intercept)))
    _walk_bundles(forest, *_prepared(forest, columns, samples), size, None, out)
    return out


def mean_tree_sums(forest: LinkedForest, columns: Columns, samples: Array, weights: Array) -> Array:
    """(bundles, outputs), for samples in bundles that have one for each weight."""
    out, is_even = np.zeros((len(samples) // len(weights), len(forest.intercept))), bool(np.ptp(weights) == 0)
    table = np.full((1, 1, 1), weights[0]) if is_even else byte_weights(np.pad(weights, (0, 64)))
    _walk_bundles(forest, *_prepared(forest, columns, samples), len(weights), table, out)
    return out


def _prepared(
    forest: LinkedForest, columns: Columns, samples: Array
) -> tuple[Columns, Array, Array, Scratch]:
    scratch = Scratch(
        aligned_zeros((64,), samples.dtype),
        aligned_zeros((64,), np.int32),
        aligned_zeros(
            (len(columns.feature), 128), np.int16 if columns.largest_code < 2**15 - 2 else np.int32
        ),
        aligned_empty((_TREES * (128 * forest.depth + 1), 4), np.uint64),
        aligned_empty((64, 4), np.uint64),
        aligned_zeros((len(forest.intercept), 128), np.float64),
    )
    cuts = columns.narrow_cuts if samples.dtype == np.float32 else columns.cuts
    return columns, cuts, np.ascontiguousarray(samples.T), scratch


@helper
def _encode(
    columns: Columns, cuts: Array, samples: Array, first: int, count: int, word: int, own: Scratch
) -> None:
    """As `cpu.routing`, but a column that is the same throughout is searched for once."""
    for column in range(len(columns.feature)):
        at = item(columns.feature, column) * samples.shape[1] + first
        store(own.values, 0, filled(load(own.values, 0, 64), item(samples, at)))
        for lane in range(count):
            put(own.values, lane, item(samples, at + lane))
        low, high = item(columns.blank, 2 * column), item(columns.blank, 2 * column + 1)
        if low <= high:
            for lane in range(64):
                put(
                    own.values,
                    lane,
                    np.nan if low <= item(own.values, lane) <= high else item(own.values, lane),
                )
        values, leader = load(own.values, 0, 64), item(own.values, 0)
        varies = (
            pack(exceeds(values, leader)) | pack(exceeds(filled(values, leader), values)) or leader != leader
        )
        start, stop = item(columns.cut_start, column), item(columns.cut_start, column + 1)
        count_cuts_below(own.values, count if varies else 1, cuts, start, stop, own.below)
        below = load(own.below, 0, 64)
        below = below if varies else filled(below, item(own.below, 0))
        store(
            own.codes,
            128 * column + 64 * word,
            converted(where(is_nan(values), 0, below + 1), own.codes.dtype),
        )


@helper
def _write(table: Array, line: int, node: int, output: int, first: np.uint64, second: np.uint64) -> np.uint64:
    """1 if any sample comes this way."""
    put(table, 4 * line, node)
    put(table, 4 * line + 1, output)
    put(table, 4 * line + 2, first)
    put(table, 4 * line + 3, second)
    return np.uint64(first | second != 0)


@helper
def _add_where(sums: Array, at: int, reaching: np.uint64, value: float) -> None:
    before = load(sums, at, 64)
    store(sums, at, where(unpack(reaching, 64), before + value, before))


@helper
def _visit(
    forest: LinkedForest,
    scratch: Scratch,
    head: int,
    count: int,
    group: int,
    weights: Array | None,
    out: Array,
) -> np.uint64:
    """Takes up to 32 nodes from the queue, writes their children, and says which of those are reached.

    No store's address depends on a test, so loads need not wait for one where speculation is restricted.
    """
    nodes, queue, children, width = forest.nodes, scratch.queue, scratch.children, forest.value.shape[1]
    reached = np.uint64(0)
    for i in range(count):
        node = np.int64(item(queue, 4 * (head + i)))
        output: Any = np.int64(item(queue, 4 * (head + i) + 1))
        first, second = item(queue, 4 * (head + i) + 2), item(queue, 4 * (head + i) + 3)
        child = item(nodes, 4 * node + CHILD)
        if child >= 0:
            low, span = item(nodes, 4 * node + LOW), item(nodes, 4 * node + WIDTH)
            at = 128 * item(nodes, 4 * node + COLUMN)
            first_left = first & going_left(scratch.codes, at, low, span, forest.sets, first)
            second_left = second & going_left(scratch.codes, at + 64, low, span, forest.sets, second)
            left = _write(children, 2 * i, child, output, first_left, second_left)
            right = _write(children, 2 * i + 1, child + 1, output, first ^ first_left, second ^ second_left)
            reached |= (left + right + right) << np.uint64(2 * i)
        elif weights is None:
            for k in range(width):
                _add_where(scratch.sums, 128 * (output + k), first, item(forest.value, node * width + k))
                _add_where(
                    scratch.sums, 128 * (output + k) + 64, second, item(forest.value, node * width + k)
                )
        else:
            if len(weights) == 1:
                share = (ones(first) + ones(second)) * item(weights, 0)
            else:
                share = weight_of(weights, 2 * group, first) + weight_of(weights, 2 * group + 1, second)
            if len(out) == 1:  # said apart, so that the address is known early
                put(out, 0, item(out, 0) + share * item(forest.value, node))
                continue
            for k in range(width):
                put(out, output + k, item(out, output + k) + share * item(forest.value, node * width + k))
    return reached


@kernel
def _walk_bundles(
    forest: LinkedForest,
    columns: Columns,
    cuts: Array,
    samples: Array,
    scratch: Scratch,
    size: int,
    weights: Array | None,
    out: Array,
) -> None:
    queue, sums, groups = scratch.queue, scratch.sums, (size + 127) >> 7
    for task in range(samples.shape[1] // size * groups):
        bundle, group = divmod(task, groups)
        start, count = bundle * size + 128 * group, min(size - 128 * group, 128)
        for word in range((count + 63) >> 6):
            _encode(columns, cuts, samples, start + 64 * word, min(count - 64 * word, 64), word, scratch)
        everyone = (
            _ALL >> np.uint64(max(64 - count, 0)),
            _ALL >> np.uint64(128 - count) if count > 64 else ~_ALL,
        )
        for first in range(0, len(forest.roots), _TREES):
            head: Any = np.int64(0)  # no literal, for which `_visit` would be compiled apart
            tail = min(_TREES, len(forest.roots) - first)
            for tree in range(tail):
                _write(queue, tree, forest.roots[first + tree, 0], forest.roots[first + tree, 1], *everyone)
            while head < tail:
                taken = min(tail - head, 32)
                reached, head = (
                    _visit(forest, scratch, head, taken, group, weights, out[bundle]),
                    head + taken,
                )
                while reached:
                    store(queue, 4 * tail, load(scratch.children, 4 * np.int64(trailing_zeros(reached)), 4))
                    reached, tail = reached & reached - np.uint64(1), tail + 1
        if weights is None:
            for k in range(len(sums)):
                for lane in range(count):
                    out[start + lane, k], sums[k, lane] = sums[k, lane], 0
