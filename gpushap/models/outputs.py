"""The function that is explained when a model object must be called.

Which output that is depends on the model and never on the method, so it is the one that the tree and
linear explainers give: the raw margin of a boosted or linear model, and otherwise the prediction.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpushap.data.table import as_table
from gpushap.errors import InputError, ModelError
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.forest import Forest
from gpushap.models.importing import import_forest, is_tree_model
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.onnx_graph import OnnxFunction, classes_of, input_names, is_onnx
from gpushap.models.pipeline import is_pipeline, split_pipeline
from gpushap.models.scale_names import raw_scale
from gpushap.models.shells import models_within

Function = Callable[[Any], Any]
_RAW_OPTIONS: dict[str, dict[str, Any]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}
_METHOD_SCALES = {"predict_proba": "probability", "decision_function": "raw", "predict": "prediction"}


def library_of(definition: Any) -> str:
    """The top-level package of a class or function."""
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def column_names(model: Any, data: Any) -> tuple[str, ...] | None:
    """The names of the columns that a model was trained on, if any, spelled as `data` spells them."""
    libraries = set(map(library_of, type(model).__mro__))
    if is_onnx(model):
        stored: Any = input_names(model)
    elif "catboost" in libraries:
        stored = model.feature_names_
    elif type(model).__name__ == "Booster" and libraries & {"lightgbm", "xgboost"}:
        stored = model.feature_name() if "lightgbm" in libraries else model.feature_names
    else:
        stored = getattr(model, "feature_names_in_", None)
    names = () if stored is None else tuple(map(str, stored))
    if all(name in (str(j), f"Column_{j}") for j, name in enumerate(names)):  # made up by the library
        return None
    within = list(models_within(model))
    if not any("lightgbm" in map(library_of, type(each).__mro__) for each in within):
        return names
    # LightGBM stores a space as an underscore, and a wrapper may take its names from there.
    given = [name for each in within[1:] for name in getattr(each, "feature_names_in_", ()) if " " in name]
    given += list(getattr(data, "column_names", getattr(data, "columns", ())))
    spelled = {str(name).replace(" ", "_"): str(name) for name in given}
    return tuple(spelled.get(name, name) for name in names)


def output_function(model: Any, model_output: str) -> Function:
    """`model_output` is "auto", "raw", "probability" or "response"."""
    if is_pipeline(model):
        steps, last = split_pipeline(model)
        return partial(_after, steps, output_function(last, model_output))
    if is_onnx(model):
        return _onnx_function(model, model_output)
    if not any(hasattr(model, name) for name in ("predict", "predict_proba", "decision_function")):
        raise ModelError(
            f"{type(model).__name__} is not a model: pass a function of a table, a PyTorch module, "
            "or a fitted estimator with a predict method"
        )
    _require_fitted(model)
    has_margin = is_tree_model(model) or is_linear_model(model)
    if model_output == "raw" or (model_output == "auto" and has_margin):
        return _raw_function(model)
    if hasattr(model, "predict_proba"):
        return partial(_positive_class, model) if has_margin else model.predict_proba
    if model_output == "probability":
        raise InputError(
            f'model_output="probability" needs predict_proba, which {type(model).__name__} lacks'
        )
    return model.decision_function if hasattr(model, "decision_function") else _predict_function(model)


def scale_of(function: Any, owner: Any) -> str | None:
    """Of one of those functions, or of the user's own. Nothing is known of a plain function's output."""
    called = function.func if isinstance(function, partial) else function
    if called is _after:
        return scale_of(function.args[1], split_pipeline(owner)[1])
    if called is _affine or called is _forest_output:
        return raw_scale(import_linear(owner) if called is _affine else function.args[0])
    if isinstance(function, OnnxFunction):
        return "prediction" if classes_of(owner) is None else "probability"
    if called is not function and not callable(owner) and function.keywords in _RAW_OPTIONS.values():
        return "log-odds" if hasattr(owner, "predict_proba") else "raw"
    if called is _positive_class:
        return "probability"
    return (
        _METHOD_SCALES.get(function.__name__)
        if inspect.ismethod(function)
        else getattr(function, "_scale_name", None)
    )


def _onnx_function(model: Any, model_output: str) -> Function:
    if model_output == "raw" and classes_of(model) is not None:
        raise InputError(
            'model_output="raw" cannot be used: this ONNX classifier gives only its probabilities'
        )
    if model_output == "probability" and classes_of(model) is None:
        raise InputError(
            'model_output="probability" needs a classifier, and this ONNX model names no classes'
        )
    return OnnxFunction(model)


def _require_fitted(model: Any) -> None:
    if library_of(type(model)) == "sklearn":
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError:
            raise unfitted(model) from None


def _raw_function(model: Any) -> Function:
    if is_linear_model(model):
        network = import_linear(model)
        return partial(_affine, network.weights[0], network.biases[0])
    if is_tree_model(model):
        try:
            return partial(_forest_output, import_forest(model))
        except NotAForest:
            for library in map(library_of, type(model).__mro__):
                if library in _RAW_OPTIONS:
                    return partial(_predict_function(model), **_RAW_OPTIONS[library])
    if hasattr(model, "decision_function"):
        return model.decision_function
    if hasattr(model, "predict_proba"):
        if is_tree_model(model):
            return model.predict_proba
        raise InputError(f'model_output="raw" needs decision_function, which {type(model).__name__} lacks')
    return model.predict


def _predict_function(model: Any) -> Function:
    if library_of(type(model)) == "xgboost" and type(model).__name__ == "Booster":
        return partial(_booster_predict, model)
    return model.predict


def _booster_predict(booster: Any, X: Any, **options: Any) -> Any:
    import xgboost

    return booster.predict(xgboost.DMatrix(X, enable_categorical=True), **options)


def _after(steps: Any, function: Function, X: Any) -> Any:
    return function(steps.transform(X))


def _affine(weights: Any, intercept: Any, X: Any) -> Any:
    return (X if hasattr(X, "tocsr") else np.asarray(X, np.float64)) @ weights + intercept


def _forest_output(forest: Forest, X: Any) -> Any:
    return forest.raw_output(as_table(X, forest.schema).matrix())


def _positive_class(model: Any, X: Any) -> Any:
    """Probabilities in the shape of the raw output: one column for two boosted or linear classes."""
    probabilities = model.predict_proba(X)
    has_one_margin = library_of(type(model)) != "sklearn" or hasattr(model, "decision_function")
    return probabilities[:, 1] if probabilities.shape[1] == 2 and has_one_margin else probabilities
