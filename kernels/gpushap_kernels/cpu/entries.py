"""Works out the entries of a `TablePlan`.

An entry is the sum of the parts of its cluster's leaves. A leaf's part depends only on the row's *pattern*,
which has a bit for each player on the path, set if the row fails that player (after Woodelf, by Nadel and
Wettenstein). Without a background, the part is the integral in `plans.walk`. With one, it is the formula in
`plans.contrast`, summed over the background's distinct patterns: a row of pattern a and a background row of
pattern b reach the leaf only if a & b is 0, with the players in b present and those in a absent.

A *case* is an index whose entry is wanted: each of the table's, or that of each row. An entry's arithmetic
does not depend on the other cases, so neither do its bits.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import converted, filled, in_range, item, load, ones, put, store, where
from gpushap_kernels.cpu.tracing import LANES, as_blocks, trace
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.clusters import LIMIT, PERIOD, PIECE, Clusters
from gpushap_kernels.plans.game import Game
from gpushap_kernels.plans.paths import Paths
from gpushap_kernels.plans.tables import FIRST_TABLE, NODE, TablePlan

MOST_POINTS = 8  # of a quadrature rule: one vector
_ABSENT = 1 << 32  # the bit of a player who is not on the path
# Places in the scratch arrays, whose other items are for the players.
_SECOND, _PLAYER_OF_BIT, _BIT_OF_PLAYER = PIECE, 2 * PIECE, 2 * PIECE + 32
_PRODUCTS, _RATIOS = 2 * PIECE, 3 * PIECE
_Z_OF_PLAYER = _RATIOS + 2 * PIECE * MOST_POINTS


class Source(NamedTuple):
    leaves: Array  # as in Game
    columns: int
    # (sums + 1, 2): each sum's two. After the real players comes one who is a value's second, and then one
    # who is on no path, for the spare sum.
    players: Array
    background: Array  # its codes, in blocks
    weights: Array  # (background rows,)
    coefficients: Array  # `beta_integrals` with a background, and `padded_rules` without


class _Plan(NamedTuple):
    """What the kernel needs of a `TablePlan`."""

    steps: Array
    clusters: Array
    targets: Array
    start: Array
    entries: Array
    by_sum: bool


def fill_entries(
    plan: TablePlan, clusters: slice, events: Array, game: Game, cut: Clusters, source: Source, codes: Array
) -> None:
    """For the clusters of some parts, whose `events` are spans of the tour. No `codes` means every case."""
    roots, n_rows, n_others = plan.clusters[clusters, NODE], codes.shape[1], len(source.weights)
    size, n_players = int(cut.size[roots].max()), source.players[-1, 1]
    blocks = np.concatenate([as_blocks(codes, source.background.dtype), source.background])
    cases, others = n_rows or size, min(n_others, size) + 1
    levels = min(cut.leaves[roots].max(), game.deepest + 1) + 2
    integers, reals = (
        np.zeros(_BIT_OF_PLAYER + n_players + 2, np.int64),
        np.ones(_Z_OF_PLAYER + n_players + 2),
    )
    integers[_BIT_OF_PLAYER:], integers[-2] = _ABSENT, 0
    is_even = n_others > 0 and source.weights.min() == source.weights.max()
    _fill(
        events,
        clusters.start,
        _Plan(plan.steps, plan.clusters, plan.targets, plan.start, plan.entries, cut.permuted_bits > 0),
        game.paths,
        cut.size,
        cut.digits,
        game.routing.sets,
        source._replace(background=blocks),
        n_rows,
        np.zeros((len(blocks), plan.slots * LANES), blocks.dtype),
        np.empty(len(blocks) * LANES, np.int32),
        np.zeros(n_others // 4 * is_even, np.int32),
        np.empty((levels, cases + others), np.int32),
        np.zeros(size + 2 * others),
        others,
        integers,
        reals,
        np.empty(cases * PIECE),
        np.zeros(cases * PIECE * source.columns * cut.tables[roots].max()),
    )


@helper
def _tally(
    keys: Array, weights: Array, count: int, shunned: int, shares: Array, distinct: Array, totals: Array
) -> int:
    """Lists the distinct keys that have no `shunned` bit, with their weights. `shares` is left at 0."""
    found = 0
    for i in range(count):
        key = item(keys, i)
        if key & shunned == 0:
            put(distinct, found, key)
            found += item(shares, key) == 0
            put(shares, key, item(shares, key) + item(weights, i))
    for i in range(found):
        put(totals, i, item(shares, item(distinct, i)))
        put(shares, item(distinct, i), 0)
    return found


@helper
def _count(
    keys: Array, weight: float, count: int, size: int, counts: Array, distinct: Array, totals: Array
) -> int:
    """A quicker `_tally`, for many keys below `size` that weigh the same."""
    for i in range(count):
        put(counts, item(keys, i), item(counts, item(keys, i)) + 1)
    found = 0
    for key in range(size):
        put(distinct, found, key)
        put(totals, found, item(counts, key) * weight)
        found += item(counts, key) > 0
        put(counts, key, 0)
    return found


@helper
def _integrate(
    patterns: Array,
    count: int,
    every: bool,
    bits: int,
    rules: Array,
    integers: Array,
    reals: Array,
    out: Array,
) -> None:
    """A leaf's path-dependent parts, for `count` of `patterns`, or for `every` pattern below `count`."""
    points = (bits + 1) >> 1
    rule = points * 4 * MOST_POINTS
    first, second, z, other_z = (
        load(integers, 0, 8),
        load(integers, _SECOND, 8),
        load(reals, 0, 8),
        load(reals, _SECOND, 8),
    )
    one = filled(z, 1)
    for q in range(points):
        t, rest = item(rules, rule + q), item(rules, rule + MOST_POINTS + q)
        store(reals, _RATIOS + 2 * PIECE * q, (one - z) / (z * rest + t))
        halved = (one - other_z) / (other_z * rest + t) * 0.5
        store(reals, _RATIOS + 2 * PIECE * q + PIECE, where(in_range(second, 0, 1), one, halved))
    for i in range(count):
        pattern = i if every else item(patterns, i)
        product = load(rules, rule + 2 * MOST_POINTS, 8)
        for bit in range(bits):
            share = item(reals, _Z_OF_PLAYER + item(integers, _PLAYER_OF_BIT + bit))
            passing = load(rules, rule * (~pattern >> bit & 1), 8)  # the rule of no points is all 0
            product = product * (load(rules, rule + MOST_POINTS, 8) * share + passing)
        store(reals, _PRODUCTS, product)
        passes, other_passes = in_range(first & pattern, 0, 1), in_range(second & pattern, 0, 1)
        total = filled(z, 0)
        for q in range(points):
            failing, at = item(rules, rule + 3 * MOST_POINTS + q), _RATIOS + 2 * PIECE * q
            ratio = where(passes, load(reals, at, 8), failing)
            ratio = ratio * where(other_passes, load(reals, at + PIECE, 8), failing * 0.5)
            total = total + ratio * item(reals, _PRODUCTS + q)
        store(out, i * PIECE, total)


@helper
def _contrast(
    patterns: Array,
    count: int,
    every: bool,
    others: Array,
    weights: Array,
    n_others: int,
    integrals: Array,
    integers: Array,
    out: Array,
) -> None:
    """The same against a background whose distinct patterns are `others`."""
    is_value, line = in_range(load(integers, _SECOND, 8), 0, 1), integrals.shape[1]
    members, zero = load(integers, 0, 8) | load(integers, _SECOND, 8), filled(load(integrals, 0, 8), 0)
    for i in range(count):
        store(out, i * PIECE, zero)
    for other in range(n_others):
        b = item(others, other)
        free, lacking = (count - 1) & ~b, members & ~b
        all_present = in_range(lacking, 0, 1)
        i = free if every else count - 1
        while i >= 0:
            a = i if every else item(patterns, i)
            if a & b == 0:
                at = (ones(b) + 2) * line + ones(a) + 2
                present = where(
                    is_value, filled(zero, item(integrals, at - line)), item(integrals, at - 2 * line) / 2
                )
                absent = where(is_value, filled(zero, -item(integrals, at - 1)), item(integrals, at - 2) / 2)
                part = where(in_range(members & b, 0, 1), absent, item(integrals, at - line - 1) / -2)
                part = where(all_present, present, where(in_range(lacking & ~a, 0, 1), part, zero))
                store(out, i * PIECE, load(out, i * PIECE, 8) + part * item(weights, other))
            i = (i - 1) & free if every and i else i - 1


@kernel
def _fill(
    events: Array,
    cluster: int,
    plan: _Plan,
    paths: Paths,
    sizes: Array,
    digits: Array,
    sets: Array,
    source: Source,
    n_rows: int,
    stacks: Array,
    traced: Array,
    counts: Array,
    lines: Array,
    shares: Array,
    most_others: int,
    integers: Array,
    reals: Array,
    parts: Array,
    totals: Array,
) -> None:
    """Tours the trees. Within a cluster, the first of `lines` has the cases and then the background's
    distinct indices, the next has a leaf's distinct background patterns, and the others are a stack of patterns.
    """
    n_background, line = len(source.weights), lines.shape[1]
    by_index, by_pattern, shares = shares, shares[most_others:], shares[2 * most_others :]
    root = -1
    n_cases = n_listed = first_table = tables = 0
    for part in range(len(events)):
        for event in range(item(events, 2 * part), item(events, 2 * part + 1)):
            node = item(paths.tour, event)
            if node < 0:
                node = ~node
                if item(paths.parent, node) >= 0:
                    player, before = item(paths.player, item(paths.parent, node)), item(paths.previous, node)
                    put(reals, _Z_OF_PLAYER + player, 1.0 if before < 0 else item(paths.z, before))
                    if before < 0:
                        put(integers, _BIT_OF_PLAYER + player, _ABSENT)
                if node == root:
                    first = item(plan.start, first_table) * PIECE
                    for table in range(0, tables * n_cases * PIECE, n_cases * PIECE):
                        for i in range(n_cases):
                            at = table + i * PIECE
                            if plan.by_sum:
                                for k in range(PIECE):
                                    put(plan.entries, first + table + k * n_cases + i, item(totals, at + k))
                            else:
                                store(
                                    plan.entries,
                                    first + at,
                                    converted(load(totals, at, 8), plan.entries.dtype),
                                )
                            store(totals, at, filled(load(totals, at, 8), 0))
                    root, cluster = -1, cluster + 1
                continue

            split, bit = item(paths.parent, node), item(paths.bit, node)
            if split >= 0:
                player = item(paths.player, split)
                put(reals, _Z_OF_PLAYER + player, item(paths.z, node))
                put(integers, _BIT_OF_PLAYER + player, 1 << bit)
                put(integers, _PLAYER_OF_BIT + bit, player)
            if root >= 0:
                own = (item(paths.depth, node) - item(paths.depth, root) + 2) * line
                period, limit = item(digits, 3 * split + PERIOD), item(digits, 3 * split + LIMIT)
                inverse, is_right = 1 / period, node != item(paths.left, split)
                for i in range(n_listed):
                    index = item(lines, i)
                    fails = (np.int32(index - np.int32((index + 0.5) * inverse) * period) < limit) == is_right
                    put(lines, own + i, item(lines, own - line + i) | fails << bit)
            elif item(sizes, node):
                root, own, above = node, 2 * line, (1 << item(paths.distinct, node)) - 1
                first_table = item(plan.clusters, cluster * plan.clusters.shape[1] + FIRST_TABLE)
                tables = (
                    item(plan.clusters, (cluster + 1) * plan.clusters.shape[1] + FIRST_TABLE) - first_table
                )
                for block in range(len(stacks)):
                    indices = trace(
                        plan.steps, plan.clusters, cluster, sets, source.background[block], stacks[block]
                    )
                    store(traced, block * LANES, converted(indices, np.int32))
                n_cases, common = n_rows if n_rows else item(sizes, node), above
                for i in range(n_cases):
                    put(lines, i, item(traced, i) if n_rows else i)
                    common &= item(lines, i)
                keys = traced[(n_rows + LANES - 1) // LANES * LANES :]
                distinct, size = lines[0, n_cases:], item(sizes, node)
                if size <= len(counts):
                    found = _count(
                        keys, item(source.weights, 0), n_background, size, counts, distinct, by_index
                    )
                else:
                    found = _tally(keys, source.weights, n_background, common, shares, distinct, by_index)
                n_listed = n_cases + found if found or not n_background else 0
                for i in range(n_listed):
                    put(lines, own + i, item(lines, i) & above)
            else:
                continue
            if item(paths.left, node) >= 0 or not n_listed:
                continue

            bits, patterns, common = item(paths.distinct, node), lines[own // line], -1
            for i in range(n_cases):
                common &= item(patterns, i)
            found = _tally(
                patterns[n_cases:], by_index, n_listed - n_cases, common, shares, lines[1], by_pattern
            )
            every = 1 << bits <= n_cases
            count = 1 << bits if every else n_cases
            for table in range(0, tables if found or not n_background else 0, source.columns):
                for lane in range(2 * PIECE):
                    target = item(plan.targets, (first_table + table) * PIECE + lane % PIECE)
                    player = item(source.players, 2 * target + lane // PIECE)
                    put(integers, lane, item(integers, _BIT_OF_PLAYER + player))
                    put(reals, lane, item(reals, _Z_OF_PLAYER + player))
                if n_background:
                    _contrast(
                        patterns,
                        count,
                        every,
                        lines[1],
                        by_pattern,
                        found,
                        source.coefficients,
                        integers,
                        parts,
                    )
                else:
                    _integrate(patterns, count, every, bits, source.coefficients, integers, reals, parts)
                for column in range(source.columns):
                    value = item(source.leaves, node * source.leaves.shape[1] + column)
                    for i in range(n_cases):
                        at = ((table + column) * n_cases + i) * PIECE
                        found_part = load(parts, (item(patterns, i) if every else i) * PIECE, 8)
                        store(totals, at, load(totals, at, 8) + found_part * value)
