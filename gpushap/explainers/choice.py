"""Chooses a method for a model: the best exact one, or else KernelSHAP."""

import inspect
from collections.abc import Iterator
from typing import Any

from gpushap.coalitions.adapters import OUTPUTS, compiled, method_of
from gpushap.coalitions.heads import Head
from gpushap.coalitions.images import Superpixels
from gpushap.data.background import as_background
from gpushap.data.library_tables import is_sealed
from gpushap.data.table import count_columns
from gpushap.errors import InputError
from gpushap.explainers.cliffs import Cliff
from gpushap.explainers.exact import ExactExplainer
from gpushap.explainers.kernel import KernelExplainer
from gpushap.explainers.linear import LinearExplainer
from gpushap.explainers.permutation import PermutationExplainer
from gpushap.explainers.sampling import SamplingExplainer
from gpushap.explainers.tree import TreeExplainer
from gpushap.models.errors import NotAForest, refuse_path
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.link import Link
from gpushap.models.pipeline import is_pipeline
from gpushap.models.shells import core_of, is_shell
from gpushap.models.unwrapping import final_model, holds_trees, is_wrapper
from gpushap.treeshap.routes import CatBoostRoute
from gpushap.validation import (
    read_feature_names,
    read_groups,
    require_choice,
    require_known,
)

_ANY_MODEL: dict[str, type] = {
    "exact": ExactExplainer,
    "kernel": KernelExplainer,
    "permutation": PermutationExplainer,
    "sampling": SamplingExplainer,
}
_MOST_ENUMERATED = 12  # players: up to here, exact values cost at most twice KernelSHAP's usual budget
_ACCURACY_OPTIONS = ("seed", "nsamples", "tolerance", "l1_reg")  # which an exact method more than satisfies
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


def make_explainer(
    model: Any,
    background: Any = None,
    method: str = "auto",
    device: str = "auto",
    *,
    interactions: bool = False,
    **options: Any,
) -> Any:
    """With `interactions`, "auto" chooses among the methods that give them."""
    refuse_path(model)
    require_choice("method", method, ("auto", "tree", "linear", *_ANY_MODEL))
    options = plain_options(without_none(options)) | {"device": device}
    usual = ("auto",) if background is None else ("auto", "interventional")
    if options.get("feature_perturbation") in usual:
        del options["feature_perturbation"]
    if method in _ANY_MODEL:
        return _build(_ANY_MODEL[method], (model, background), options)
    whole = _whole_model(model)
    if method != "auto":
        return _build(LinearExplainer if method == "linear" else TreeExplainer, (whole, background), options)
    if options.get("l1_reg") or options.get("feature_perturbation") == "conditional":
        return _build(KernelExplainer, (model, background), options)
    exact = {name: value for name, value in options.items() if name not in _ACCURACY_OPTIONS}
    cliff = None
    if options.get("link", "identity") == "identity" and not isinstance(background, Superpixels):
        direct = {name: value for name, value in exact.items() if name != "link"}
        found = _direct_explainer(whole, background, direct, interactions)
        if not isinstance(found, Cliff | None):
            return found
        cliff = found
    if background is None:
        raise InputError(
            f"{_describe(model)} can be explained only against a background: pass some typical rows"
        )
    if interactions or (
        "nsamples" not in options and _count_players(background, options) <= _MOST_ENUMERATED
    ):
        explainer = _build(ExactExplainer, (model, background), exact)
    else:
        explainer = _build(KernelExplainer, (model, background), options)
    explainer._cliff = cliff
    return explainer


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    """With lists for any iterators, so that the options can be read more than once."""
    readers = {"feature_names": read_feature_names, "groups": read_groups, "categorical_features": _listed}
    return {name: readers[name](value) if name in readers else value for name, value in options.items()}


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _direct_explainer(model: Any, background: Any, options: dict[str, Any], interactions: bool) -> Any:
    """One that reads the values off the model's structure. Else a `Cliff` if another call could, or None."""
    output, owner = options.get("model_output", "auto"), getattr(model, "__self__", model)
    if is_linear_model(model) and background is not None and not interactions:
        return _build(LinearExplainer, (model, background), options) if output in ("auto", "raw") else None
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
        explainer = _build(TreeExplainer, (model, background), options)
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
        explainer = _build(
            TreeExplainer, (model, background), options | {"model_output": "raw" if is_raw else "response"}
        )
    except InputError:  # the other methods take more options, and report a fault of the user's too
        return None
    is_same = name is None or explainer._route.model.decides if is_raw else not explainer._route.caveat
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
    return _build(LinearExplainer, (model, background), options | {"model_output": "raw"})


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


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _whole_model(model: Any) -> Any:
    """The object behind a bound method, if the method gives just its raw output."""
    if not inspect.ismethod(model):
        return model
    owner = model.__self__
    found = compiled(getattr(final_model(owner), model.__name__, None))
    return owner if found is not None and found[1] == Head() else model


def _count_players(background: Any, options: dict[str, Any]) -> int:
    if isinstance(background, Superpixels):
        return background.n_segments
    groups = options.get("groups") or ()
    sizes = [len(group) for group in (groups.values() if isinstance(groups, dict) else groups)]
    return count_columns(as_background(background).data) - sum(sizes) + len(sizes)


def _build(kind: type, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    known = {
        name
        for base in kind.__mro__
        if "__init__" in vars(base)
        for name in options_of(vars(base)["__init__"])
    }
    require_known(options, known, kind.__name__)
    return kind(*arguments, **options)


def options_of(function: Any) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.default is not each.empty}


def _describe(model: Any) -> str:
    return (
        f"The function {model.__qualname__}" if inspect.isroutine(model) else f"This {type(model).__name__}"
    )
