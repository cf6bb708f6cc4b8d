"""Exact Shapley values for any model, from every coalition."""

from typing import Any

from gpushap.coalitions.enumeration import all_worths, interaction_values, shapley_values
from gpushap.coalitions.subgame import Subgame
from gpushap.errors import InputError
from gpushap.explainers.coalition import CoalitionExplainer, Estimate
from gpushap.explainers.habits import with_shaps_keywords
from gpushap.results.explanation import Explanation
from gpushap.validation import Interactions
from gpushap_kernels.arrays import AnyArray

MOST_PLAYERS = 20


class ExactExplainer(CoalitionExplainer):
    """Evaluates all 2**players coalitions against the whole background, for up to 20 players."""

    def _check_options(self) -> None:
        if self._n_players > MOST_PLAYERS:
            raise InputError(
                f"exact enumeration takes at most {MOST_PLAYERS} players, but there are {self._n_players:,}: "
                "use KernelExplainer, or join columns with `groups`"
            )

    @with_shaps_keywords
    def shap_interaction_values(self, X: Any, *, check_additivity: bool = False) -> AnyArray:
        """(rows, features, features), with a last axis if there are several outputs."""
        return self(X, interactions=True, check_additivity=check_additivity).values

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        *,
        interactions: Interactions = False,
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Explanation:
        """`interactions` is True for the whole matrix, a list of pairs, or a count of the strongest pairs."""
        game = self._game(X, first_row)
        wanted = game.columns.wanted_interactions(interactions)

        def estimate(subgame: Subgame) -> Estimate:
            return Estimate((shapley_values if wanted is False else interaction_values)(all_worths(subgame)))

        return self._explain(game, estimate, "exact", 2**self._n_players, check_additivity, wanted=wanted)
