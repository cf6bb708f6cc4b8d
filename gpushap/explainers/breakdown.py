"""Break-down: fixes a row's values one at a time, always the one that moves the expected output most."""

from typing import Any

import numpy as np

from gpushap.coalitions.subgame import Subgame
from gpushap.errors import InputError
from gpushap.explainers.coalition import CoalitionExplainer, Estimate
from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime


class BreakDownExplainer(CoalitionExplainer):
    """The step-up method of Staniak and Biecek (2018). The options are those of `ExactExplainer`, but `link`.

    The values are the steps, which lead from the base value to the output. `diagnostics["step"]` has their
    shape, and says when each feature was added, from 0. Each output has an order of its own.
    """

    def _check_options(self) -> None:
        if self._link != "identity":
            raise InputError("BreakDownExplainer takes no link: explain a function that gives log-odds")

    def __call__(self, X: Any, *, first_row: int = 0, check_additivity: bool = False) -> Explanation:
        """Rows are numbered from `first_row`."""
        game = self._game(X, first_row)
        n_players, n_outputs = len(game.engine.players.names), game.engine.n_outputs
        steps = np.tile(np.arange(n_players, dtype=np.int32)[:, None], (len(game.rows), 1, n_outputs))

        def estimate(subgame: Subgame) -> Estimate:
            moves, order = _step_up(subgame)
            idle = np.setdiff1d(np.arange(n_players), subgame.players)  # they move nothing, and come last
            steps[np.ix_(subgame.rows, idle)] = np.arange(len(subgame.players), n_players)[:, None]
            steps[np.ix_(subgame.rows, subgame.players)] = order
            return Estimate(game.engine.place(moves))

        numbers = n_players * (n_players + n_outputs)
        return self._explain(
            game, estimate, "breakdown", numbers, check_additivity, diagnostics={"step": steps}
        )


def _step_up(subgame: Subgame) -> tuple[Array, Array]:
    """Each player's move and place in the order, both (rows, players, outputs). A path is a row's output."""
    empty = runtime.to_host(subgame.ends()[0])
    (row, output), level = np.indices(empty.shape).reshape(2, -1), empty.ravel()
    paths, n_players = np.arange(len(level)), len(subgame.players)
    moves, steps = np.zeros((len(paths), n_players)), np.full((len(paths), n_players), -1)
    for step in range(n_players):
        fixed = steps >= 0
        waiting = np.nonzero(~fixed)[1].reshape(len(paths), -1)
        # Outputs whose paths have reached the same coalition share what comes next.
        _, first, twin = np.unique(
            np.column_stack([row, fixed]), axis=0, return_index=True, return_inverse=True
        )
        worth = _worth_with_each(subgame, row[first], fixed[first], waiting[first])[twin.ravel(), :, output]
        best = np.abs(worth - level[:, None]).argmax(axis=1)
        added, reached = waiting[paths, best], worth[paths, best]
        moves[paths, added], steps[paths, added], level = reached - level, step, reached
    return moves.reshape(*empty.shape, -1).swapaxes(1, 2), steps.reshape(*empty.shape, -1).swapaxes(1, 2)


def _worth_with_each(subgame: Subgame, rows: Array, fixed: Array, waiting: Array) -> Array:
    """(paths, waiting players, outputs): the worth of the fixed players with one more."""
    game = subgame.game
    members = np.zeros((*waiting.shape, len(game.engine.players.names)), bool)
    members[..., subgame.players] = fixed[:, None] | (waiting[..., None] == np.arange(fixed.shape[1]))
    return runtime.to_host(game.worth(members, subgame.rows[rows]))
