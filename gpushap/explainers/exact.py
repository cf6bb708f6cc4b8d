"""Exact Shapley values for any model, from every coalition."""

from typing import Any

from gpushap.coalitions.enumeration import all_worths, interaction_values, shapley_values
from gpushap.coalitions.subgame import Subgame
from gpushap.errors import InputError
from gpushap.explainers.coalition import CoalitionExplainer, Estimate
from gpushap.explanation import Explanation
from gpushap.settings import require_choice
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

    def shap_values(self, X: Any) -> AnyArray:
        """(rows, features), with a last axis if there are several outputs."""
        return self(X).values

    def shap_interaction_values(self, X: Any) -> AnyArray:
        """(rows, features, features), with a last axis if there are several outputs."""
        return self(X, interactions=True).values

    def __call__(self, X: Any, *, interactions: bool = False, first_row: int = 0) -> Explanation:
        require_choice("interactions", interactions, (False, True))

        def estimate(subgame: Subgame) -> Estimate:
            return Estimate((interaction_values if interactions else shapley_values)(all_worths(subgame)))

        return self._explain(
            self._game(X, first_row), estimate, "exact", 2**self._n_players, order=1 + interactions
        )
