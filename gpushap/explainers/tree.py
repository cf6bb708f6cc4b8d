"""Exact Shapley values for tree models."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpushap.errors import InputError
from gpushap.explainers.base import expected_value, make_explanation, squeeze_output
from gpushap.explainers.tree_baseline import background_baseline, cover_baseline
from gpushap.explainers.tree_scales import choose_scale, read_targets
from gpushap.explainers.tree_solver import Job, Solver
from gpushap.explanation import Explanation, on_host
from gpushap.models.importing import import_forest
from gpushap.players import Groups, find_players, read_interactions
from gpushap.progress import progress_bar
from gpushap.settings import require_choice, resolve_settings
from gpushap.tables.table import Table, as_table
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

Interactions: TypeAlias = bool | int | Sequence[tuple[str | int, str | int]]


class TreeExplainer:
    """Exact values for a model of XGBoost, LightGBM, CatBoost or scikit-learn.

    Without `data`, an absent feature follows the training rows down each split (path-dependent values).
    With it, an absent feature takes each background row's value in turn (interventional values), and the
    whole background is used. `model_output` is "raw", "probability", "response" or "log_loss".
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Sequence[str] | None = None,
        *,
        device: str = "auto",
        precision: str = "float32",
        n_jobs: int | None = None,
        groups: Groups | None = None,
        progress: bool | None = None,
    ) -> None:
        _check_perturbation(feature_perturbation, data is not None)
        self.settings = resolve_settings(device, precision, n_jobs, progress)
        self.forest = forest = import_forest(model)
        self._scale = choose_scale(forest, model_output)
        if data is None and self._scale is not None:
            raise InputError(f'model_output="{model_output}" needs a background: pass one as `data`')
        if data is None:
            self._baseline = cover_baseline(forest)
        else:
            self._baseline = background_baseline(forest, data, self._scale is not None, self.settings.threads)
        self._names = None if feature_names is None else tuple(map(str, feature_names))
        if self._names is not None and len(self._names) != forest.schema.n_features:
            raise InputError(
                f"the model has {forest.schema.n_features} features, but {len(self._names)} names were given"
            )
        self._groups = groups
        if groups is not None and (known := self._names or self._baseline.schema.names):
            find_players(known, groups)  # so that a fault shows now, not at the first call
        self._latest: tuple[object, Solver] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}

    @property
    def expected_value(self) -> float | Array:
        """The base value of each output or, for a classifier's loss, of each true class."""
        forest, scale, target = self.forest, self._scale, None
        if scale is not None and scale.is_loss:
            if scale.link.function == "identity" or (
                scale.link.function == "logistic" and forest.n_outputs > 1
            ):
                raise AttributeError(
                    "this loss has a base value for each y: read explainer(X, y).base_values"
                )
            target = np.eye(max(forest.n_outputs, 2))[:, -forest.n_outputs :]
        return expected_value(self._baseline.base_values(scale, forest.intercept[None], target).ravel())

    def shap_values(self, X: Any, y: Any = None, *, offset: Any = None) -> AnyArray:
        """(rows, features), with a last axis if there are several outputs. `y` is for "log_loss"."""
        return self._array(Solver.values, X, y, offset)

    def shap_interaction_values(self, X: Any, y: Any = None, *, offset: Any = None) -> AnyArray:
        """(rows, features, features), with a last axis if there are several outputs."""
        return self._array(Solver.matrices, X, y, offset)

    def interacting_pairs(self, X: Any) -> Array:
        """The positions (pairs, 2), among the features of `X`, of the only pairs that can interact."""
        return self._solver(as_table(X, self._baseline.schema)).interacting_pairs()

    def __call__(
        self,
        X: Any,
        y: Any = None,
        *,
        interactions: Interactions = False,
        offset: Any = None,
        first_row: int = 0,
    ) -> Explanation:
        """`interactions` is True for the whole matrix, a list of pairs, or a count of the strongest pairs.

        `offset` is each row's `base_margin` or `init_score`. Rows are numbered from `first_row`.
        """
        table, shift, target = self._read(X, y, offset)
        solver, pair_values = self._solver(table), None
        names = solver.players.names
        wanted = read_interactions(interactions, names)
        ranks = isinstance(wanted, int) and not isinstance(wanted, bool)
        with progress_bar(table.n_rows * (1 + ranks), self.settings.progress) as advance:
            job = self._job(table, shift, target, advance)
            if isinstance(wanted, bool):
                values, pairs = solver.matrices(job) if wanted else solver.values(job), None
            else:
                pairs = solver.strongest_pairs(job, wanted) if isinstance(wanted, int) else wanted
                values, pair_values = solver.values_and_pairs(job, pairs)
        base = self._baseline.base_values(self._scale, shift, target)
        base = np.broadcast_to(base, (table.n_rows, values.shape[-1])).copy()
        explanation = make_explanation(
            values,
            runtime.to_device(base) if table.on_device else base,
            table.inputs,
            solver.players,
            self.forest.output_names if values.shape[-1] == self.forest.n_outputs else None,
            first_row,
            pair_values=pair_values,
            pairs=None if pairs is None else [(names[i], names[j]) for i, j in pairs],
            method="tree" if self._baseline.reference is None else "tree_interventional",
            device=self.settings.device,
        )
        return explanation[0] if table.single else explanation

    def _pair_blocks(self, X: Any, cells: int) -> Iterator[tuple[slice, AnyArray, AnyArray]]:
        """For analyses: `Solver.pair_blocks`."""
        table, shift, target = self._read(X, None, None)
        with progress_bar(table.n_rows, self.settings.progress) as advance:
            yield from self._solver(table).pair_blocks(self._job(table, shift, target, advance), cells)

    def _array(self, solve: Callable[[Solver, Job], AnyArray], X: Any, y: Any, offset: Any) -> AnyArray:
        table, shift, target = self._read(X, y, offset)
        with progress_bar(table.n_rows, self.settings.progress) as advance:
            values = squeeze_output(solve(self._solver(table), self._job(table, shift, target, advance)))
        return values[0] if table.single else values

    def _read(self, X: Any, y: Any, offset: Any) -> tuple[Table, Array, Array | None]:
        """The rows, what each adds to the sum of its trees, and their targets."""
        table, forest, scale = as_table(X, self._baseline.schema), self.forest, self._scale
        if (y is None) == (scale is not None and scale.is_loss):
            raise InputError(
                'model_output="log_loss" needs the true labels: pass them as `y`'
                if y is None
                else '`y` is used only with model_output="log_loss"'
            )
        target = None if y is None or scale is None else read_targets(forest, scale, y, table.n_rows)
        if offset is None:
            return table, forest.intercept[None], target
        shift = _read_offset(offset, table, forest.n_outputs)
        return table, shift if forest.offset_replaces_intercept else shift + forest.intercept, target

    def _job(
        self, table: Table, shift: Array, target: Array | None, advance: Callable[[float], object]
    ) -> Job:
        rescale = None if self._scale is None else self._baseline.rescale(self._scale, shift, target)
        return Job(table, slice(0, table.n_rows), advance, rescale, self.settings.device, table.on_device)

    def _solver(self, table: Table) -> Solver:
        key, latest = (table.names, table.order.tobytes()), self._latest
        if latest is None or latest[0] != key:
            names = table.names if self._names is None else [self._names[j] for j in table.order]
            scale, outputs = self._scale, None
            if scale is not None:
                outputs = 1 if scale.is_loss and scale.link.function == "softmax" else self.forest.n_outputs
            players, reference = find_players(names, self._groups), self._baseline.reference
            solver = Solver(self.forest, players, table.order, reference, outputs, self.settings)
            latest = self._latest = key, solver
        return latest[1]


def _check_perturbation(choice: str, has_background: bool) -> None:
    require_choice("feature_perturbation", choice, ("auto", "interventional", "tree_path_dependent"))
    if choice == "interventional" and not has_background:
        raise InputError('feature_perturbation="interventional" needs a background: pass one as `data`')
    if choice == "tree_path_dependent" and has_background:
        raise InputError('feature_perturbation="tree_path_dependent" uses no background: leave `data` out')


def _read_offset(offset: Any, table: Table, n_outputs: int) -> Array:
    try:
        shift = np.asarray(on_host(offset), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the offset must hold numbers: {error}") from None
    shape = (table.n_rows, n_outputs)
    given = (1,) * table.single + shift.shape if shift.shape != shape else shape
    if shape not in (given, (*given, 1), (*shift.shape, 1)):
        raise InputError(
            f"there are {shape[0]} rows and {n_outputs} outputs, but the offset has the shape {shift.shape}"
        )
    if not np.isfinite(shift).all():
        raise InputError("the offset holds a missing or infinite value")
    return shift.reshape(shape)
