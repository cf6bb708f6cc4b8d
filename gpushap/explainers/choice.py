"""Chooses a method for a model: the best exact one, or else KernelSHAP."""

import inspect
from collections.abc import Iterator
from typing import Any

from gpushap.coalitions.adapters import compiled
from gpushap.coalitions.heads import Head
from gpushap.coalitions.images import Superpixels
from gpushap.data.background import as_background
from gpushap.data.shapes import layout_of
from gpushap.data.table import count_columns
from gpushap.errors import InputError
from gpushap.explainers.cliffs import Cliff
from gpushap.explainers.direct import direct_explainer
from gpushap.explainers.exact import ExactExplainer
from gpushap.explainers.gradient import GradientExplainer
from gpushap.explainers.kernel import KernelExplainer
from gpushap.explainers.linear import LinearExplainer
from gpushap.explainers.options import build
from gpushap.explainers.partition import PartitionExplainer, implies_hierarchy
from gpushap.explainers.permutation import PermutationExplainer
from gpushap.explainers.sampling import SamplingExplainer
from gpushap.explainers.tree import TreeExplainer
from gpushap.models.errors import refuse_path
from gpushap.models.unwrapping import final_model
from gpushap.validation import (
    read_feature_names,
    read_groups,
    require_choice,
)

_ANY_MODEL: dict[str, type] = {
    "exact": ExactExplainer,
    "kernel": KernelExplainer,
    "permutation": PermutationExplainer,
    "sampling": SamplingExplainer,
    "partition": PartitionExplainer,
    "gradient": GradientExplainer,
}
_MOST_ENUMERATED = 12  # players: up to here, exact values cost at most twice KernelSHAP's usual budget
_ACCURACY_OPTIONS = ("seed", "nsamples", "tolerance", "l1_reg")  # which an exact method more than satisfies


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
    if method == "auto" and ("tokenizer" in options or implies_hierarchy(model, background)):
        method = "partition"
        options.pop("seed", None)  # which leaves nothing to chance
    if method in _ANY_MODEL:
        return build(_ANY_MODEL[method], (model, background), options)
    whole = _whole_model(model)
    if method != "auto":
        return build(LinearExplainer if method == "linear" else TreeExplainer, (whole, background), options)
    if options.get("l1_reg") or options.get("feature_perturbation") == "conditional":
        return build(KernelExplainer, (model, background), options)
    exact = {name: value for name, value in options.items() if name not in _ACCURACY_OPTIONS}
    cliff = None
    is_table = not isinstance(background, Superpixels) and not layout_of(as_background(background).data)
    if options.get("link", "identity") == "identity" and is_table:
        direct = {name: value for name, value in exact.items() if name != "link"}
        found = direct_explainer(whole, background, direct, interactions)
        if not isinstance(found, Cliff | None):
            return found
        cliff = found
    if background is None:
        raise InputError(
            f"{_describe(model)} can be explained only against a background: pass some typical rows, "
            "or for texts a tokenizer or maskers.Text()"
        )
    if interactions or (
        "nsamples" not in options and _count_players(background, options) <= _MOST_ENUMERATED
    ):
        explainer = build(ExactExplainer, (model, background), exact)
    else:
        explainer = build(KernelExplainer, (model, background), options)
    explainer._cliff = cliff
    return explainer


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    """With lists for any iterators, so that the options can be read more than once."""
    readers = {"feature_names": read_feature_names, "groups": read_groups, "categorical_features": _listed}
    return {name: readers[name](value) if name in readers else value for name, value in options.items()}


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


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
    layout = layout_of(rows := as_background(background).data)
    return (len(layout.names) if layout else count_columns(rows)) - sum(sizes) + len(sizes)


def _describe(model: Any) -> str:
    return (
        f"The function {model.__qualname__}" if inspect.isroutine(model) else f"This {type(model).__name__}"
    )
