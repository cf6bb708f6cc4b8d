"""Exact Shapley values for tree models."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpushap.data.background import as_background
from gpushap.data.feature_map import Columns, FeatureMap, header_of, labelled, map_features
from gpushap.data.library_tables import is_sealed, offset_of, opened
from gpushap.data.table import Table, as_table
from gpushap.errors import DeviceError, InputError
from gpushap.explainers.habits import with_shaps_keywords
from gpushap.models.assembly import Unwrapped
from gpushap.models.catboost_values import CatBoostValues, is_catboost
from gpushap.models.errors import NotAForest
from gpushap.models.forest import CoverlessForest, Forest
from gpushap.models.pipeline import is_pipeline
from gpushap.models.unwrapping import is_wrapper, unwrap
from gpushap.models.wrapper_check import require_agreement
from gpushap.results.building import expected_value, make_explanation, require_additive, squeeze_output
from gpushap.results.explanation import Explanation
from gpushap.runtime.settings import resolve_settings
from gpushap.treeshap.baseline import background_baseline, blamed_on_background
from gpushap.treeshap.routes import CatBoostRoute, ForestRoute, Solved, beyond_catboost
from gpushap.treeshap.scales import choose_scale
from gpushap.validation import Groups, Interactions, read_groups, require_choice, whole_number
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime


class TreeExplainer:
    """Exact values for trees of XGBoost, LightGBM, CatBoost, scikit-learn or in ONNX, bare or wrapped.

    Without `data`, an absent feature follows the training rows down each split (path-dependent values).
    With it, an absent feature takes each background row's value in turn (interventional values), and the
    whole background is used. `model_output` is "raw" (or "auto"), "probability", "response" or "log_loss".
    """

    _route: ForestRoute | CatBoostRoute
    _latest: tuple[object, Columns] | None = None
    _catboost: Any = None  # the model, if it can give the values for a Pool that nothing else can read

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
        require_choice("device", device, ("auto", "cpu", "cuda"))
        found = _opened(model, data is not None, model_output in ("auto", "raw"))
        groups, background = read_groups(groups), None
        if isinstance(found, CatBoostValues):
            require_choice("model_output, without a background,", model_output, ("auto", "raw"))
            if groups:
                raise beyond_catboost("groups")
            if device == "cuda":
                raise DeviceError(
                    "CatBoost computes this model's values on the CPU: pass a background to use a GPU"
                )
            self.settings = resolve_settings("cpu", precision, n_jobs, progress)
            self._route = CatBoostRoute(found, self.settings)
        else:
            self.settings = resolve_settings(device, precision, n_jobs, progress)
            background = self._take_forest(found, data, model_output)
        if is_catboost(model) and data is None and not groups and device != "cuda":
            self._catboost = model
        counts_in: Any = "model" if is_pipeline(model) else "rows"
        if is_wrapper(model) or (isinstance(found, Unwrapped) and found.lookups):  # as in the other methods
            counts_in = "model" if background is None else "background"
        self._features = map_features(found.schema, background, feature_names, groups, counts_in)

    def _take_forest(self, model: Unwrapped, data: Any, model_output: str) -> Table | None:
        """Gives the background's table."""
        scale, table, baseline = choose_scale(model.forest, model_output), None, None
        if data is None and scale is not None:
            raise InputError(f'model_output="{model_output}" needs a background: pass one as `data`')
        if data is None and isinstance(model.forest, CoverlessForest):
            raise InputError(
                f"{model.forest.source} does not record how many training rows took each branch, so it "
                "can be explained only against a background: pass some typical rows"
            )
        if data is not None:
            background, threads = as_background(data), self.settings.threads
            with blamed_on_background():
                rows = model.prepared(table := as_table(background.data, model.schema))
                require_agreement(model, table)
            baseline = background_baseline(
                model.forest, rows, background, scale is not None, threads, bool(model.lookups)
            )
        self._route = ForestRoute(model, scale, baseline, self.settings)
        return table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_catboost": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_route" not in state:  # pickled by release 4a39647
            forest, baseline, scale, names, groups = map(
                state.pop, ("forest", "_baseline", "_scale", "_names", "_groups")
            )
            state["_features"] = FeatureMap(baseline.schema, None, names, labelled(groups), "rows")
            state["_route"] = ForestRoute(
                unwrap(forest), scale, baseline.reference and baseline, state["settings"]
            )
        self.__dict__.update(state)

    @property
    def forest(self) -> Forest:
        if not isinstance(self._route, ForestRoute):
            raise AttributeError("this model's values come from CatBoost itself, so it has no forest")
        return self._route.model.forest

    @property
    def expected_value(self) -> float | Array:
        """The base value of each output or, for a classifier's loss, of each true class."""
        return expected_value(self._route.expected_value())

    @with_shaps_keywords
    def shap_values(
        self, X: Any, y: Any = None, *, offset: Any = None, check_additivity: bool = False
    ) -> AnyArray:
        """(rows, features), with a last axis if there are several outputs. `y` is for "log_loss"."""
        return self._array(X, y, offset, False, check_additivity)

    @with_shaps_keywords
    def shap_interaction_values(
        self, X: Any, y: Any = None, *, offset: Any = None, check_additivity: bool = False
    ) -> AnyArray:
        """(rows, features, features), with a last axis if there are several outputs."""
        return self._array(X, y, offset, True, check_additivity)

    def interacting_pairs(self, X: Any) -> Array:
        """The positions (pairs, 2), among the features of `X`, of the only pairs that can interact."""
        return self._for_pairs().solver(self._read(X)[1]).interacting_pairs()

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        y: Any = None,
        *,
        interactions: Interactions = False,
        offset: Any = None,
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Explanation:
        """`interactions` is True for the whole matrix, a list of pairs, or a count of the strongest pairs.

        `offset` is each row's `base_margin` or `init_score`. Rows are numbered from `first_row`.
        """
        if (own := self._for_pool(X)) is not self:
            return own(
                X,
                y,
                interactions=interactions,
                offset=offset,
                first_row=first_row,
                check_additivity=check_additivity,
            )
        X, offset = self._with_offset(X, offset)
        first_row, (table, columns) = whole_number("first_row", first_row, 0), self._read(X)
        wanted = columns.wanted_interactions(interactions)
        solved, output_names = (
            self._solve(table, columns, y, offset, wanted, check_additivity, first_row),
            None,
        )
        n_outputs = solved.values.shape[-1]
        if n_outputs == len(self._route.output_names or ()):  # a loss has one output for all classes
            output_names = self._route.output_names
        base = np.broadcast_to(solved.base_values(), (table.n_rows, n_outputs)).copy()
        explanation = make_explanation(
            solved.values,
            runtime.to_device(base) if runtime.is_device_array(solved.values) else base,
            None if is_sealed(X) else table.inputs,
            columns.players,
            output_names,
            first_row,
            pair_values=solved.pair_values,
            pairs=solved.pairs,
            method=self._route.method,
            device=self.settings.device,
            caveat=self._route.caveat,
            scale=self._route.scale_name,
        )
        return explanation[0] if table.single else explanation

    def _pair_blocks(self, X: Any, cells: int) -> Iterator[tuple[slice, AnyArray, AnyArray]]:
        """For analyses: `Solver.pair_blocks`."""
        return self._for_pairs().pair_blocks(*self._read(X), cells)

    def _array(self, X: Any, y: Any, offset: Any, matrices: bool, check_additivity: bool) -> AnyArray:
        if (own := self._for_pool(X)) is not self:
            return own._array(X, y, offset, matrices, check_additivity)
        X, offset = self._with_offset(X, offset)
        table, columns = self._read(X)
        values = squeeze_output(self._solve(table, columns, y, offset, matrices, check_additivity, 0).values)
        return values[0] if table.single else values

    def _solve(
        self, table: Table, columns: Columns, y: Any, offset: Any, wanted: Any, checks: bool, first_row: int
    ) -> Solved:
        require_choice("check_additivity", checks, (False, True))
        solved = self._route.solve(table, columns, y, offset, wanted)
        if checks:
            require_additive(solved.values, solved.base_values(), solved.outputs(), first_row)
        return solved

    def _for_pool(self, X: Any) -> "TreeExplainer":
        if self._catboost is None or isinstance(self._route, CatBoostRoute) or not is_sealed(X):
            return self
        other, values = copy.copy(self), CatBoostValues(self._catboost, "Only CatBoost can read this Pool")
        other.settings = replace(self.settings, device="cpu")
        other._route, other._latest = CatBoostRoute(values, other.settings), None
        other._route.scale_name = self._route.scale_name
        return other

    def _with_offset(self, X: Any, offset: Any) -> tuple[Any, Any]:
        """A DMatrix or a Pool may bring its own."""
        if (own := offset_of(X)) is None:
            return X, offset
        if offset is not None:
            raise InputError(f"this {type(X).__name__} has an offset of its own, so leave `offset` out")
        return opened(X, self._features.schema.absent_is_missing), own

    def _read(self, X: Any) -> tuple[Table, Columns]:
        route, latest = self._route, self._latest
        table = (
            route.model.table_of(X)
            if isinstance(route, CatBoostRoute) and is_sealed(X)
            else self._features.read(X)
        )
        header = header_of(table)
        key = header.names, header.order.tobytes(), header.kind
        if latest is None or latest[0] != key:
            latest = self._latest = key, self._features.bind(header)
        return table, latest[1]

    def _for_pairs(self) -> ForestRoute:
        if not isinstance(self._route, ForestRoute):
            raise beyond_catboost("interactions")
        return self._route


def _opened(model: Any, has_background: bool, is_raw: bool) -> Unwrapped | CatBoostValues:
    try:
        return unwrap(model, is_raw)
    except NotAForest as error:
        if has_background or not is_catboost(model):
            raise
        return CatBoostValues(model, str(error))


def _check_perturbation(choice: str, has_background: bool) -> None:
    require_choice("feature_perturbation", choice, ("auto", "interventional", "tree_path_dependent"))
    if choice == "interventional" and not has_background:
        raise InputError('feature_perturbation="interventional" needs a background: pass one as `data`')
    if choice == "tree_path_dependent" and has_background:
        raise InputError('feature_perturbation="tree_path_dependent" uses no background: leave `data` out')
