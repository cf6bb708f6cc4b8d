"""A forest as a game: its players, its scalar trees, and the sums that a kernel keeps for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.jit import helper
from gpushap_kernels.plans.lookups import Lookup
from gpushap_kernels.plans.paths import Paths, trace_paths
from gpushap_kernels.plans.routing import Routing

ROOT, END, VALUE_COLUMN, OUTPUT = range(4)  # the fields of a part; its nodes run from ROOT up to END


@dataclass(frozen=True, eq=False)
class Game:
    """Only players on whom some tree splits take part, and they are numbered from 0."""

    trees: Ensemble
    routing: Routing
    paths: Paths
    players: Array  # the caller's number for each of them, ascending
    parts: Array  # (parts, 4) int64: a part is a tree that splits. Its VALUE_COLUMN is 0.
    columns: int  # of values, that each part has
    deepest: int
    # Leaf values less their tree's mean, which changes no Shapley value but spares float32 a cancellation,
    # and divided by `scale`, so that no model is too large or too small for float32.
    leaves: Array
    scale: float
    last_is_implied: bool  # the outputs sum to a constant, so the last has no column: it is minus the others
    player_of_feature: Array  # of those that take part
    joints: tuple[Lookup, ...]  # whose members are several players: see `plans.joints`


class Sums(NamedTuple):
    """A row's sums are numbered slot * n_outputs + output. The players' slots come first, then the pairs'."""

    n_players: int
    n_outputs: int
    pair_start: Array  # (players + 1,) int32
    partner: Array  # int32: for each player in turn, the higher-numbered players it is paired with, ascending

    @property
    def n_slots(self) -> int:
        return self.n_players + len(self.partner)

    @property
    def size(self) -> int:
        return self.n_slots * self.n_outputs


def make_game(
    trees: Ensemble,
    routing: Routing,
    player_of_feature: Array,
    may_imply: bool = True,
    joints: Sequence[Lookup] = (),
) -> Game:
    is_split = trees.left >= 0
    joints = tuple(lookup for lookup in joints if np.isin(lookup.features, routing.columns.feature).any())
    used = np.concatenate([routing.columns.feature, *(lookup.members for lookup in joints)])
    players = np.unique(player_of_feature[used])
    numbers = np.searchsorted(players, player_of_feature)
    paths = trace_paths(trees, np.where(is_split, numbers[trees.feature], -1))

    roots, width = trees.tree_start[:-1], trees.value.shape[1]
    leaves = np.repeat(-_tree_means(trees, paths.reach), np.diff(trees.tree_start), axis=0)
    leaves += trees.value
    leaves[is_split] = 0
    largest = max(leaves.max(initial=0), -leaves.min(initial=0))
    scale = float(np.ldexp(1.0, np.frexp(largest)[1]))
    implied = may_imply and width > 1 and np.abs(leaves.sum(axis=1)).max(initial=0) <= 1e-14 * largest

    tree = np.flatnonzero(is_split[roots])
    parts = np.stack([roots[tree], trees.tree_start[tree + 1], 0 * tree, trees.tree_output[tree]], axis=1)
    sizes = int(width - implied), int(paths.depth.max(initial=0))
    leaves /= scale
    return Game(trees, routing, paths, players, parts, *sizes, leaves, scale, bool(implied), numbers, joints)


def cover_mean(game: Game) -> Array:
    """(outputs,): the mean sum of the trees over the training rows. The players make no difference."""
    return forest_mean(game.trees, game.paths.reach)


def by_column(game: Game, chosen: Array) -> Array:
    """Those parts, each once for every value column, with that column and its output."""
    parts = np.repeat(game.parts[chosen], game.columns, axis=0)
    parts[:, [VALUE_COLUMN, OUTPUT]] += np.arange(len(parts))[:, None] % game.columns
    return parts


def forest_mean(trees: Ensemble, reach: Array) -> Array:
    """(outputs,): the mean sum of the trees over some rows, given the share that reaches each leaf."""
    means = _tree_means(trees, reach)
    mean = np.zeros(trees.n_outputs)
    np.add.at(mean, trees.tree_output[:, None] + np.arange(trees.value.shape[1]), means)
    return mean


def _tree_means(trees: Ensemble, reach: Array) -> Array:
    return np.add.reduceat(trees.value * reach[:, None], trees.tree_start[:-1])


def make_sums(n_players: int, n_outputs: int, pairs: Array) -> Sums:
    """`pairs` are distinct (i, j) with i < j, in order; the r-th gets the slot n_players + r."""
    start = np.searchsorted(pairs[:, 0], np.arange(n_players + 1)).astype(np.int32)
    return Sums(n_players, n_outputs, start, pairs[:, 1].astype(np.int32))


def per_part(game: Game, over_nodes: Array, reduce: np.ufunc = np.add) -> Array:
    """Reduces an array over the nodes of each part."""
    roots = game.trees.tree_start[:-1]
    return reduce.reduceat(over_nodes, roots)[np.searchsorted(roots, game.parts[:, ROOT])]


@helper
def pair_slot(sums: Sums, i: int, j: int) -> int:
    """The slot of two players' interaction, or -1 if it is not wanted."""
    lower, wanted = (i, j) if i < j else (j, i)
    low, high = np.int64(sums.pair_start[lower]), np.int64(sums.pair_start[lower + 1])
    while low < high:
        middle = (low + high) >> 1
        if sums.partner[middle] == wanted:
            return sums.n_players + middle  # type: ignore[return-value]
        if sums.partner[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return -1
