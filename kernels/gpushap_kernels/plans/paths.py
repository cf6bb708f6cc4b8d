"""What each node's path from the root says about the players on it.

A node stands for the edge that leads to it. That edge belongs to the player on whom its parent splits.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import kernel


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
    _trace(paths, trees.tree_start.copy(), np.full(player.max(initial=0) + 1, -1, np.int32))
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


def spread(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths, laid end to end: each item's run, and its place in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


@kernel
def _trace(paths: Paths, tree_start: Array, latest: Array) -> None:
    """`latest` holds each player's lowest edge on the current path."""
    at = 0
    for tree in range(len(tree_start) - 1):
        node, entering = tree_start[tree], True
        while node >= 0:
            parent = paths.parent[node]
            paths.tour[at] = node if entering else ~node
            at += 1
            if entering and parent >= 0:
                previous = latest[paths.player[parent]]
                latest[paths.player[parent]] = node
                paths.previous[node] = previous
                paths.depth[node] = paths.depth[parent] + 1
                paths.bit[node] = paths.distinct[parent] if previous < 0 else paths.bit[previous]
                paths.distinct[node] = paths.distinct[parent] + (previous < 0)
                paths.z[node] = paths.share[node] * (1.0 if previous < 0 else paths.z[previous])
                paths.reach[node] = paths.share[node] * paths.reach[parent]
            if entering and paths.left[node] >= 0:
                child = paths.left[node]
                paths.parent[child] = paths.parent[child + 1] = node
                node = child
            elif entering:
                entering = False
            elif parent < 0:
                break
            else:
                latest[paths.player[parent]] = paths.previous[node]
                entering = node == paths.left[parent]
                node = node + 1 if entering else parent
