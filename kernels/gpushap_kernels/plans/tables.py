"""Cluster tables: values by look-up, path-dependent or against a background of any size.

A table has an entry for each index of its cluster (see `clusters`). An entry is a vector of `PIECE` numbers,
which are the cluster's part in as many sums, so a row needs one plain load for each table, on any processor.
Every row takes the same steps, with a stack whose first slot is 0. For each cluster in turn:

    for its steps from FIRST_STEP up to OWN_STEP, which lead down to it:
        stack[SOURCE + 1] = stack[SOURCE] | (IF_LEFT if the row goes left else IF_RIGHT)
    index = stack[DEPTH], plus the IF_RIGHT of each of its other steps at which the row goes right
    for its tables t:  sums[targets[t]] += the entry at start[t] + index * PIECE

`table_values` works the entries out.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.clusters import AMOUNT, PIECE, Cut
from gpushap_kernels.plans.game import END, OUTPUT, ROOT, Game, Sums
from gpushap_kernels.plans.paths import spread
from gpushap_kernels.plans.patterns import Rounds, Steps, sort_look_ups
from gpushap_kernels.plans.routing import IN_SET, LOW, WIDTH
from gpushap_kernels.plans.runs import Runs, pack_runs

SOURCE, IF_LEFT, IF_RIGHT = range(3, 6)  # a step's fields follow the three of its split's test
FIRST_STEP, OWN_STEP, FIRST_TABLE, DEPTH, NODE, SIZE, LEAVES = range(7)  # a cluster's; the next has the ends
ALIGNMENT = 16  # so that every table and look-up starts on a cache line


class TablePlan(NamedTuple):
    steps: Array  # (steps, 6) int32
    clusters: Array  # (clusters + 1, 7) int32
    digits: Array  # as in Cut
    targets: Array  # (tables, PIECE) int32: a sum or, in a spare place, the number of sums
    order: Runs | Rounds  # in which a CPU reads the tables. With rounds, a table's entries lie sum by sum.
    start: Array  # (tables + 1,) int64, into entries
    entries: Array  # flat
    part_start: Array  # (parts + 1,) int64, into clusters: the stack carries nothing across these
    slots: int
    largest: int  # of the codes and the indices
    has_sets: bool
    # The tables hold just the entries that some rows select, and a row's index is its place among those rows.
    by_row: bool = False


def lay_out_tables(game: Game, sums: Sums, cut: Cut, chosen: Array, itemsize: int) -> TablePlan:
    """The plan, without its entries, for the parts whose numbers are `chosen`."""
    paths, parts = game.paths, game.parts[chosen]
    part, place = spread(2 * (parts[:, END] - parts[:, ROOT]))
    events = paths.tour[2 * parts[part, ROOT] + place]
    is_entry, number = events >= 0, cut.number
    is_root, permuted_bits = number[np.where(is_entry, events, ~events)] >= 0, cut.clusters.permuted_bits
    is_inside = np.cumsum(np.where(is_entry, 1, -1) * is_root)[is_entry] > 0
    nodes, part, is_root = events[is_entry], part[is_entry], is_root[is_entry]

    # Each node, depth first, may give a step for the edge that leads to it, and one for its own split.
    descends = (paths.parent[nodes] >= 0) & (is_root | ~is_inside)
    has_step = np.stack([descends, cut.digits[nodes, AMOUNT] > 0], axis=1).ravel()
    at, is_own = np.divmod(np.flatnonzero(has_step), 2)
    node = nodes[at]
    split = np.where(is_own, node, paths.parent[node])
    steps, failure = np.empty((len(node), 6), np.int32), 1 << paths.bit[node]
    steps[:, :3], steps[:, SOURCE] = game.routing.tests[split], paths.depth[split]
    steps[:, IF_LEFT] = np.where(is_own | (node == paths.left[split]), 0, failure)
    steps[:, IF_RIGHT] = np.where(is_own, cut.digits[node, AMOUNT], failure - steps[:, IF_LEFT])

    roots, first = nodes[is_root], np.flatnonzero(is_root)
    clusters, number = np.zeros((len(roots) + 1, 7), np.int32), number[roots]
    tables = cut.clusters.tables[number]
    clusters[:-1, SIZE], clusters[:-1, LEAVES] = cut.clusters.size[number], cut.clusters.leaves[number]
    clusters[:-1, OWN_STEP] = np.cumsum(has_step)[2 * first]
    own_steps = np.bincount(np.cumsum(is_root)[at[is_own > 0]] - 1, minlength=len(roots))
    clusters[1:, FIRST_STEP] = clusters[:-1, OWN_STEP] + own_steps
    clusters[1:, FIRST_TABLE] = np.cumsum(tables * game.columns)
    clusters[:-1, DEPTH], clusters[:-1, NODE] = paths.depth[roots], roots

    # A cluster's table for the first value column is followed by its like for each of the others.
    cluster, piece = spread(tables)
    slots = cut.slots[cut.first_table[number][cluster] + piece]
    own = np.where(
        slots < 0, -1, slots * sums.n_outputs + parts[part[first], OUTPUT][cluster, None].astype(np.int32)
    )
    size = cut.clusters.size[number][cluster].repeat(game.columns)
    kept = (own >= 0).sum(axis=1).repeat(game.columns) if permuted_bits else PIECE
    size += -size % (ALIGNMENT if permuted_bits else 2)
    start = np.append(0, np.cumsum(size * kept))

    def for_each_column(firsts: Array) -> Array:
        columns = np.arange(game.columns, dtype=np.int32)[:, None]
        return np.where(firsts[:, None] < 0, sums.size, firsts[:, None] + columns).reshape(-1, PIECE)

    largest = max(int(clusters[:, SIZE].max()) - 1, game.routing.columns.largest_code)
    order: Runs | Rounds
    if permuted_bits:
        order = sort_look_ups(
            Steps._make([*steps[:, LOW:].T, is_own > 0, largest]),
            clusters[:, FIRST_STEP],
            for_each_column(own),
            cluster.repeat(game.columns),
            size,
            start,
            sums.size,
            itemsize,
            permuted_bits,
        )
    else:
        own, order = pack_runs(own, cluster, game.columns)
        order = order._replace(targets=for_each_column(order.targets))
    return TablePlan(
        steps,
        clusters,
        cut.digits,
        for_each_column(own),
        order,
        start,
        np.empty(0),
        np.searchsorted(part[first], np.arange(len(parts) + 1)),
        int(paths.depth[roots].max()) + 1,
        largest,
        bool((steps[:, WIDTH] == IN_SET).any()),
    )
