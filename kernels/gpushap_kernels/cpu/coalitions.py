"""The worth of many coalitions under a forest, with no mixed sample ever built.

A row and a background row part ways at few splits. So one walk of a tree serves all coalitions:
it carries a bit mask of the coalitions that come this way, and forks only where the two rows disagree.
Without a link, the walk also carries a bit set of up to 64 background rows, which then share what they can.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import aligned_zeros, filled, in_range, item, load, pack, store, unpack, where
from gpushap_kernels.cpu.routing import encode, encode_blocks, goes_left
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.coalitions import CHILD, EXP, IDENTITY, LOGISTIC, LinkedForest, byte_weights
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH, Columns

_TILE = 2560  # coalitions, whose sums then fit the first-level cache
_WALKS_PER_TASK = 2**16
_NONE, _ONE = np.uint64(0), np.uint64(1)


class BackgroundRows(NamedTuple):
    """The background, in groups of 64."""

    codes: Array  # (groups, columns + 1, 64) int32
    weights: Array  # (background rows,) float64
    byte_weights: Array


class Scratch(NamedTuple):
    masks: Array  # (1 + 2 * (depth + 1), words) uint64: all coalitions, then two masks for each fork
    forks: Array  # (2 * depth + 2, 3) int64: the branches that wait, as node, mask and forks above
    fork_background_rows: Array  # uint64, beside `forks`
    sums: Array  # (outputs, 64 * used words) float64


def worth(
    forest: LinkedForest,
    columns: Columns,
    rows: Array,
    coalitions: Array,
    player_of_feature: Array,
    background: Array,
    weights: Array,
    threads: int,
) -> Array:
    """Mean predictions (rows, coalitions, outputs), for `coalitions` (1 or rows, coalitions, players)."""
    count = coalitions.shape[1]
    out = np.zeros((len(rows), count, len(forest.intercept)))
    if not out.size:
        return out
    codes = np.ascontiguousarray(encode(columns, rows).T)
    background_rows = BackgroundRows(
        encode_blocks(columns, background, 64), np.array(weights), byte_weights(weights)
    )
    player = np.array(player_of_feature[columns.feature], np.int64)
    tiles = row_slices(count, -(-count // -(-count // _TILE)))
    most_rows = _WALKS_PER_TASK // (len(background) * len(forest.roots) + 1) + 1
    blocks = row_slices(len(rows), min(most_rows, -(-len(rows) // threads)))
    shared = [_as_bits(coalitions[:, tile]) for tile in tiles] if len(coalitions) == 1 else None

    def work(task: tuple[slice, int]) -> None:
        block, tile = task[0], tiles[task[1]]
        members = _as_bits(coalitions[block, tile]) if shared is None else shared[task[1]]
        scratch = _scratch(forest, tile.stop - tile.start)
        total = np.zeros((block.stop - block.start, *scratch.sums.shape))
        _worth(forest, codes[block], background_rows, player, members, scratch, total)
        out[block, tile] = total[:, :, : tile.stop - tile.start].transpose(0, 2, 1)

    list(in_threads(work, [(block, tile) for block in blocks for tile in range(len(tiles))], threads))
    return out


def _as_bits(coalitions: Array) -> Array:
    """For each player, the mask of the coalitions that hold it: (rows, players, words), in whole vectors."""
    packed = np.packbits(coalitions.transpose(0, 2, 1), axis=2, bitorder="little")
    bits = aligned_zeros((*packed.shape[:2], -(-packed.shape[2] // 64) * 64), np.uint8)
    bits[:, :, : packed.shape[2]] = packed
    return bits.view(np.uint64)


def _scratch(forest: LinkedForest, count: int) -> Scratch:
    everything = _as_bits(np.ones((1, count, 1), bool))[0, 0]
    masks = aligned_zeros((2 * forest.depth + 3, len(everything)), np.uint64)
    masks[0] = everything
    waiting = 2 * forest.depth + 2
    sums = aligned_zeros((len(forest.intercept), -(-count // 64) * 64), np.float64)
    return Scratch(masks, np.zeros((waiting, 3), np.int64), np.zeros(waiting, np.uint64), sums)


@helper
def going_left(
    codes: Array, at: int, low: int, width: int, sets: Array, background_rows: np.uint64
) -> np.uint64:
    if width != IN_SET:
        return pack(in_range(load(codes, at, 64), low, width))
    left = _NONE
    while background_rows:
        background_row = np.uint64(trailing_zeros(background_rows))
        left |= (
            np.uint64(goes_left(item(codes, at + np.int64(background_row)), low, width, sets))
            << background_row
        )
        background_rows &= background_rows - _ONE
    return left


@helper
def _divide(masks: Array, source: int, target: int, members: Array, player: int) -> tuple[bool, bool]:
    """Writes the coalitions with the player to mask `target`, and the rest to the next. Has each any?"""
    words = masks.shape[1]
    any_with = any_without = filled(load(masks, 0, 8), 0)
    for word in range(0, words, 8):
        reaching = load(masks, source * words + word, 8)
        holding = reaching & load(members, player * words + word, 8)
        store(masks, target * words + word, holding)
        store(masks, (target + 1) * words + word, reaching ^ holding)
        any_with, any_without = any_with | holding, any_without | (reaching ^ holding)
    return pack(in_range(any_with, 0, 1)) != 255, pack(in_range(any_without, 0, 1)) != 255


@helper
def _add_where(sums: Array, output: int, masks: Array, mask: int, amount: float) -> None:
    first, at = mask * masks.shape[1], output * sums.shape[1]
    for word in range(sums.shape[1] >> 6):
        bits = item(masks, first + word)
        if bits:
            before = load(sums, at + 64 * word, 64)
            store(sums, at + 64 * word, where(unpack(bits, 64), before + amount, before))


@helper
def weight_of(table: Array, group: int, background_rows: np.uint64) -> float:
    weight = 0.0
    for byte in range(8):
        named = np.int64(background_rows >> np.uint64(8 * byte)) & 255
        weight += item(table, (8 * group + byte) * 256 + named)
    return weight


@helper
def _wait(scratch: Scratch, place: int, node: int, mask: int, level: int, background_rows: np.uint64) -> int:
    """Puts a branch on the stack, unless no background row takes it, and returns the stack's new height."""
    at = np.uint64(place)
    scratch.forks[at, 0], scratch.forks[at, 1], scratch.forks[at, 2] = node, mask, level
    scratch.fork_background_rows[at] = background_rows
    return place + (background_rows != _NONE)


@helper
def _walk(
    forest: LinkedForest,
    row: Array,
    background: BackgroundRows,
    group: int,
    chosen: np.uint64,
    player: Array,
    members: Array,
    scratch: Scratch,
) -> None:
    """Adds the leaves that the chosen background rows of a group lead to: weighted, if there is no link."""
    nodes, masks, codes, sets = forest.nodes, scratch.masks, background.codes, forest.sets
    for tree in range(len(forest.roots)):
        height = _wait(scratch, 0, forest.roots[tree, 0], 0, 0, chosen)
        while height:
            height -= 1
            top = np.uint64(height)
            node, mask, level = scratch.forks[top, 0], scratch.forks[top, 1], scratch.forks[top, 2]
            background_rows = scratch.fork_background_rows[top]
            while item(nodes, 4 * node + CHILD) >= 0:
                child, column = item(nodes, 4 * node + CHILD), item(nodes, 4 * node + COLUMN)
                low, width = item(nodes, 4 * node + LOW), item(nodes, 4 * node + WIDTH)
                own_left = goes_left(item(row, column), low, width, sets)
                left = going_left(
                    codes, (group * codes.shape[1] + column) * 64, low, width, sets, background_rows
                )
                parting = background_rows & (~left if own_left else left)
                node, other = child + 1 - own_left, child + own_left
                if not parting:
                    continue
                holding = 2 * level + 1
                some_hold, some_lack = _divide(masks, mask, holding, members, item(player, column))
                if some_lack:
                    height = _wait(scratch, height, node, mask, level + 1, background_rows ^ parting)
                    height = _wait(scratch, height, node, holding, level + 1, parting if some_hold else _NONE)
                    node, mask, level, background_rows = other, holding + 1, level + 1, parting
            weight = (
                weight_of(background.byte_weights, group, background_rows) if forest.link == IDENTITY else 1.0
            )
            for k in range(forest.value.shape[1]):
                amount = weight * item(forest.value, node * forest.value.shape[1] + k)
                _add_where(scratch.sums, forest.roots[tree, 1] + k, masks, mask, amount)


@helper
def _add_linked(forest: LinkedForest, sums: Array, weight: float, total: Array) -> None:
    """Adds the weighted predictions that the trees' sums give to `total`, and clears the sums."""
    for c in range(sums.shape[1]):
        largest, denominator = -np.inf, 0.0
        for k in range(len(sums)):
            sums[k, c] = forest.scale * (sums[k, c] + forest.intercept[k])
            largest = max(largest, sums[k, c])
        for k in range(len(sums)):
            if forest.link == LOGISTIC:
                sums[k, c] = 1 / (1 + np.exp(-sums[k, c]))
            elif forest.link != IDENTITY:
                sums[k, c] = np.exp(sums[k, c] - (0 if forest.link == EXP else largest))
            denominator += sums[k, c]
        share = weight if forest.link in (IDENTITY, LOGISTIC, EXP) else weight / denominator
        for k in range(len(sums)):
            total[k, c] += share * sums[k, c]
            sums[k, c] = 0


@kernel
def _worth(
    forest: LinkedForest,
    rows: Array,
    background: BackgroundRows,
    player: Array,
    members: Array,
    scratch: Scratch,
    total: Array,
) -> None:
    n_background, together = len(background.weights), 64 if forest.link == IDENTITY else 1
    for row in range(len(rows)):
        own = members[row % len(members)]
        for first in range(0, n_background, together):
            chosen = ~_NONE >> np.uint64(64 - min(together, n_background - first)) << np.uint64(first & 63)
            _walk(forest, rows[row], background, first >> 6, chosen, player, own, scratch)
            if together == 1:
                _add_linked(forest, scratch.sums, background.weights[first], total[row])
        if together > 1:
            _add_linked(forest, scratch.sums, 1.0, total[row])
