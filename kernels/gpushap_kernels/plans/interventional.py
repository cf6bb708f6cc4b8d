"""The interventional walk: a row and one background row go down a tree together. It needs no tables.

Where the two part ways on a player who is not yet settled, the walk forks: first the player is present and
the row leads, then the player is absent and the background row leads. A leaf of value v that is reached
with a players present and b absent is worth v t**a (1 - t)**b when each is present with the chance t. With
W(a, b) the integral of t**a (1 - t)**b, it adds

    v W(a - 1, b)  to each present player,      -v W(a, b - 1)  to each absent player,
    v W(a - 2, b) / 2,  -v W(a - 1, b - 1) / 2  or  v W(a, b - 2) / 2  to a pair with 2, 1 or 0 present.

Each background row's result has its own weights, so this walk also serves transformed outputs. A kernel
takes `mixing`, of shape (rows, background rows, raw outputs, fan), where rows may be 1 for all. What a part
with the raw output k adds to a slot goes, times mixing[row, b, k, c], to the sum slot * n_outputs + c, for
each c in range(fan); or, if the plan `keeps_outputs` (fan is then 1), to the sum slot * n_outputs + k.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.game import Game, by_column, per_part
from gpushap_kernels.plans.paths import splits_by_depth
from gpushap_kernels.plans.quadrature import beta_integrals
from gpushap_kernels.plans.table_values import Reference

# A node's fields follow the three of its test. LEFT is -1 at a leaf, and BIT is the player's, as in `Paths`.
PLAYER, LEFT, BIT = 3, 4, 5
FIELDS = 8
BACKGROUND_ROWS = 1024  # in one plan: this bounds `mixing`, and the time until Ctrl-C is seen


class InterventionalPlan(NamedTuple):
    nodes: Array  # (nodes, FIELDS) int32, for the whole forest
    leaves: Array  # (nodes, value columns) float64
    parts: Array  # as `by_column` gives them
    integrals: Array  # float64: W(a, b) is at [a + 2, b + 2], and is 0 for a negative a or b
    codes: Array  # (background rows, columns) int32
    weights: Array  # (background rows,) float64
    first: int  # the number of the first of these rows in the whole background
    keeps_outputs: bool


def plan_interventional(
    game: Game, chosen: Array, reference: Reference, keeps_outputs: bool
) -> list[InterventionalPlan]:
    """The plans, one for each stretch of the background, for the parts whose numbers are `chosen`."""
    integrals = beta_integrals(per_part(game, game.paths.distinct, np.maximum)[chosen].max())
    shared = walk_nodes(game), game.leaves, by_column(game, chosen), integrals
    return [
        InterventionalPlan(
            *shared,
            np.ascontiguousarray(reference.codes[:, first : first + BACKGROUND_ROWS].T),
            reference.weights[first : first + BACKGROUND_ROWS],
            first,
            keeps_outputs,
        )
        for first in range(0, len(reference.weights), BACKGROUND_ROWS)
    ]


def walk_nodes(game: Game) -> Array:
    paths = game.paths
    nodes = np.zeros((len(paths.left), FIELDS), np.int32)
    nodes[:, :3], nodes[:, PLAYER], nodes[:, LEFT] = game.routing.tests, paths.player, paths.left
    nodes[:, BIT] = paths.bit[paths.left]
    return nodes


def interventional_visits(game: Game) -> Array:
    """For each part, about how many nodes one row and one background row visit, if both are typical."""
    paths = game.paths
    chance = np.ones(len(paths.left))
    for splits in splits_by_depth(paths):
        level = np.append(paths.left[splits], paths.left[splits] + 1)
        z = paths.z[level]
        before = np.where(paths.previous[level] < 0, 1, paths.z[paths.previous[level]])
        # For each player, one of the two rows must pass all of its splits.
        chance[level] = chance[paths.parent[level]] * z * (2 - z) / np.maximum(before * (2 - before), 1e-300)
    return per_part(game, chance)
