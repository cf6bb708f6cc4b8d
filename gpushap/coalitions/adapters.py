"""Decides how a user's model is evaluated, and which of its outputs is meant."""

import inspect
import sys
from typing import Any

from gpushap.coalitions.evaluator import Evaluator
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.coalitions.heads import Head
from gpushap.coalitions.networks import NetworkEvaluator
from gpushap.coalitions.opaque import OpaqueEvaluator
from gpushap.coalitions.wrapped import WrappedEvaluator
from gpushap.data.shapes import Layout
from gpushap.data.table import as_table
from gpushap.errors import InputError, ModelError
from gpushap.models.assembly import Unwrapped
from gpushap.models.errors import NotAForest, refuse_path
from gpushap.models.forest import Forest
from gpushap.models.importing import import_forest, is_tree_model
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.mlp import Network, import_mlp, is_mlp
from gpushap.models.outputs import column_names, library_of, output_function, scale_of
from gpushap.models.shells import core_of, is_shell, kind_of, models_within
from gpushap.models.unwrapping import final_model, holds_trees, unwrap
from gpushap.models.wrapper_check import require_agreement
from gpushap.runtime.settings import Settings
from gpushap.validation import require_choice

OUTPUTS = ("auto", "raw", "probability", "response")
_METHODS = ("predict", "predict_proba", "decision_function")
_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")


def make_evaluator(
    model: Any,
    data: Any,
    model_output: str,
    settings: Settings,
    batch_size: int | None,
    layout: Layout | None,
) -> Evaluator:
    owner, is_function = owner_of(model, model_output)
    if layout is None and (found := compiled(model, model_output) or _shelled(model, model_output)):
        inner, head = found
        if isinstance(inner, Forest):
            return ForestEvaluator(inner, head, settings, batch_size)
        return NetworkEvaluator(inner, head, settings, batch_size)
    if layout is None and (wrapped := _wrapped(model, model_output, data)) is not None:
        return WrappedEvaluator(*wrapped, settings, batch_size, data, column_names(owner, data))
    function = model if is_function else output_function(model, model_output)
    evaluator = OpaqueEvaluator(function, owner, data, settings, batch_size, layout)
    evaluator.scale = scale_of(function, owner)
    return evaluator


def owner_of(model: Any, model_output: str) -> tuple[Any, bool]:
    """What the model belongs to, and whether it is to be called as it is."""
    require_choice("model_output", model_output, OUTPUTS)
    refuse_path(model)
    owner = model.__self__ if inspect.ismethod(model) else model
    is_function = owner is not model or (callable(model) and not hasattr(model, "predict"))
    if is_function and model_output != "auto":
        raise InputError(
            f'model_output="{model_output}" needs the model itself: a function is explained as it is'
        )
    return owner, is_function


def compiled(model: Any, model_output: str = "auto") -> tuple[Forest | Network, Head] | None:
    """The model in a form that the engine evaluates by itself, if it has one."""
    if not inspect.ismethod(model):
        inner = _imported(model)
        return None if inner is None else (inner, _head_of_object(inner, model, model_output))
    owner, name = model.__self__, model.__name__
    # A method that a subclass has overridden may do anything.
    if name not in _METHODS or library_of(model.__func__) not in _LIBRARIES:
        return None
    try:
        inner = _imported(owner)
    except ModelError:  # a model that cannot be read can still be called
        return None
    head = None if inner is None else _head_of_method(inner, owner, name)
    return None if inner is None or head is None else (inner, head)


def method_of(wrapper: Any, model_output: str) -> str | None:
    """The method of a wrapper that `model_output` means. None for its inner model's raw output."""
    methods = [name for name in ("predict_proba", "decision_function", "predict") if hasattr(wrapper, name)]
    if model_output == "raw" and methods[0] == "predict_proba":
        return "decision_function" if "decision_function" in methods else None
    return methods[0]


def _shelled(model: Any, model_output: str) -> tuple[Forest | Network, Head] | None:
    """For a linear model or a network in a search or the like, which hands each call on to it."""
    owner = model.__self__ if inspect.ismethod(model) else model
    if not is_shell(owner) or not (is_linear_model(core := core_of(owner)) or is_mlp(core)):
        return None
    if any(kind_of(each) in ("Pipeline", "RFE", "RFECV") for each in models_within(owner)):
        return None
    name = method_of(owner, model_output) if owner is model else model.__name__
    is_offered = name is not None and (model_output != "probability" or name == "predict_proba")
    return compiled(getattr(core, name or "", None)) if is_offered else None


def _wrapped(model: Any, model_output: str, data: Any) -> tuple[Unwrapped, Head] | None:
    """For trees in a Pipeline or a wrapper, where the output that is meant is one that they give."""
    owner = model.__self__ if inspect.ismethod(model) else model
    if kind_of(owner) is None or is_tree_model(owner) or not holds_trees(owner):
        return None
    last = final_model(owner)
    try:
        if is_tree_model(last):
            found = (
                compiled(last, model_output)
                if owner is model
                else compiled(getattr(last, model.__name__, None))
            )
            unwrapped, head = unwrap(owner), found and found[1]
        else:
            name = method_of(last, model_output) if owner is model else model.__name__
            unwrapped = unwrap(owner, raw=name in (None, "decision_function"))
            head = _head_of_wrapper(unwrapped, last, name)
            head = None if model_output == "probability" and name != "predict_proba" else head
        require_agreement(unwrapped, as_table(data, unwrapped.schema))
    except (NotAForest, InputError):
        return None
    return None if head is None or unwrapped.lookups else (unwrapped, head)


def _head_of_wrapper(unwrapped: Unwrapped, wrapper: Any, name: str | None) -> Head | None:
    forest = unwrapped.forest
    if name is None or name == "decision_function":
        return Head() if name is None or unwrapped.decides else None
    if forest.link is None:
        return None
    if name == "predict_proba":
        is_single = forest.link.n_outputs(forest.n_outputs) == 1
        return None if forest.classes is None else Head(forest.link, is_single and len(forest.classes) == 2)
    return (
        Head(forest.link) if name == "predict" and sys.modules["sklearn.base"].is_regressor(wrapper) else None
    )


def _imported(model: Any) -> Forest | Network | None:
    if is_linear_model(model):
        return import_linear(model)
    if is_mlp(model):
        return import_mlp(model)
    try:
        return import_forest(model) if is_tree_model(model) else None
    except NotAForest:
        return None


def _head_of_object(inner: Forest | Network, model: Any, model_output: str) -> Head:
    if model_output == "raw" or (model_output == "auto" and not is_mlp(model)):
        return Head()
    if inner.link is None:
        raise InputError(
            f'model_output="{model_output}" cannot be used, because gpushap does not know how this '
            "model turns its raw output into a prediction: pass its predict or predict_proba as the model"
        )
    if model_output == "probability" and inner.classes is None and inner.link.function != "logistic":
        raise InputError('model_output="probability" needs a classifier')
    return Head(inner.link, model_output == "auto" and _is_binary(inner))


def _head_of_method(inner: Forest | Network, owner: Any, name: str) -> Head | None:
    """None where the method is not the link of the raw output: a class label, say, or an outlier flag."""
    is_booster = type(owner).__name__ == "Booster"
    if name == "decision_function":
        return Head() if isinstance(inner, Network) else None
    if inner.link is None:
        return None
    if "xgboost" in map(library_of, type(owner).__mro__):
        from gpushap.models.xgboost import predicts_without_link

        if (objective := predicts_without_link(owner)) == "binary:logitraw":
            return (
                Head(both_classes=True)
                if name == "predict_proba"
                else None
                if hasattr(owner, "predict_proba")
                else Head()
            )
        if objective and is_booster:
            return None
    if name == "predict_proba":
        several_targets = isinstance(getattr(owner, "classes_", None), list)
        return None if several_targets or inner.classes is None else Head(inner.link, _is_binary(inner))
    if is_booster:
        return Head(inner.link)
    base = sys.modules.get("sklearn.base")
    is_regressor = type(owner).__name__.endswith("Regressor") or (
        base and isinstance(owner, base.RegressorMixin)
    )
    return Head(inner.link) if is_regressor and inner.classes is None else None


def _is_binary(inner: Forest | Network) -> bool:
    one_output = inner.output_names is None or len(inner.output_names) == 1
    return one_output and inner.link is not None and inner.link.function == "logistic"
