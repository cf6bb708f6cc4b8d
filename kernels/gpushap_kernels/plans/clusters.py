"""Cuts trees into *clusters*: subtrees that are small enough for one table to hold every case.

All that a cluster needs to know of a row is its *index*. The low bits say which players above the cluster
the row fails, by taking the wrong way at one of their splits. The rest is a number in mixed radix that says
which way the row goes at the cluster's own splits. Splits that differ only in their thresholds form a
*chain*, whose digit counts those at which the row goes right. So k thresholds on one feature make k + 1
cases and not 2**k, and a test that a cluster repeats, as all of CatBoost's trees do, counts once.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import item, put
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.game import Game, Sums, pair_slot
from gpushap_kernels.plans.paths import Paths
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH

PIECE = 8  # the sums in one entry of a table: a cluster that adds to more has several tables
# A split adds AMOUNT to the index of a row that goes right, unless it repeats an earlier test. Whichever it
# is, the row went right if its index, modulo PERIOD, is at least LIMIT.
AMOUNT, PERIOD, LIMIT = range(3)
_SIZE, _SLOTS, _LEAVES = range(3)

# In processor cycles, as measured. benchmarks/test_kernel.py shows the effect of a larger or a smaller cut.
LOOK_UP, ENTRY, LEAF_ENTRY = 3.3, 80.0, 6.0
_LARGEST_JOIN = 4096  # entries: beyond this a cluster has at most three tests, which take no more room joined


class Clusters(NamedTuple):
    """Arrays over nodes. All but `digits` are 0 except at the roots of clusters."""

    size: Array  # the entries in each of its tables
    tables: Array  # for one value column
    n_slots: Array
    leaves: Array
    slot_start: Array  # into `slots`
    slots: Array  # not over nodes: PIECE for each table, which are slots of `Sums`, or -1
    digits: Array  # (nodes, 3) int32, for the splits within clusters
    permuted_bits: int  # unless 0, the cut is for `plans.patterns`, and look-ups of this width are permutes


def cut_clusters(game: Game, sums: Sums, most_bits: int, batch: float, permuted_bits: int = 0) -> Clusters:
    """The cut that is cheapest for `batch` rows. Paths of over `most_bits` players are left out of it."""
    paths, tests = game.paths, game.routing.tests
    entered = np.empty(len(tests), np.int64)
    events = np.flatnonzero(paths.tour >= 0)
    entered[paths.tour[events]] = events
    chain = (tests[:, LOW].astype(np.int64) << 32 | tests[:, COLUMN]) * 2 + (tests[:, WIDTH] == IN_SET)
    tree = (
        paths.tour,
        paths.left,
        paths.parent,
        paths.player,
        paths.distinct,
        entered,
        chain,
        tests[:, WIDTH].copy(),
    )
    digits = np.zeros((len(tests), 3), np.int32)

    def measure(roots: Array, slot_start: Array, slots: Array, records: bool) -> Array:
        found, scratch = np.zeros((len(roots), 3), np.int64), np.empty((2, len(tests)), np.int64)
        most = np.clip(8 << paths.distinct[roots].astype(np.int64), _LARGEST_JOIN, 1 << most_bits)
        seen = np.full(sums.n_slots, -1)
        _measure(
            roots,
            most,
            *tree,
            sums if len(sums.partner) else None,
            *scratch,
            seen,
            records,
            slot_start,
            slots,
            digits,
            found,
        )
        return found.T

    is_leaf = paths.left < 0
    is_small = is_leaf | (is_leaf[paths.left] & is_leaf[paths.left + 1])
    nodes = np.flatnonzero((paths.distinct <= most_bits) & (is_small | (not permuted_bits)))
    size, n_slots, leaves = measure(nodes, np.zeros_like(nodes), np.empty(sums.n_slots, np.int32), False)
    tables, cost = -(-n_slots // PIECE), np.full(len(tests), np.inf)
    cost[nodes] = np.where(
        size > 0, tables * (LOOK_UP + size * (ENTRY + LEAF_ENTRY * leaves) / batch), np.inf
    )
    is_root = _cheapest(paths, cost)
    chosen = is_root[nodes] & (tables > 0)

    over_nodes = np.zeros((5, len(tests)), np.int64)
    roots, padded = nodes[chosen], PIECE * tables[chosen]
    start, slots = np.cumsum(padded) - padded, np.full(padded.sum(), -1, np.int32)
    over_nodes[:, roots] = size[chosen], tables[chosen], n_slots[chosen], leaves[chosen], start
    measure(roots, start, slots, True)
    if (
        tables[chosen] > 1
    ).any() and not permuted_bits:  # with the commonest slots together, more tables fit into one run
        commonest = np.append(np.argsort(-np.bincount(slots[slots >= 0]), kind="stable"), -1)
        rank = np.argsort(commonest[:-1])[slots]
        keys = np.repeat(start, padded) * len(commonest) + np.where(slots < 0, len(commonest) - 1, rank)
        slots = commonest[np.sort(keys) % len(commonest)].astype(np.int32)
    return Clusters(*over_nodes, slots, digits, permuted_bits)  # type: ignore[call-arg]


def _cheapest(paths: Paths, cost: Array) -> Array:
    """Which nodes head the cheapest set of subtrees that holds every leaf, given each subtree's cost."""
    splits = np.flatnonzero(paths.left >= 0)
    splits = splits[np.argsort(paths.depth[splits], kind="stable")]
    levels, best = np.split(splits, np.flatnonzero(np.diff(paths.depth[splits])) + 1), cost.copy()
    for level in reversed(levels):
        best[level] = np.minimum(cost[level], best[paths.left[level]] + best[paths.left[level] + 1])
    is_whole, is_inside = np.isfinite(cost) & (cost == best), np.zeros(len(cost), bool)
    for level in levels:
        is_inside[paths.left[level]] = is_inside[paths.left[level] + 1] = is_inside[level] | is_whole[level]
    return is_whole & ~is_inside


@kernel
def _measure(
    roots: Array, most: Array, tour: Array, left: Array, parent: Array, player: Array, distinct: Array,
    entered: Array, chain: Array, threshold: Array, pairs: Sums | None, members: Array, tests: Array, seen: Array,
    records: bool, slot_start: Array, slots: Array, digits: Array, found: Array,
) -> None:  # fmt: skip
    """Finds each subtree's size, slots and leaves, unless its size exceeds `most`.

    `members` gets the subtree's splits and then those above it, and `tests` its splits that repeat no other.
    """
    compact()
    for c in range(len(roots)):
        root, limit = item(roots, c), item(most, c)
        size = stride = 1 << item(distinct, root)
        event, n_members, n_tests, n_slots = item(entered, root), 0, 0, 0
        while item(tour, event) != ~root and size <= limit:
            node, event = item(tour, event), event + 1
            if node >= 0 and item(left, node) >= 0:
                _, radix, _, same = _place_in_chain(node, tests, n_tests, chain, threshold)
                put(members, n_members, node)
                put(tests, n_tests, node)
                n_members += 1
                if same < 0:
                    n_tests, size = n_tests + 1, size // radix * (radix + 1)
        if size > limit:
            continue
        put(found, 3 * c + _SIZE, size)
        put(found, 3 * c + _LEAVES, n_members + 1)

        for m in range(n_members * records):
            node = item(members, m)
            first, radix, rank, same = _place_in_chain(node, tests, n_tests, chain, threshold)
            own = stride if first == node else item(digits, 3 * first + AMOUNT)
            stride *= radix if first == node else 1
            put(digits, 3 * node + AMOUNT, own * (same == node))
            put(digits, 3 * node + PERIOD, own * radix)
            put(digits, 3 * node + LIMIT, own * rank)

        node = item(parent, root)
        while node >= 0:
            put(members, n_members, node)
            node, n_members = item(parent, node), n_members + 1
        for m in range(n_members):
            other = item(members, m)
            own = slot = item(player, other)
            while other >= 0:
                if slot >= 0 and item(seen, slot) != c:
                    put(seen, slot, c)
                    put(slots, item(slot_start, c) + n_slots, slot)
                    n_slots += 1
                if pairs is None:
                    break
                other = item(parent, other)
                slot = pair_slot(pairs, own, item(player, other)) if other >= 0 else -1
        put(found, 3 * c + _SLOTS, n_slots)


@helper
def _place_in_chain(node: int, tests: Array, count: int, chain: Array, threshold: Array) -> tuple[int, ...]:
    """Among `tests`: the first of its chain, the chain's cases, the node's rank from 1, and its own test."""
    compact()
    first, radix, rank, same = -1, 1, 1, -1
    for t in range(count):
        other = item(tests, t)
        if item(chain, other) == item(chain, node):
            first, radix = other if first < 0 else first, radix + 1
            rank += item(threshold, other) < item(threshold, node)
            same = other if item(threshold, other) == item(threshold, node) else same
    return first, radix, rank, same
