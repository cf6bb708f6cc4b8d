"""The tree engine, with the shapes and dtypes of `shap.TreeExplainer`."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpushap.errors import ModelError
from gpushap.explainers.tree import TreeExplainer
from gpushap.integrations.handover import REFUSALS, Arguments, Options, Uncovered, decline_if
from gpushap.integrations.rounding import without_residue
from gpushap.models.importing import import_forest, is_tree_model
from gpushap_kernels.arrays import Array

# shap passes these libraries' models back to them if there is no background, and so takes on their habits.
_NATIVE_VALUES = ("xgboost", "lightgbm", "catboost")


@dataclass(frozen=True)
class TreeStandIn:
    """Answers for one of shap's explainers. Without an engine, it declines every call for `reason`."""

    engine: TreeExplainer | None = None
    reason: str = ""

    def shap_values(self, explainer: Any, call: Arguments) -> Array:
        engine, output = self._engine(explainer, call), explainer.model.model_output
        decline_if(call["approximate"], "approximate=True")
        library = _native_library(explainer)
        decline_if(library == "lightgbm" and scipy.sparse.issparse(call["X"]), "LightGBM's sparse results")
        y = call["y"] if output == "log_loss" else None
        values = engine.shap_values(_rows(call["X"], explainer), y)
        if library:
            explainer.expected_value = _native_base(engine)
        return np.stack([-values, values], axis=-1) if output == "probability_doubled" else values

    def shap_interaction_values(self, explainer: Any, call: Arguments) -> Array | list[Array]:
        engine, library = self._engine(explainer, call), _native_library(explainer)
        decline_if(explainer.model.model_output != "raw", "interactions of an output other than the raw one")
        several = engine.forest.n_outputs > 1
        values = without_residue(engine.shap_interaction_values(_rows(call["X"], explainer)), several)
        if library == "catboost":
            return list(np.moveaxis(values, -1, 0)) if several else values
        if library == "xgboost" or several:
            explainer.expected_value = _native_base(engine)
        return values

    def _engine(self, explainer: Any, call: Arguments) -> TreeExplainer:
        if self.engine is None:
            raise Uncovered(self.reason)
        decline_if(call["tree_limit"] not in (None, explainer.model.tree_limit or -1), "a tree_limit")
        return self.engine


def refuse_if_fatal(call: Arguments) -> None:
    """Given a background, shap's constructor writes past the end of its arrays for these models."""
    model = call["model"]
    is_catboost = isinstance(model, getattr(sys.modules.get("catboost"), "CatBoost", ()))
    if (
        is_catboost
        and call["data"] is not None
        and model.is_fitted()
        and np.size(model.get_scale_and_bias()[1]) > 1
    ):
        raise ModelError(
            "shap corrupts memory on a CatBoost model with several outputs and a background: "
            "use gpushap.TreeExplainer, or leave the background out"
        )


def stand_in_for(explainer: Any, model: Any, options: Options) -> TreeStandIn:
    """For a newly built `shap.TreeExplainer`, whose base value it corrects to go with gpushap's values."""
    try:
        engine = _engine_for(explainer, model, options)
    except REFUSALS as reason:
        return TreeStandIn(reason=str(reason))
    output = explainer.model.model_output
    if output == "probability_doubled":
        explainer.expected_value = [1 - np.float64(engine.expected_value), np.float64(engine.expected_value)]
    elif output != "log_loss" and explainer.expected_value is not None:  # for a loss, it is a function of y
        theirs, ours = np.asarray(explainer.expected_value), np.array(engine.expected_value)
        shape = theirs.shape if theirs.size == ours.size else ours.shape
        explainer.expected_value = ours.astype(theirs.dtype).reshape(shape)[()]
    return TreeStandIn(engine)


def _engine_for(explainer: Any, model: Any, options: Options) -> TreeExplainer:
    decline_if(not is_tree_model(model), f"gpushap does not read a {type(model).__name__}")
    decline_if(
        explainer.data is not None and explainer.feature_perturbation != "interventional",
        "path-dependent values with covers taken from a background",
    )
    background = explainer.data
    if background is not None and explainer.masker.output_dataframe:
        background = pd.DataFrame(background, columns=explainer.masker.feature_names).infer_objects()
    return TreeExplainer(
        import_forest(_at_best_round(model)),
        background,
        explainer.model.model_output.removesuffix("_doubled"),
        precision="float32" if _native_library(explainer) == "xgboost" else "float64",
        progress=False,
        **options,
    )


def _at_best_round(model: Any) -> Any:
    """shap explains an early-stopped Booster at its best round, although its `predict` uses them all."""
    is_booster = isinstance(model, getattr(sys.modules.get("xgboost"), "Booster", ()))
    return model[: model.best_iteration + 1] if is_booster and hasattr(model, "best_iteration") else model


def _native_library(explainer: Any) -> str | None:
    library = explainer.model.model_type
    return library if explainer.data is None and library in _NATIVE_VALUES else None


def _native_base(engine: TreeExplainer) -> Any:
    """A call turns shap's `expected_value` into a scalar or a list, and its callers rely on that."""
    base = np.array(engine.expected_value, engine.settings.dtype)
    return list(base) if base.ndim else base[()]


def _rows(X: Any, explainer: Any) -> Any:
    decline_if(isinstance(X, getattr(sys.modules.get("catboost"), "Pool", ())), "a CatBoost Pool")
    matrix_type = getattr(sys.modules.get("xgboost"), "DMatrix", ())
    if not isinstance(X, matrix_type):
        decline_if(_native_library(explainer) and getattr(X, "ndim", 2) == 1, "a row with no row axis")
        return X
    # Only a plain DMatrix gives back the very cells that the model would read.
    marker = getattr(explainer.model, "_xgb_dmatrix_props", {}).get("missing", np.nan)
    decline_if(
        type(X) is not matrix_type or "c" in (X.feature_types or ()) or not pd.isna(marker),
        "a DMatrix with quantiles, categories or a missing-value marker",
    )
    decline_if(X.get_base_margin().size, "a DMatrix with a base margin")
    return X.get_data()
