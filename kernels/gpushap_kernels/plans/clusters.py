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
from gpushap_kernels.jit import kernel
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
    splits = np.stack([entered, chain, tests[:, WIDTH]], axis=1)
    digits = np.zeros((len(tests), 3), np.int32)

    def measure(roots: Array, slot_start: Array, slots: Array, records: bool) -> Array:
        found, scratch = np.zeros((len(roots), 3), np.int64), np.empty((2, len(tests)), np.int64)
        most = np.clip(8 << paths.distinct[roots].astype(np.int64), _LARGEST_JOIN, 1 << most_bits)
        seen = np.full(sums.n_slots, -1)
        _measure(roots, most, paths, splits, sums, *scratch, seen, records, slot_start, slots, digits, found)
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
    roots: Array,
    most: Array,
    paths: Paths,
    splits: Array,
    sums: Sums,
    members: Array,
    tests: Array,
    seen: Array,
    records: bool,
    slot_start: Array,
    slots: Array,
    digits: Array,
    found: Array,
) -> None:
    """Finds each subtree's size, slots and leaves, unless its size exceeds `most`.

    `splits` has each node's place in the tour, chain and threshold. `members` gets the subtree's splits and
    then those above it, and `tests` gets those of its splits that repeat no other.
    """
    for c in range(len(roots)):
        root = roots[c]
        size = stride = 1 << paths.distinct[root]
        event, n_members, n_tests = splits[root, 0], 0, 0
        while paths.tour[event] != ~root and size <= most[c]:
            node = paths.tour[event]
            event += 1
            if node >= 0 and paths.left[node] >= 0:
                radix, is_new = 1, True
                for t in range(n_tests):
                    if splits[tests[t], 1] == splits[node, 1]:
                        radix += 1
                        is_new &= splits[tests[t], 2] != splits[node, 2]
                members[n_members] = tests[n_tests] = node
                n_members += 1
                if is_new:
                    n_tests, size = n_tests + 1, size // radix * (radix + 1)
        if size > most[c]:
            continue
        found[c, _SIZE], found[c, _LEAVES] = size, n_members + 1

        for m in range(n_members * records):
            node, first, radix, rank, is_new = members[m], -1, 1, 1, False
            for t in range(n_tests):
                if splits[tests[t], 1] == splits[node, 1]:
                    first = tests[t] if first < 0 else first
                    radix += 1
                    rank += splits[tests[t], 2] < splits[node, 2]
                    is_new |= tests[t] == node
            own = stride if first == node else digits[first, AMOUNT]
            stride *= radix if first == node else 1
            digits[node, AMOUNT], digits[node, PERIOD] = own * is_new, own * radix
            digits[node, LIMIT] = own * rank

        node = paths.parent[root]
        while node >= 0:
            members[n_members], node = node, paths.parent[node]
            n_members += 1
        for m in range(n_members):
            node = other = members[m]
            while other >= 0:
                player = paths.player[node]
                slot = player if other == node else pair_slot(sums, player, paths.player[other])
                if slot >= 0 and seen[slot] != c:
                    seen[slot], slots[slot_start[c] + found[c, _SLOTS]] = c, slot
                    found[c, _SLOTS] += 1
                other = paths.parent[other] if len(sums.partner) else -1
