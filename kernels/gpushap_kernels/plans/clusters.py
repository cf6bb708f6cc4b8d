"""Cuts trees into *clusters*: subtrees that are small enough for one table to hold every case.

All that a cluster needs to know of a row is its *index*. The low bits say which players above the cluster
the row fails, by taking the wrong way at one of their splits. The rest is a number in mixed radix that says
which way the row goes at the cluster's own splits. Splits that differ only in their thresholds form a
*chain*, whose digit counts those at which the row goes right. So k thresholds on one feature make k + 1
cases and not 2**k, and a test that a cluster repeats, as all of CatBoost's trees do, counts once.
"""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import item, put
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.game import Game, Sums, pair_slot
from gpushap_kernels.plans.paths import splits_by_depth
from gpushap_kernels.plans.routing import COLUMN, IN_SET, LOW, WIDTH

PIECE = 8  # the sums in one entry of a table: a cluster that adds to more has several tables
# A split adds AMOUNT to the index of a row that goes right, unless it repeats an earlier test. Whichever it
# is, the row went right if its index, modulo PERIOD, is at least LIMIT.
AMOUNT, PERIOD, LIMIT = range(3)
_SIZE, _SLOTS, _LEAVES = range(3)

# In cycles, as measured on Zen 4: looking a row up in one table, an entry, and a leaf's part in an entry.
LOOK_UP, ENTRY, LEAF_ENTRY = 3.3, 80.0, 6.0
_TRACE = 0.4  # finding a row's index in a cluster of pattern tables; LOOK_UP includes its own
_LARGEST_JOIN = 4096  # entries: beyond this a cluster has at most three tests, which take no more room joined
_LARGEST_PERMUTED_JOIN = 32  # one permute: larger look-ups lose more in the cache than joining saves


class Clusters(NamedTuple):
    """All but `permuted_bits` are arrays over the clusters of a cut."""

    root: Array  # ascending
    size: Array  # the entries in each of its tables
    n_slots: Array  # of `Sums`, that it adds to
    leaves: Array
    permuted_bits: int  # unless 0, the cut is for `plans.patterns`, and look-ups of this width are permutes

    @property
    def tables(self) -> Array:
        """For one value column."""
        return -(-self.n_slots // PIECE)

    @property
    def entry_cost(self) -> Array:
        """Of filling the tables from their leaves' parts."""
        return self.tables * self.size * (ENTRY + LEAF_ENTRY * self.leaves)

    def look_up_cost(self, itemsize: int) -> Array:
        """For one row."""
        if not self.permuted_bits:
            return self.tables * (LOOK_UP * itemsize / 4)
        bits = np.maximum(np.frexp(self.size - 1)[1], 4)
        widths = np.arange(bits.max(initial=0) + 1)
        permute = itemsize * 0.033 * np.maximum(2.0**widths * itemsize / 128, 1)  # each reads two registers
        each = np.where(widths <= self.permuted_bits, permute, 1.5 + widths / 8)
        return _TRACE + self.n_slots * each[bits]


class Cut(NamedTuple):
    clusters: Clusters
    first_table: Array  # of each cluster, for one value column
    slots: Array  # (tables, PIECE) int32, padded with -1
    digits: Array  # (nodes, 3) int32, for the splits within clusters
    number: Array  # (nodes,) int32: of the cluster whose root a node is, or -1


class Subtrees:
    """Every subtree whose index has at most `most_bits`, and the cuts that can be made of them."""

    def __init__(self, game: Game, sums: Sums, most_bits: int) -> None:
        paths, tests = game.paths, game.routing.tests
        self._paths, self._sums, self._most_bits = paths, sums, most_bits
        entered, events = np.empty(len(tests), np.int64), np.flatnonzero(paths.tour >= 0)
        entered[paths.tour[events]] = events
        chain = (tests[:, LOW].astype(np.int64) << 32 | tests[:, COLUMN]) * 2 + (tests[:, WIDTH] == IN_SET)
        self._splits = entered, chain, tests[:, WIDTH].copy()
        self._levels = splits_by_depth(paths)
        nodes = np.arange(len(tests))
        self._size, self._n_slots, self._leaves = self._measure(
            nodes, 0 * nodes, np.empty(sums.n_slots, np.int32), np.empty((0, 3), np.int32)
        )

    def cheapest_cut(self, batch: float, permuted_bits: int = 0, itemsize: int = 4) -> Clusters:
        """For that many rows. It leaves out the leaves whose paths have too many players."""
        nodes, left = np.flatnonzero(self._size), self._paths.left
        every = Clusters(nodes, self._size[nodes], self._n_slots[nodes], self._leaves[nodes], permuted_bits)
        cost = np.full(len(left), np.inf)
        cost[nodes] = every.look_up_cost(itemsize) + every.entry_cost / batch
        if permuted_bits:
            cost[(self._leaves > 2) & (self._size > _LARGEST_PERMUTED_JOIN)] = np.inf
        best = cost.copy()
        for level in reversed(self._levels):
            best[level] = np.minimum(cost[level], best[left[level]] + best[left[level] + 1])
        is_whole = (self._size > 0) & (cost == best)
        is_root = is_whole & (self._n_slots > 0)
        for level in self._levels:
            covered = left[level[is_whole[level]]]
            is_whole[covered] = is_whole[covered + 1] = True
            is_root[covered] = is_root[covered + 1] = False
        root = np.flatnonzero(is_root)
        return Clusters(root, self._size[root], self._n_slots[root], self._leaves[root], permuted_bits)

    def describe(self, cut: Clusters) -> Cut:
        padded = PIECE * cut.tables
        start, slots = np.cumsum(padded) - padded, np.full(padded.sum(), -1, np.int32)
        digits = np.zeros((len(self._size), 3), np.int32)
        self._measure(cut.root, start, slots, digits)
        if len(self._sums.partner) and not cut.permuted_bits:  # with the commonest together, runs are longer
            commonest = np.append(np.argsort(-np.bincount(slots[slots >= 0]), kind="stable"), -1)
            rank = np.where(slots < 0, len(commonest) - 1, np.argsort(commonest[:-1])[slots])
            keys = np.sort(start.repeat(padded) * len(commonest) + rank)
            slots = commonest[keys % len(commonest)].astype(np.int32)
        number = np.full(len(digits), -1, np.int32)
        number[cut.root] = np.arange(len(cut.root))
        return Cut(cut, start // PIECE, slots.reshape(-1, PIECE), digits, number)

    def _measure(self, roots: Array, slot_start: Array, slots: Array, digits: Array) -> Array:
        paths, sums, found = self._paths, self._sums, np.zeros((len(roots), 3), np.int64)
        bits = np.minimum(paths.distinct[roots], self._most_bits + 1).astype(np.int64)
        most = np.where(bits > self._most_bits, 0, np.clip(8 << bits, _LARGEST_JOIN, 1 << self._most_bits))
        tree = (
            paths.tour,
            paths.left,
            paths.parent,
            paths.player,
            paths.previous,
            paths.distinct,
            *self._splits,
        )
        scratch = *np.empty((2, len(paths.left)), np.int64), np.full(sums.n_slots, -1)
        pairs = sums if len(sums.partner) else None
        _measure(roots, most, tree, pairs, scratch, slot_start, slots, digits, found)
        return found.T


@kernel
def _measure(
    roots: Array,
    most: Array,
    tree: tuple[Array, ...],
    pairs: Sums | None,
    scratch: tuple[Array, ...],
    slot_start: Array,
    slots: Array,
    digits: Array,
    found: Array,
) -> None:
    """Finds each subtree's size, slots and leaves, unless its size exceeds `most`. `digits` may be empty."""
    compact()
    tour, left, parent, player, previous, distinct, entered, chain, threshold = tree
    # `members` gets a subtree's splits and then those above it, and `tests` its splits that repeat no other.
    members, tests, seen = scratch
    for c in range(len(roots)):
        root, limit = item(roots, c), item(most, c)
        size = stride = 1 << item(distinct, root) if limit else 1
        event, n_members = item(entered, root), 0
        n_tests: Any = np.int64(0)  # a literal would have Numba compile the helper twice
        while item(tour, event) != ~root and size <= limit:
            node, event = np.int64(item(tour, event)), event + 1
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

        for m in range(n_members if len(digits) else 0):
            node = item(members, m)
            first, radix, rank, same = _place_in_chain(node, tests, n_tests, chain, threshold)
            own = stride if first == node else item(digits, 3 * first + AMOUNT)
            stride *= radix if first == node else 1
            put(digits, 3 * node + AMOUNT, own * (same == node))
            put(digits, 3 * node + PERIOD, own * radix)
            put(digits, 3 * node + LIMIT, own * rank)

        # Where players are only counted, the number of those above is known, and so is who is new below.
        counts = pairs is None and not len(digits)
        node, n_slots = np.int64(-1 if counts else item(parent, root)), item(distinct, root) * counts
        while node >= 0:
            put(members, n_members, node)
            node, n_members = item(parent, node), n_members + 1
        for m in range(n_members):
            other = item(members, m)
            own = item(player, other)
            slot = -1 if counts and item(previous, item(left, other)) >= 0 else own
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
def _place_in_chain(node: Any, tests: Array, count: int, chain: Array, threshold: Array) -> tuple[int, ...]:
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
