"""The mean of a forest's raw output over a background, with some features held at a point's values.

A mixed sample reaches a leaf if the point passes the path's tests on the held features, and the background
row passes the others. The two conditions are independent. So one walk counts, for each leaf, the background
rows that pass, and a second gives each point the leaves that it passes, weighted by those counts. The cost
is that of points + background, not of their product. Rows go down the trees 512 at a time, as bit masks.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import (
    aligned_zeros,
    count_true,
    filled,
    in_range,
    item,
    load,
    pack,
    store,
    unpack,
    where,
)
from gpushap_kernels.cpu.routing import encode_blocks, goes_left
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.coalitions import CHILD, LinkedForest
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH, Columns

_WORDS = 8
_LANES = 64 * _WORDS
_BLOCKS_PER_TASK = 16
_MOST_COALITIONS = 32  # in one walk, so that their masks and sums stay in cache
_MOST_COUNTS = 2**22


class Walk(NamedTuple):
    free: Array  # (columns, coalitions) uint64: all ones where the rows take both sides of a split, else 0
    waiting: Array  # (depth + 2,) int64: a stack of nodes, with -1 for one that no row reaches
    masks: Array  # (depth + 2, coalitions, _WORDS) uint64: the rows that reach those nodes
    left: Array  # (_WORDS,) uint64


def tree_means(
    forest: LinkedForest, columns: Columns, points: Array, held: Array, background: Array, threads: int
) -> Array:
    """The mean sum of the trees, (points, coalitions, outputs). `held` is bool (coalitions, columns)."""
    point_codes, background_codes = (
        encode_blocks(columns, matrix, _LANES) for matrix in (points, background)
    )
    means = np.empty((len(points), len(held), len(forest.intercept)))
    together = min(_MOST_COUNTS // (len(forest.nodes) + 1) + 1, _MOST_COALITIONS)
    for part in row_slices(len(held), together):
        counts = _counts(forest, background_codes, len(background), ~held[part], threads)
        means[:, part] = _totals(forest, point_codes, len(points), held[part], counts, threads)
    means /= len(background)
    return means


def leaf_shares(forest: LinkedForest, columns: Columns, matrix: Array) -> tuple[Array, Array]:
    """The share of the rows that reaches each leaf, over nodes, and their codes as `encode` gives them."""
    blocks = encode_blocks(columns, matrix, _LANES)
    counts = _counts(forest, blocks, len(matrix), np.ones((1, len(columns.feature)), bool), 1)
    return counts[:, 0] / len(matrix), np.hstack(list(blocks[:, :-1]))[:, : len(matrix)]


def _counts(forest: LinkedForest, codes: Array, n_rows: int, obeys: Array, threads: int) -> Array:
    """How many rows reach each leaf: (nodes, coalitions)."""

    def work(blocks: slice) -> Array:
        counts, walk = np.zeros((len(forest.nodes), len(obeys)), np.int64), _new_walk(forest, obeys)
        for block in range(blocks.start, blocks.stop):
            _walk(
                forest, codes[block], _first_rows(n_rows - block * _LANES), walk, counts, np.empty((0, 0, 0))
            )
        return counts

    tasks = row_slices(len(codes), min(_BLOCKS_PER_TASK, -(-len(codes) // threads)))
    return np.asarray(sum(in_threads(work, tasks, threads)))


def _totals(
    forest: LinkedForest, codes: Array, n_rows: int, obeys: Array, counts: Array, threads: int
) -> Array:
    """The sum of count x value over the leaves that each row reaches: (rows, coalitions, outputs)."""

    def work(block: int) -> Array:
        sums = aligned_zeros((len(obeys), len(forest.intercept), _LANES), np.float64)
        _walk(
            forest, codes[block], _first_rows(n_rows - block * _LANES), _new_walk(forest, obeys), counts, sums
        )
        return sums.transpose(2, 0, 1)

    return np.concatenate(list(in_threads(work, range(len(codes)), threads)))[:n_rows]


def _new_walk(forest: LinkedForest, obeys: Array) -> Walk:
    height = forest.depth + 2
    masks, left = aligned_zeros((height, len(obeys), _WORDS), np.uint64), aligned_zeros((_WORDS,), np.uint64)
    return Walk(
        np.where(obeys.T, np.uint64(0), ~np.uint64(0)).copy(), np.zeros(height, np.int64), masks, left
    )


def _first_rows(count: int) -> Array:
    return np.packbits(np.arange(_LANES) < count, bitorder="little").view(np.uint64)


@helper
def _test(forest: LinkedForest, node: int, codes: Array, left: Array) -> None:
    low, width = item(forest.nodes, 4 * node + LOW), item(forest.nodes, 4 * node + WIDTH)
    for word in range(_WORDS):
        first = item(forest.nodes, 4 * node + COLUMN) * _LANES + 64 * word
        if width != IN_SET:
            left[word] = pack(in_range(load(codes, first, 64), low, width))
            continue
        bits = np.uint64(0)
        for lane in range(64):
            passes = goes_left(item(codes, first + lane), low, width, forest.sets)
            bits |= np.uint64(passes) << np.uint64(lane)
        left[word] = bits


@helper
def _split(walk: Walk, top: int, column: int) -> tuple[bool, bool]:
    """Puts the right child's masks at `top`, and the left child's above. Do any rows go left, and right?"""
    count, left = walk.free.shape[1], load(walk.left, 0, _WORDS)
    any_left = any_right = filled(left, 0)
    for coalition in range(count):
        at, free = (top * count + coalition) * _WORDS, item(walk.free, column * count + coalition)
        rows = load(walk.masks, at, _WORDS)
        to_left = rows & (left | free)
        to_right = (rows ^ to_left) | (rows & free)
        store(walk.masks, at, to_right)
        store(walk.masks, at + count * _WORDS, to_left)
        any_left, any_right = any_left | to_left, any_right | to_right
    return pack(in_range(any_left, 0, 1)) != 255, pack(in_range(any_right, 0, 1)) != 255


@helper
def _count_leaf(walk: Walk, top: int, leaf: int, counts: Array) -> None:
    for coalition in range(counts.shape[1]):
        at, count = (top * counts.shape[1] + coalition) * _WORDS, 0
        for word in range(_WORDS):
            count += count_true(unpack(item(walk.masks, at + word), 64))
        counts[np.uint64(leaf), np.uint64(coalition)] += count


@helper
def _add_leaf(
    forest: LinkedForest, walk: Walk, top: int, leaf: int, output: int, counts: Array, sums: Array
) -> None:
    for coalition in range(len(sums)):
        for k in range(forest.value.shape[1]):
            amount = counts[leaf, coalition] * forest.value[leaf, k]
            for word in range(_WORDS if amount else 0):
                rows = item(walk.masks, (top * len(sums) + coalition) * _WORDS + word)
                if rows:
                    at = (coalition * sums.shape[1] + output + k) * _LANES + 64 * word
                    before = load(sums, at, 64)
                    store(sums, at, where(unpack(rows, 64), before + amount, before))


@kernel
def _walk(forest: LinkedForest, codes: Array, rows: Array, walk: Walk, counts: Array, sums: Array) -> None:
    """Takes a block of rows down every tree. Adds to `sums`, or to `counts` if there are no sums."""
    for tree in range(len(forest.roots)):
        for coalition in range(counts.shape[1]):
            store(walk.masks, coalition * _WORDS, load(rows, 0, _WORDS))
        top, walk.waiting[0] = 0, forest.roots[tree, 0]
        while top >= 0:
            node = item(walk.waiting, top)
            child = item(forest.nodes, 4 * node + CHILD) if node >= 0 else -1
            if child >= 0:
                _test(forest, node, codes, walk.left)
                some_left, some_right = _split(walk, top, item(forest.nodes, 4 * node + COLUMN))
                walk.waiting[top] = child + 1 if some_right else -1
                walk.waiting[top + 1] = child if some_left else -1
                top += 1
                continue
            if node >= 0 and len(sums):
                _add_leaf(forest, walk, top, node, forest.roots[tree, 1], counts, sums)
            elif node >= 0:
                _count_leaf(walk, top, node, counts)
            top -= 1
