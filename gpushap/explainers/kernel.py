"""KernelSHAP: Shapley values of any model, by a weighted regression on sampled coalitions."""

from collections.abc import Sequence
from typing import Any

from gpushap.coalitions.conditional import GaussianImputer
from gpushap.coalitions.designs import count_pairs
from gpushap.coalitions.engine import Game
from gpushap.coalitions.enumeration import all_worths, shapley_values
from gpushap.coalitions.intervals import Features
from gpushap.coalitions.regression import Regressions, solve
from gpushap.coalitions.sparsity import Penalty, read_penalty, solve_sparse
from gpushap.coalitions.subgame import Subgame, random_stream
from gpushap.errors import InputError
from gpushap.explainers.habits import with_shaps_keywords
from gpushap.explainers.sampled import Budget, Estimator, SampledExplainer
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import beside, module_of
from gpushap.runtime.memory import tile_bytes
from gpushap.runtime.threads import serial_blas
from gpushap.validation import require_choice
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import runtime

_SPARE_PAIRS = 8  # beyond one for each player, so that there are residuals to take errors from


class KernelExplainer(SampledExplainer):
    """Estimates each row's values from `nsamples` coalitions, and is exact if that covers them all.

    "auto" is 2 × players + 2048. With `tolerance`, a row is sampled until each of its standard errors is at
    most that, or the budget ends. `l1_reg` asks for a sparse explanation: "num_features(k)", "aic", "bic"
    or a lasso's alpha. The other options are those of `ExactExplainer`, and `seed`.

    With `feature_perturbation="conditional"`, absent numeric features are drawn given the present ones, under
    a Gaussian model of the background, from which `categorical_features` are left out.
    """

    _method = "kernel"

    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        link: str = "identity",
        *,
        l1_reg: Any = False,
        feature_perturbation: str = "interventional",
        categorical_features: Features | None = None,
        **options: Any,
    ) -> None:
        self._penalty = read_penalty(l1_reg)
        require_choice(
            "feature_perturbation", feature_perturbation, ("auto", "interventional", "conditional")
        )
        super().__init__(model, data, feature_names, link, **options)
        if feature_perturbation == "conditional":
            if self._engine is None:
                raise InputError('feature_perturbation="conditional" needs a table as the background')
            self._imputer = GaussianImputer(self._engine, categorical_features)
        elif categorical_features is not None:
            raise InputError('categorical_features applies only with feature_perturbation="conditional"')
        self._regressions = Regressions(self._seed)

    @with_shaps_keywords
    def shap_values(
        self,
        X: Any,
        nsamples: Budget | None = None,
        l1_reg: Any = None,
        *,
        tolerance: float | None = None,
        check_additivity: bool = False,
    ) -> AnyArray:
        """Just the values: (rows, features), with a last axis if there are several outputs."""
        return self(
            X, nsamples=nsamples, l1_reg=l1_reg, tolerance=tolerance, check_additivity=check_additivity
        ).values

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        *,
        nsamples: Budget | None = None,
        l1_reg: Any = None,
        tolerance: float | None = None,
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Explanation:
        """`nsamples`, `l1_reg` and `tolerance` replace those that the explainer was made with."""
        penalty = self._penalty if l1_reg is None else read_penalty(l1_reg)
        return self._sample(X, nsamples, tolerance, first_row, check_additivity, penalty=penalty)

    def _game(self, X: Any, first_row: int) -> Game:
        game = super()._game(X, first_row)
        if isinstance(game.imputer, GaussianImputer):
            game.imputer.check(game)
        return game

    def _estimator(self, n_players: int, **options: Any) -> Estimator:
        return _PairedRegression(n_players, self._regressions, options["penalty"])


class _PairedRegression:
    """A draw is a coalition with its complement.

    All rows share one design and its factorisation. Each block of rows seats the players in it anew, so that
    the blocks' errors average out in a global summary.
    """

    cost = 2

    def __init__(self, n_players: int, regressions: Regressions, penalty: Penalty | None) -> None:
        self._n_players, self._regressions, self._penalty = n_players, regressions, penalty
        self.most, self.usual = count_pairs(n_players), n_players + 1024
        self.fewest = min(n_players + _SPARE_PAIRS, self.most)

    def observe(self, subgame: Subgame, stages: tuple[int, ...], total: AnyArray) -> AnyArray:
        if self._enumerates(stages):
            return all_worths(subgame)
        done = stages[-2] if len(stages) > 1 else 0
        gpu = runtime.current_device() if subgame.game.evaluator.on_device else None
        members = self._regressions.members(self._n_players, stages, gpu)[done:, self._seats(subgame)]
        worth = subgame.worth(module_of(members).concatenate([members, ~members]))
        return (worth[:, : len(members)] - worth[:, len(members) :]) / 2

    def estimate(
        self, subgame: Subgame, stages: tuple[int, ...], observed: AnyArray, total: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        with serial_blas():
            if self._enumerates(stages):
                values = shapley_values(observed)
                return values, module_of(values).zeros_like(values)
            if self._penalty is None:
                found = self._solve(stages, observed, total, subgame.game.engine.settings.threads)
            else:
                design = self._regressions.design(self._n_players, stages)
                found = solve_sparse(design, runtime.to_host(observed), runtime.to_host(total), self._penalty)
        values, errors = (beside(total, array)[:, self._seats(subgame)] for array in found)
        return values, errors

    def _solve(
        self, stages: tuple[int, ...], observed: AnyArray, total: AnyArray, threads: int
    ) -> tuple[AnyArray, AnyArray]:
        on_device = runtime.is_device_array(total)
        gpu = runtime.current_device() if on_device else None
        factors = self._regressions.factors(self._n_players, stages, gpu)
        threads = 1 if on_device else threads
        together = -(-len(total) // threads)
        if factors.n_leaders:  # each row then has matrices of its own
            together = tile_bytes(True) // factors.terms.nbytes if on_device else 1
        parts = row_slices(len(total), max(together, 1))
        values, errors = zip(
            *in_threads(lambda rows: solve(factors, observed[rows], total[rows]), parts, threads), strict=True
        )
        return module_of(total).concatenate(values), module_of(total).concatenate(errors)

    def _enumerates(self, stages: tuple[int, ...]) -> bool:
        return stages == (self.most,) and (self._penalty is None or self._n_players == 1)

    def _seats(self, subgame: Subgame) -> Array:
        """Each player's column in the design."""
        return random_stream(self._regressions.seed, subgame.block).permutation(self._n_players)
