"""What each node's path from the root says about the players on it.

A node stands for the edge that leads to it. That edge belongs to the player on whom its parent splits.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import item, put
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import compact, kernel


class Paths(NamedTuple):
    """Arrays over nodes, but for `tour`."""

    left: Array  # int32: as in Ensemble
    player: Array  # int32: on whom a split is made; -1 at a leaf
    parent: Array  # int32: -1 at a root
    depth: Array  # int32
    previous: Array  # int32: the nearest edge above this one that has the same player, or -1
    bit: Array  # int32: the place of the edge's player among the path's, in order of first appearance
    distinct: Array  # int32: how many players the path has, this edge included
    share: Array  # float64: as in Ensemble
    z: Array  # float64: the product of `share` over the path's edges that have this one's player
    reach: Array  # float64: the product of `share` over the whole path
    tour: Array  # (2 * nodes,) int32: n on entering node n depth first, and ~n on leaving it


def trace_paths(trees: Ensemble, player: Array) -> Paths:
    """`player` gives each split's player, from 0, and -1 at each leaf."""
    size = len(trees.left)
    parent, depth, previous, bit, distinct = np.zeros((5, size), np.int32)
    z, reach = np.ones((2, size))
    left, share, tour = trees.left.copy(), trees.share.copy(), np.empty(2 * size, np.int32)
    paths = Paths(
        left, player.astype(np.int32), parent, depth, previous, bit, distinct, share, z, reach, tour
    )
    parent[:] = previous[:] = -1
    _trace(paths, np.full(player.max(initial=0) + 1, -1, np.int32))
    return paths


def interacting_players(paths: Paths) -> Array:
    """The pairs (i, j), i < j, that share a path, in order. No other pair has an interaction."""
    count = int(paths.player.max(initial=0)) + 1
    nodes = np.flatnonzero(paths.left >= 0)
    nodes = above = nodes[paths.previous[paths.left[nodes]] < 0]  # where a player first appears on a path
    keys = np.empty(0, np.int64)
    while len(nodes):
        above = paths.parent[above]
        nodes, above = nodes[above >= 0], above[above >= 0]
        a, b = paths.player[nodes].astype(np.int64), paths.player[above]
        keys = np.union1d(keys, np.minimum(a, b) * count + np.maximum(a, b))
    return np.stack(np.divmod(keys, count), axis=1)


def splits_by_depth(paths: Paths) -> list[Array]:
    splits = np.flatnonzero(paths.left >= 0)
    depth = paths.depth[splits]
    order = np.argsort(depth.astype(np.min_scalar_type(depth.max(initial=0))), kind="stable")
    return np.split(splits[order], np.cumsum(np.bincount(depth))[:-1])


def spread(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths, laid end to end: each item's run, and its place in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


@kernel
def _trace(paths: Paths, latest: Array) -> None:
    """`latest` holds each player's lowest edge on the current path."""
    compact()
    left, player, parent, depth, previous, bit, distinct, share, z, reach, tour = paths
    node, entering = 0, True
    for event in range(len(tour)):
        above = item(parent, node)
        put(tour, event, node if entering else ~node)
        if entering and above >= 0:
            before = item(latest, item(player, above))
            put(latest, item(player, above), node)
            put(previous, node, before)
            put(depth, node, item(depth, above) + 1)
            put(bit, node, item(distinct, above) if before < 0 else item(bit, before))
            put(distinct, node, item(distinct, above) + (before < 0))
            put(z, node, item(share, node) * (1.0 if before < 0 else item(z, before)))
            put(reach, node, item(share, node) * item(reach, above))
        if entering and item(left, node) >= 0:
            put(parent, item(left, node), node)
            put(parent, item(left, node) + 1, node)
            node = item(left, node)
        elif entering:
            entering = False
        elif above < 0:  # the next tree starts after the nodes that have been toured
            node, entering = (event + 1) // 2, True
        else:
            put(latest, item(player, above), item(previous, node))
            entering = node == item(left, above)
            node = node + 1 if entering else above
