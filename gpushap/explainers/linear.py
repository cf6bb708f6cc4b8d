"""Exact Shapley values for linear models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpushap.coalitions.engine import Engine
from gpushap.explainers.coalition import EngineExplainer, check_sums
from gpushap.explainers.habits import with_masker, with_shaps_keywords
from gpushap.models.encoded_linear import EncodedLinear
from gpushap.models.linear import import_linear
from gpushap.models.shells import is_shell
from gpushap.results.building import expected_value, require_range
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.runtime.memory import require_memory, tile_bytes
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.settings import resolve_settings
from gpushap.validation import Groups, require_choice
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import in_threads, row_slices


class LinearExplainer(EngineExplainer):
    """coefficient × (value − the background's mean), on the scale of the margin: log-odds for a classifier.

    `model` is a linear model of scikit-learn, or a pair (coefficients, intercept). It may be in a search, or
    behind a Pipeline's encoders if they treat each column by itself.
    """

    _encoded: EncodedLinear | None = None

    @with_masker
    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        *,
        model_output: str = "auto",
        feature_perturbation: str | None = None,
        device: str = "auto",
        precision: str = "float32",
        n_jobs: int | None = None,
        groups: Groups | None = None,
        progress: bool | None = None,
    ) -> None:
        require_choice("model_output, for linear values,", model_output, ("auto", "raw"))
        require_choice(
            "feature_perturbation, for linear values,", feature_perturbation, (None, "interventional")
        )
        self.settings = resolve_settings(device, precision, n_jobs, progress)
        if is_shell(model):
            self._encoded = EncodedLinear(model)
            self._engine = engine = Engine(
                self._encoded, data, self.settings, feature_names=feature_names, groups=groups
            )
            self._encoded.require_agreement(
                model, _table_of(engine, engine.evaluator, engine.background[:32])
            )
            parts = row_slices(len(engine.weights), self._block_rows)
            terms = (self._terms(engine.evaluator, engine.background[part]) for part in parts)
            self._mean = sum(
                np.einsum("r,rck->ck", engine.weights[part], own)
                for part, own in zip(parts, terms, strict=True)
            )
            return
        slopes = import_linear(model).weights[0]
        self._engine = engine = Engine(model, data, self.settings, feature_names=feature_names, groups=groups)
        self._slopes = slopes[engine.order]  # (columns, outputs)
        # Measured from one row, a constant column's mean is exact.
        origin = engine.background[0].astype(np.float64)
        self._mean = origin + np.einsum("r,rc->c", engine.weights, engine.background - origin)

    @property
    def _block_rows(self) -> int:
        size = 8 * len(self._engine.order) * self._engine.n_outputs
        return max(tile_bytes(self.settings.device == "cuda" and self._encoded is None) // size, 1)

    def _terms(self, evaluator: Any, rows: AnyArray) -> Array:
        assert self._encoded is not None
        return self._encoded.terms(_table_of(self._engine, evaluator, rows))[:, self._engine.order]

    @property
    def expected_value(self) -> float | Array:
        """The mean margin on the background."""
        return expected_value(self._engine.base)

    @with_shaps_keywords
    def __call__(self, X: Any, *, first_row: int = 0, check_additivity: bool = False) -> Explanation:
        """Rows are numbered from `first_row`."""
        engine, game = self._engine, self._engine.game(X, first_row)
        shape = (len(game.rows), len(engine.players.names), engine.n_outputs)
        require_memory(shape, self.settings.dtype, "use gpushap.explain_file, or fewer rows")
        values = engine.xp.empty(shape, self.settings.dtype)
        mean, of_column = engine.place(self._mean), engine.players.of_column
        slopes = None if self._encoded else engine.place(self._slopes)
        _, leaders = np.unique(of_column, return_index=True)
        followers = np.setdiff1d(np.arange(len(of_column)), leaders).tolist()

        def fill(rows: slice) -> int:
            if slopes is None:
                terms = engine.place(self._terms(game.evaluator, game.rows[rows])) - mean
            else:
                terms = (game.rows[rows] - mean)[:, :, None] * slopes
            for column in followers:
                terms[:, int(leaders[of_column[column]])] += terms[:, column]
            values[rows] = terms[:, leaders] if followers else terms
            return len(terms)

        threads = self.settings.threads if self.settings.device == "cpu" else 1
        with progress_bar(shape[0], self.settings.progress) as advance:
            for done in in_threads(fill, row_slices(shape[0], self._block_rows), threads):
                advance(done)
        if values.dtype == np.float32 and (self._encoded or np.abs(self._slopes).max() > 1e15):
            require_range(values)
        check_sums(game, values, engine.base, check_additivity)
        return game.explanation(values, engine.base, "linear")


def _table_of(engine: Engine, evaluator: Any, rows: AnyArray) -> Any:
    return evaluator.table_of(on_host(rows)[:, engine.columns.column_of])
