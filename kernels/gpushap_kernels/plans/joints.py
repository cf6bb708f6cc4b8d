"""Lets the interventional walk pass a *joint* split: one on a feature that is looked up from several players.

Such a split becomes a small tree of selectors, one level for each member of the lookup. A selector is a split
of that member's player, at which the row goes left and the background row right, unless the two are alike
there. Beneath the selectors, it is settled which members come from the row. The split is then made on the
looked-up value of that mixture, as if by a player who is always present, and leads to its own two children.

So a row has codes for each background row: after its plain ones, those of the selectors and the mixtures.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lookups import keys_of, take
from gpushap_kernels.cpu.routing import encode
from gpushap_kernels.plans.game import Game, by_column, per_part
from gpushap_kernels.plans.interventional import BIT, LEFT, PLAYER, InterventionalPlan, walk_nodes
from gpushap_kernels.plans.lookups import Lookup
from gpushap_kernels.plans.quadrature import beta_integrals
from gpushap_kernels.plans.routing import COLUMN, LOW, WIDTH, Columns
from gpushap_kernels.plans.table_values import Reference

_ROW_CODES = 1 << 17  # that a row has in one plan


class _Joint(NamedTuple):
    lookup: Lookup
    codes: Array  # the lookup's values, encoded
    first: int  # its first selector's column. The mixtures' follow the selectors'.


@dataclass(frozen=True, eq=False)
class Pairing:
    """Gives the codes (columns, background rows, rows) for a matrix of rows, on the host."""

    columns: Columns
    n_columns: int
    joints: list[_Joint]
    background: Array  # (features, background rows) float64

    def __call__(self, matrix: Array) -> Array:
        lines = np.ascontiguousarray(matrix.T, np.float64)
        out = np.empty((self.n_columns, self.background.shape[1], len(matrix)), np.int32)
        out[: len(self.columns.feature)] = encode(self.columns, matrix)[:, None]
        for lookup, codes, first in self.joints:
            mixtures, members = [np.zeros((1, 1), np.uint64)], lookup.members
            for place, member in enumerate(members):
                digits = [digit for digit in lookup.digits if digit.feature == member]
                own, other = keys_of(digits, lines)[None], keys_of(digits, self.background)[:, None]
                out[first + place] = own != other
                mixtures = [keys + side for keys in mixtures for side in (own, other)]
            places = first + len(members) + np.arange(len(mixtures) * codes.shape[1])
            for keys, own_places in zip(mixtures, places.reshape(len(mixtures), -1), strict=True):
                take(lookup, np.broadcast_to(keys, out.shape[1:]).flatten(), codes, own_places, out)
        return out


def has_joints(game: Game) -> Array:
    """For each part."""
    features = [feature for lookup in game.joints for feature in lookup.features]
    return per_part(game, np.isin(game.trees.feature, features), np.logical_or)


def joint_pairs(game: Game) -> Array:
    """The pairs (i, j), i < j, of players that share a tree with a joint split."""
    members = _players_by_tree(game)[np.isin(game.trees.tree_start[:-1], game.parts[has_joints(game), 0])]
    return np.argwhere(np.triu(members.T @ members, 1))


def plan_joints(
    game: Game, chosen: Array, reference: Reference, keeps_outputs: bool
) -> list[tuple[InterventionalPlan, Pairing]]:
    """As `plan_interventional`."""
    assert reference.lines is not None
    columns, owner, members = game.routing.columns, game.trees.tree_of_node, _players_by_tree(game)
    # A player's bit is its place among those of its tree. The last stands for the one who is always present.
    most = int(members.sum(axis=1).max())
    bit_of = np.column_stack([np.cumsum(members, axis=1) - 1, np.full(len(members), most + 2)])
    pieces, joints, n_columns = [walk_nodes(game)], [], len(columns.feature)
    n_nodes, plain = len(owner), pieces[0]
    plain[:, BIT] = bit_of[owner, plain[:, PLAYER]]
    for lookup in game.joints:
        own = np.flatnonzero(np.isin(columns.feature, lookup.features))
        splits = np.flatnonzero(np.isin(game.trees.feature, lookup.features))
        values = lookup.values[:, np.searchsorted(lookup.features, columns.feature[own])]
        codes = np.empty(values.shape, np.int32)
        for k, column in enumerate(own):
            cuts = columns.cuts[columns.cut_start[column] : columns.cut_start[column + 1]]
            codes[:, k] = np.searchsorted(cuts, values[:, k]) + 1
        players = game.player_of_feature[lookup.members]
        heaps = _selectors(plain[splits], players, len(game.players), own, n_columns, n_nodes)
        heaps[..., BIT] = bit_of[owner[splits, None], heaps[..., PLAYER]]
        plain[splits] = heaps[:, 0]
        pieces.append(heaps[:, 1:].reshape(-1, plain.shape[1]))
        joints.append(_Joint(lookup, codes, n_columns))
        n_nodes, n_columns = n_nodes + len(pieces[-1]), n_columns + len(players) + (len(own) << len(players))

    shared = np.concatenate(pieces), game.leaves, by_column(game, chosen), beta_integrals(most)
    codes = np.pad(reference.codes.T, [(0, 0), (0, n_columns - len(columns.feature))])
    size, plans = _ROW_CODES // n_columns + 1, []
    for first in range(0, len(codes), size):
        some = slice(first, first + size)
        plan = InterventionalPlan(
            *shared, np.ascontiguousarray(codes[some]), reference.weights[some], first, keeps_outputs
        )
        plans.append((plan, Pairing(columns, n_columns, joints, reference.lines[:, some].copy())))
    return plans


def _selectors(
    splits: Array, players: Array, always: int, columns: Array, first_column: int, first_node: int
) -> Array:
    """(splits, nodes, fields): a heap for each split. All but their roots are numbered from `first_node`."""
    mixtures = 1 << len(players)
    heaps = np.repeat(splits[:, None], 2 * mixtures - 1, axis=1)
    above, below = heaps[:, : mixtures - 1], heaps[:, mixtures - 1 :]
    level = np.repeat(np.arange(len(players)), 1 << np.arange(len(players)))
    above[..., COLUMN], above[..., PLAYER] = first_column + level, players[level]
    above[..., LOW] = above[..., WIDTH] = 1
    above[..., LEFT] = first_node + 2 * np.arange(above[..., 0].size).reshape(above.shape[:2])
    own = np.searchsorted(columns, splits[:, COLUMN, None])
    below[..., COLUMN] = first_column + len(players) + np.arange(mixtures) * len(columns) + own
    below[..., PLAYER] = always
    return heaps


def _players_by_tree(game: Game) -> Array:
    """Booleans (trees, players)."""
    trees, owner = game.trees, game.trees.tree_of_node
    members = np.zeros((trees.n_trees, len(game.players)), bool)
    members[owner[trees.left >= 0], game.paths.player[trees.left >= 0]] = True
    for lookup in game.joints:
        users = np.unique(owner[np.isin(trees.feature, lookup.features)])
        members[np.ix_(users, game.player_of_feature[lookup.members])] = True
    return members
