"""Works out the entries of a `TablePlan`. Each is the sum of the parts of its cluster's leaves.

A *case* is an index whose entry is wanted: each of the table's, or that of each row. An entry's arithmetic
does not depend on the other cases, so neither do its bits.
"""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import converted, filled, in_range, item, load, ones, pack, put, store
from gpushap_kernels.cpu.leaves import OFF_PATH, Z_OF_BIT, Z_SIZE, integrate, weigh_background
from gpushap_kernels.cpu.tracing import LANES, trace, trace_row
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.clusters import LIMIT, PERIOD, PIECE
from gpushap_kernels.plans.game import Game
from gpushap_kernels.plans.paths import Paths
from gpushap_kernels.plans.patterns import Rounds
from gpushap_kernels.plans.tables import ALIGNMENT, FIRST_TABLE, LEAVES, NODE, SIZE, TablePlan

_COUNTERS = 8  # for each index, so that rows in a run of one index do not wait for one another
_SCANNED = 32  # keys at a time
_PLAYERS = 2 * PIECE  # where each player's bit is in `bits`; its z is at Z_SIZE


class Source(NamedTuple):
    # (sums + 1, 2): each sum's two players. After the real players comes one who is a value's second, and
    # then one who is on no path, for the spare sum.
    players: Array
    background: Array  # its codes, in blocks
    weights: Array  # (background rows,)
    coefficients: Array  # `beta_integrals` with a background, and `padded_rules` without


class _Tally(NamedTuple):
    """A background, and scratch for counting it."""

    blocks: Array
    weights: Array
    stacks: Array
    indices: Array  # of each row
    counts: Array  # over indices; empty unless the rows weigh the same
    shares: Array  # over indices or patterns
    by_index: Array  # the weights of the distinct indices
    patterns: Array  # a leaf's distinct ones
    by_pattern: Array


class _Work(NamedTuple):
    stacks: Array  # of each row
    # The first line lists a cluster's cases, and then the background's indices. The others are a stack of
    # the patterns that those give.
    lines: Array
    bits: Array  # this and the next: as in `cpu.leaves`, and then for each player
    z: Array
    parts: Array  # of one leaf
    totals: Array  # of one cluster


def fill_entries(
    plan: TablePlan, clusters: slice, events: Array, game: Game, source: Source, codes: Array
) -> None:
    """For the clusters of some parts, whose `events` are spans of the tour.

    `codes` has the shape (rows, columns), and no rows stand for every index.
    """
    own, weights = plan.clusters[clusters], source.weights
    size, n_players = int(own[:, SIZE].max()), source.players[-1, 0] + 1
    cases, others, tally, sets = len(codes) or size, min(len(weights), size) + 1, None, None
    if len(weights):
        blocks, sets = source.background, game.routing.sets if plan.has_sets else None
        tally = _Tally(
            blocks if sets is None else blocks.copy(),  # a test on a set writes to the codes
            weights,
            np.zeros((len(blocks), plan.slots * LANES), blocks.dtype),
            np.empty(len(blocks) * LANES, np.int32),
            np.zeros(len(weights) * (weights.min() == weights.max()), np.int32),
            np.zeros(size),
            np.empty(others),
            np.empty(others, np.int32),
            np.empty(others),
        )
    bits = np.full(_PLAYERS + n_players, OFF_PATH)
    bits[-2] = 0
    tables = int(np.diff(plan.clusters[clusters.start : clusters.stop + 1, FIRST_TABLE]).max())
    levels = min(own[:, LEAVES].max(), game.deepest + 1) + 1
    work = _Work(
        np.zeros((len(codes), plan.slots), np.int32),
        np.empty((levels, cases + others + _SCANNED), np.int32),
        bits,
        np.ones(Z_SIZE + n_players),
        np.empty(cases * PIECE),
        np.zeros(cases * PIECE * tables),
    )
    layout = plan.steps, plan.clusters, plan.digits, plan.targets, plan.start, isinstance(plan.order, Rounds)
    model = game.leaves, game.columns, source.players, source.coefficients, game.routing.sets
    _fill(events, clusters.start, layout, game.paths, model, codes, tally, sets, work, plan.entries)


@helper
def _tally(
    keys: Array, weights: Array, count: int, shunned: int, shares: Array, distinct: Array, totals: Array
) -> int:
    """Lists the distinct keys that have no `shunned` bit, with their weights. `shares` is left at 0."""
    compact()
    found = np.int64(0)
    for first in range(0, count, _SCANNED):
        kept = np.int64(pack(in_range(load(keys, first, _SCANNED) & shunned, 0, 1)))
        kept &= (1 << (count - first if count - first < _SCANNED else _SCANNED)) - 1
        while kept:
            i, kept = first + ones(~kept & kept - 1), kept & kept - 1
            key = item(keys, i)
            put(distinct, found, key)
            found += item(shares, key) == 0
            put(shares, key, item(shares, key) + item(weights, i))
    for i in range(found):
        put(totals, i, item(shares, item(distinct, i)))
        put(shares, item(distinct, i), 0)
    return found  # type: ignore[return-value]


@helper
def _list_indices(
    steps: Array,
    clusters: Array,
    cluster: int,
    size: int,
    shunned: int,
    sets: Array | None,
    own: _Tally,
    distinct: Array,
) -> int:
    """Lists a cluster's distinct indices in the background. Those with a `shunned` bit may be left out."""
    for block in range(len(own.blocks)):
        rows = LANES if block < len(own.blocks) - 1 else len(own.weights) - block * LANES
        indices = trace(steps, clusters, cluster, sets, own.blocks[block], rows, own.stacks[block])
        store(own.indices, block * LANES, converted(indices, np.int32))
    if _COUNTERS * size > len(own.counts):
        return _tally(own.indices, own.weights, len(own.weights), shunned, own.shares, distinct, own.by_index)
    counts, traced = own.counts, own.indices
    for row in range(len(own.weights)):
        at = item(traced, row) * _COUNTERS + (row & _COUNTERS - 1)
        put(counts, at, item(counts, at) + 1)
    found = 0
    for index in range(size):
        count = 0
        for at in range(index * _COUNTERS, (index + 1) * _COUNTERS):
            count += item(counts, at)
            put(counts, at, 0)
        put(distinct, found, index)
        put(own.by_index, found, count * item(own.weights, 0))
        found += count > 0
    return found


@kernel
def _fill(
    events: Array,
    cluster: int,
    layout: tuple[Any, ...],
    paths: Paths,
    model: tuple[Any, ...],
    codes: Array,
    tally: _Tally | None,
    tally_sets: Array | None,
    work: _Work,
    entries: Array,
) -> None:
    """Tours the trees, keeping each player's bit and z up to date."""
    compact()
    steps, clusters, digits, targets, start, by_sum = layout
    left, player_of, parent, _, previous, bit_of, distinct, _, z_of, _, tour = paths
    leaves, columns, players, coefficients, sets = model
    stacks, lines, bits, z, parts, totals = work
    line, n_rows = lines.shape[1], len(codes)
    zero: Any = np.int64(0)  # a literal would have Numba compile each helper twice
    root = zero - 1
    n_cases = n_listed = first_table = tables = own = n_others = skipped = zero
    for part in range(0, events.size, 2):
        for event in range(item(events, part), item(events, part + 1)):
            if skipped:
                skipped -= 1
                continue
            is_entry = item(tour, event) >= 0
            node = item(tour, event) if is_entry else ~item(tour, event)
            split, bit = item(parent, node), item(bit_of, node)
            if split >= 0:
                edge, player = node if is_entry else item(previous, node), item(player_of, split)
                put(bits, _PLAYERS + player, 1 << bit if edge >= 0 else OFF_PATH)
                put(z, Z_SIZE + player, item(z_of, edge) if edge >= 0 else 1.0)
                put(z, Z_OF_BIT + bit, item(z, Z_SIZE + player))
            if not is_entry:
                own -= line
                if node == root:
                    stride = by_sum * (n_cases if n_rows else n_cases + -n_cases % ALIGNMENT)
                    _write_out(totals, n_cases, start, first_table, tables, stride, entries)
                    root, cluster = zero - 1, cluster + 1
                continue

            if root >= 0:
                own += line
                period, limit = item(digits, 3 * split + PERIOD), item(digits, 3 * split + LIMIT)
                inverse, is_right = 1 / period, node != item(left, split)
                for i in range(n_listed):
                    index = item(lines, i)
                    fails = (np.int32(index - np.int32((index + 0.5) * inverse) * period) < limit) == is_right
                    put(lines, own + i, item(lines, own - line + i) | fails << bit)
            elif node == item(clusters, cluster * clusters.shape[1] + NODE):
                size = item(clusters, cluster * clusters.shape[1] + SIZE)
                root, own, above = np.int64(node), line, (1 << item(distinct, node)) - 1
                first_table = np.int64(item(clusters, cluster * clusters.shape[1] + FIRST_TABLE))
                tables = item(clusters, (cluster + 1) * clusters.shape[1] + FIRST_TABLE) - first_table
                n_listed = n_cases = n_rows if n_rows else size
                common = above  # a background row that fails one of these players too is of no account
                for i in range(n_cases):
                    put(
                        lines, i, trace_row(steps, clusters, cluster, sets, codes, stacks, i) if n_rows else i
                    )
                    common &= item(lines, i)
                if tally is not None:
                    n_others = _list_indices(
                        steps, clusters, cluster, size, common, tally_sets, tally, lines[0, n_cases:]
                    )
                    n_listed = n_cases + n_others
                    if not n_others:  # the entries stay at 0, so go on to where the tour leaves the cluster
                        skipped = 4 * (item(clusters, cluster * clusters.shape[1] + LEAVES) - 1)
                        tables = 0
                        continue
                for i in range(n_listed):
                    put(lines, own + i, item(lines, i) & above)
            if item(left, node) >= 0:
                continue

            patterns, every = lines[own // line], 1 << item(distinct, node) <= n_cases
            count = 1 << item(distinct, node) if every else n_cases
            if tally is not None:
                common = -1
                for i in range(n_cases):
                    common &= item(patterns, i)
                found = _tally(
                    patterns[n_cases:],
                    tally.by_index,
                    n_others,
                    common,
                    tally.shares,
                    tally.patterns,
                    tally.by_pattern,
                )
                if not found:
                    continue
            for table in range(0, tables, columns):
                for k in range(2 * PIECE):
                    player = item(
                        players, 2 * item(targets, (first_table + table) * PIECE + k % PIECE) + k // PIECE
                    )
                    put(bits, k, item(bits, _PLAYERS + player))
                    put(z, k, item(z, Z_SIZE + player))
                if tally is None:
                    integrate(patterns, count, every, item(distinct, node), coefficients, bits, z, parts)
                else:
                    weigh_background(
                        patterns,
                        count,
                        every,
                        tally.patterns,
                        tally.by_pattern,
                        found,
                        coefficients,
                        bits,
                        parts,
                    )
                for column in range(columns):
                    value = item(leaves, node * leaves.shape[1] + column)
                    for i in range(n_cases):
                        at = ((table + column) * n_cases + i) * PIECE
                        added = load(parts, (item(patterns, i) if every else i) * PIECE, PIECE) * value
                        store(totals, at, load(totals, at, PIECE) + added)


@helper
def _write_out(
    totals: Array, cases: int, start: Array, first: int, tables: int, stride: int, entries: Array
) -> None:
    """Leaves the totals at 0. A `stride` lays the entries out by sum, and spare sums may then be left out."""
    compact()
    for table in range(tables):
        own, end = item(start, first + table), item(start, first + table + 1)
        for i in range(cases):
            at = (table * cases + i) * PIECE
            if stride:
                k = 0
                while k < PIECE and own + k * stride + i < end:
                    put(entries, own + k * stride + i, item(totals, at + k))
                    k += 1
            else:
                store(entries, own + i * PIECE, converted(load(totals, at, PIECE), entries.dtype))
            store(totals, at, filled(load(totals, at, PIECE), 0))
