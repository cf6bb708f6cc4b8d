"""Finds the explainer that reads values off a model's structure, or says why there is none."""

from typing import Any

from gpushap.coalitions.adapters import OUTPUTS, method_of
from gpushap.data.library_tables import is_sealed
from gpushap.errors import InputError
from gpushap.explainers.cliffs import Cliff
from gpushap.explainers.linear import LinearExplainer
from gpushap.explainers.options import build, options_of
from gpushap.explainers.tree import TreeExplainer
from gpushap.models.errors import NotAForest
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.link import Link
from gpushap.models.pipeline import is_pipeline
from gpushap.models.shells import core_of, is_shell
from gpushap.models.unwrapping import final_model, holds_trees, is_wrapper
from gpushap.treeshap.routes import CatBoostRoute

_MANY_BACKGROUND_ROWS = 200
_ANOTHER_SCALE = Cliff(
    "The output that is explained is not a plain sum, so the model is evaluated for each coalition",
    "gpushap.TreeExplainer(model, background) is fast: it explains the raw output or, with "
    'model_output="response", rescales those values to add up to the prediction',
)
_REMEDIES = {
    False: "A linear model is fast behind steps that treat each column by itself",
    True: "The tree models in it are fast by themselves, and a smaller background is quicker",
}


def direct_explainer(model: Any, background: Any, options: dict[str, Any], interactions: bool) -> Any:
    """One that reads the values off the model's structure. Else a `Cliff` if another call could, or None."""
    output, owner = options.get("model_output", "auto"), getattr(model, "__self__", model)
    if is_linear_model(model) and background is not None and not interactions:
        return build(LinearExplainer, (model, background), options) if output in ("auto", "raw") else None
    has_trees = holds_trees(owner)
    if background is None and (owner is not model or not has_trees):
        return None
    is_meant = owner is model or (
        (is_wrapper(owner) or (is_shell(owner) and not is_pipeline(owner)))
        and "model_output" not in options
        and model.__name__ == method_of(final_model(owner), "auto")
    )
    try:
        if not has_trees:
            is_linear = is_meant and not interactions and is_shell(owner) and is_linear_model(core_of(owner))
            return _wrapped_linear(owner, background, options) if is_linear else None
        if not is_meant:
            return _ANOTHER_SCALE
        if background is not None and is_wrapper(owner) and output != "log_loss":
            return _wrapped_trees(owner, background, options)
        explainer = build(TreeExplainer, (model, background), options)
    except NotAForest as error:
        if background is not None:
            return Cliff(str(error), _REMEDIES[has_trees])
        raise NotAForest(f"{error}. Pass a background, and it will be explained as any other model") from None
    # With target statistics, these outputs were released as their own Shapley values.
    is_rescaled = output in ("probability", "response") and explainer._route.caveat
    return _ANOTHER_SCALE if is_rescaled and explainer._route.model.lookups else explainer


def _wrapped_trees(model: Any, background: Any, options: dict[str, Any]) -> Any:
    """A wrapper is explained by its own method, so the tree engine serves where that is a sum of trees."""
    output = options.get("model_output", "auto")
    name = method_of(final_model(model), output)
    is_raw = name in (None, "decision_function")
    if output not in OUTPUTS or (output == "probability" and name != "predict_proba"):
        return None
    try:
        explainer = build(
            TreeExplainer, (model, background), options | {"model_output": "raw" if is_raw else "response"}
        )
    except InputError:  # the other methods take more options, and report a fault of the user's too
        return None
    is_same = (name is None or explainer._route.model.decides) if is_raw else not explainer._route.caveat
    return explainer if is_same else _ANOTHER_SCALE


def _wrapped_linear(model: Any, background: Any, options: dict[str, Any]) -> Any:
    last, output = final_model(model), options.get("model_output", "auto")
    name = None if is_linear_model(last) and output in ("auto", "raw") else method_of(last, output)
    if name == "predict_proba" or (name == "predict" and import_linear(core_of(model)).link != Link()):
        return Cliff(
            _ANOTHER_SCALE.cause, "gpushap.LinearExplainer(model, background) explains its margin at once"
        )
    if (
        output == "probability"
        or output not in OUTPUTS
        or not options.keys() <= options_of(LinearExplainer.__init__)
    ):
        return None
    return build(LinearExplainer, (model, background), options | {"model_output": "raw"})


def cliff_of(explainer: Any, has_offset: bool, X: Any = None) -> Cliff | None:
    route = explainer._for_pool(X)._route if isinstance(explainer, TreeExplainer) else None
    if isinstance(route, CatBoostRoute):
        return Cliff(
            f"{route.model.cause}, so CatBoost computes the values",
            "A data frame is fast" if is_sealed(X) else "A model without that is fast",
        )
    if route is not None and (rows := route.walked_rows(has_offset)) >= _MANY_BACKGROUND_ROWS:
        return Cliff(
            f"On this model's scale, each row is compared with each of the {rows:,} background rows",
            'A smaller background is quicker, and model_output="raw" is fast with any',
        )
    return getattr(explainer, "_cliff", None)
