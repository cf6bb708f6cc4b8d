"""What the sampling explainers share: a budget, a seed, and sampling on until a tolerance is met."""

import abc
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.subgame import BLOCK_ROWS, Subgame, random_stream
from gpushap.errors import InputError
from gpushap.explainers.coalition import CoalitionExplainer, Estimate
from gpushap.explainers.habits import with_masker, with_shaps_keywords
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import module_of
from gpushap.runtime.memory import require_memory
from gpushap.validation import real_number, whole_number
from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

Budget: TypeAlias = int | str  # a number of samples for each row, or "auto"
_TOLERANCE_ALLOWANCE = 32  # with a tolerance, "auto" allows this many times the usual budget


class Estimator(Protocol):
    """A method for one number of players. It spends its budget in draws, each of `cost` samples."""

    cost: int
    fewest: int  # the draws that identify the values and their errors
    usual: int
    most: int  # the draws that exist

    def observe(self, subgame: Subgame, stages: tuple[int, ...], total: AnyArray) -> AnyArray:
        """(rows, draws, ...) for the draws that the last of these running counts adds."""

    def estimate(
        self, subgame: Subgame, stages: tuple[int, ...], observed: AnyArray, total: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        """Values and standard errors, each (rows, players, outputs). The values sum to `total`."""


class SampledExplainer(CoalitionExplainer, abc.ABC):
    _method: str

    @with_masker
    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        link: str = "identity",
        *,
        nsamples: Budget = "auto",
        tolerance: float | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        random_stream(seed)
        _check_sampling(nsamples, tolerance)
        self._nsamples, self._tolerance, self._seed = nsamples, tolerance, int(seed)
        super().__init__(model, data, feature_names, link, **options)

    @abc.abstractmethod
    def _estimator(self, n_players: int, **options: Any) -> Estimator: ...

    @with_shaps_keywords
    def shap_values(
        self,
        X: Any,
        nsamples: Budget | None = None,
        *,
        tolerance: float | None = None,
        check_additivity: bool = False,
    ) -> AnyArray:
        """Just the values: (rows, features), with a last axis if there are several outputs."""
        return self(X, nsamples=nsamples, tolerance=tolerance, check_additivity=check_additivity).values

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        *,
        nsamples: Budget | None = None,
        tolerance: float | None = None,
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Explanation:
        """`nsamples` and `tolerance` replace those that the explainer was made with."""
        return self._sample(X, nsamples, tolerance, first_row, check_additivity)

    def _sample(
        self,
        X: Any,
        nsamples: Budget | None,
        tolerance: float | None,
        first_row: int,
        checks: bool,
        **options: Any,
    ) -> Explanation:
        budget = self._nsamples if nsamples is None else nsamples
        tolerance = self._tolerance if tolerance is None else tolerance
        _check_sampling(budget, tolerance)
        game = self._game(X, first_row)
        n_players = _most_active(game)
        widest = self._estimator(n_players, **options)
        samples = widest.cost * _stages(widest, budget, tolerance, n_players)[-1]
        require_memory((samples, n_players), np.dtype(np.float64), "lower nsamples")

        def estimate(subgame: Subgame) -> Estimate:
            estimator = self._estimator(len(subgame.players), **options)
            return _refine(estimator, subgame, _stages(estimator, budget, tolerance, n_players), tolerance)

        diagnostics = {"nsamples": np.zeros(len(game.rows), np.int64)}
        if tolerance is not None:
            diagnostics["converged"] = np.ones(len(game.rows), bool)
        # Whether there are errors must not depend on the rows, or the parts of one job would differ.
        full = self._estimator(max(self._n_players if game.imputer is None else n_players, 1), **options)
        is_exact = tolerance is None and _draws(full, budget, tolerance) == full.most
        return self._explain(
            game,
            estimate,
            self._method,
            samples + 1,
            checks,
            with_errors=not is_exact,
            diagnostics=diagnostics,
        )


def _refine(
    estimator: Estimator, subgame: Subgame, stages: tuple[int, ...], tolerance: float | None
) -> Estimate:
    """Takes each row through the stages, until all its standard errors are within the tolerance."""
    empty, full = subgame.ends()
    xp, total, left = module_of(full), full - empty, np.arange(len(full))
    values, errors = (xp.zeros((len(left), len(subgame.players), total.shape[1])) for _ in range(2))
    spent, converged, parts = np.zeros(len(left), np.int64), np.zeros(len(left), bool), []
    for count in range(1, len(stages) + 1):
        rest = subgame.of_rows(left)
        parts.append(estimator.observe(rest, stages[:count], total[left]))
        observed = xp.concatenate(parts, axis=1)
        values[left], errors[left] = estimator.estimate(rest, stages[:count], observed, total[left])
        spent[left] = estimator.cost * stages[count - 1]
        if tolerance is None:
            break
        converged[left] = runtime.to_host(errors[left].max(axis=(1, 2))) <= tolerance
        parts, left = [observed[np.flatnonzero(~converged[left])]], left[~converged[left]]
        if not len(left):
            break
    return Estimate(values, errors, {"nsamples": spent, "converged": converged})


def _draws(estimator: Estimator, budget: Budget, tolerance: float | None) -> int:
    if isinstance(budget, str):
        return min(estimator.usual * (1 if tolerance is None else _TOLERANCE_ALLOWANCE), estimator.most)
    return min(int(budget) // estimator.cost, estimator.most)


def _stages(estimator: Estimator, budget: Budget, tolerance: float | None, n_players: int) -> tuple[int, ...]:
    """The running counts of draws after which the errors are looked at. Each about doubles the last."""
    stages = [_draws(estimator, budget, tolerance)]
    if stages[0] < estimator.fewest:
        raise InputError(
            f"nsamples={budget} is too small to identify {n_players} players' values and their errors: "
            f"it must be at least {estimator.fewest * estimator.cost}"
        )
    while tolerance is not None and stages[0] // 2 >= max(estimator.usual // 2, 2 * estimator.fewest):
        stages.insert(0, stages[0] // 2)
    return tuple(stages)


def _most_active(game: Game) -> int:
    blocks = row_slices(len(game.rows), 64 * BLOCK_ROWS)
    return max([1, *(int(game.active_players(rows).sum(axis=1).max()) for rows in blocks)])


def _check_sampling(nsamples: Any, tolerance: Any) -> None:
    if not (isinstance(nsamples, str) and nsamples == "auto"):
        whole_number('nsamples, unless it is "auto",', nsamples)
    if tolerance is not None:
        real_number("tolerance", tolerance)
