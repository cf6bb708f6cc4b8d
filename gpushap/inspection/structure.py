"""Exact partial dependence from a forest's structure, without predicting any mixed sample."""

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.evaluator import require_agreement
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import averaging as host
from gpushap_kernels.cuda import averaging as device
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import plan_linked_forest
from gpushap_kernels.plans.paths import interacting_players, trace_paths

_TRIAL_ROWS = 1024  # of the background, on which the CPU checks a GPU's first means


class TreeSum:
    """A game's model, where its output is a sum of trees. A link would not commute with the mean."""

    def __init__(self, game: Game, evaluator: ForestEvaluator) -> None:
        self._engine, self._forest, self._head = game.engine, evaluator.forest, evaluator.head
        self._evaluator = evaluator
        forest, self._column_of = self._forest, game.engine.columns.column_of
        self._plan = plan_linked_forest(forest.trees, forest.routing, forest.intercept, "identity", 1.0)
        self._background, self._is_checked = self._as_model_sees(game.background), False

    @classmethod
    def of(cls, game: Game) -> "TreeSum | None":
        evaluator = game.evaluator
        is_sum = isinstance(evaluator, ForestEvaluator) and evaluator.head.link.function == "identity"
        return cls(game, evaluator) if is_sum else None  # type: ignore[arg-type]

    def worth(self, points: AnyArray, coalitions: Array) -> AnyArray:
        """As `Game.worth`, for any points (points, columns) and an evenly weighted background."""
        engine, forest, points = self._engine, self._forest, self._as_model_sees(points)
        columns = forest.routing.columns
        held = coalitions[:, self._player_of(columns.feature)]
        if engine.settings.device == "cuda":
            router = Router(forest.trees, forest.routing)
            means = device.tree_means(self._plan, router, points, held, self._background)
            if not self._is_checked:
                few = (
                    points[:: len(points) // 8 + 1],
                    held[:: len(held) // 4 + 1],
                    self._background[:_TRIAL_ROWS],
                )
                expected = host.tree_means(self._plan, columns, *map(runtime.to_host, few), 1)  # type: ignore[call-arg, arg-type]
                require_agreement(device.tree_means(self._plan, router, *few), expected, "means of trees")
                self._is_checked = True
        else:
            means = host.tree_means(
                self._plan, columns, points, held, self._background, engine.settings.threads
            )
        return self._head.completed(self._head.link(means + engine.place(forest.intercept), module_of(means)))

    def share_a_path(self) -> Array:
        """Booleans (players, players). No other pair can interact."""
        trees, players = self._forest.trees, self._engine.players
        player = np.where(trees.left >= 0, self._player_of(trees.feature), -1)
        first, second = interacting_players(trace_paths(trees, player)).T
        shared = np.zeros((len(players.names),) * 2, bool)
        shared[first, second] = shared[second, first] = True
        return shared

    def _as_model_sees(self, matrix: AnyArray) -> AnyArray:
        matrix = matrix if (np.diff(self._column_of) > 0).all() else matrix[:, self._column_of]
        return self._engine.place(self._evaluator.features_of(matrix))

    def _player_of(self, features: Array) -> Array:
        return self._engine.players.of_column[self._column_of[self._evaluator.inputs_of(features)]]
