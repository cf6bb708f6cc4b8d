"""A tree model as users hold it, as a forest and the way from their columns to its features."""

from typing import Any

import numpy as np

from gpushap.errors import ModelError
from gpushap.models.assembly import Unwrapped, assemble
from gpushap.models.catboost_values import is_catboost
from gpushap.models.composite import Composite
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.importing import import_forest, is_tree_model
from gpushap.models.pipeline import is_pipeline, split_pipeline
from gpushap.models.plugins import plugin_for
from gpushap.models.shells import core_of, is_shell, kind_of, models_within, stages_of
from gpushap.models.sklearn.wrappers import READERS
from gpushap.models.wrapper_check import vouched


def final_model(model: Any) -> Any:
    """What is left when scikit-learn's Pipelines are taken off."""
    return split_pipeline(model)[1] if is_pipeline(model) else model


def holds_trees(model: Any) -> bool:
    """Whether there is a tree model anywhere in it."""
    return any(map(is_tree_model, models_within(model)))


def is_wrapper(model: Any) -> bool:
    """Whether anything but Pipelines lies between the user and the trees."""
    return not is_tree_model(last := final_model(model)) and holds_trees(last)


def unwrap(model: Any, raw: bool = False) -> Unwrapped:
    """With `raw`, the forest's sums are the raw output. Otherwise its link gives the prediction."""
    wrapped = is_wrapper(model)
    try:
        whole = _read(model)
    except ModelError as error:
        # A model that cannot be read can still be called through its wrapper.
        raise (NotAForest(str(error)) if wrapped else error) from error.__cause__
    if is_tree_model(model) and not whole.members[0].lookups:
        forest = whole.members[0].forest
        return Unwrapped(forest, forest.schema, np.arange(forest.schema.n_features))
    unwrapped = assemble(whole, model, takes_offset=is_tree_model(core_of(model)))
    if wrapped or unwrapped.lookups:
        unwrapped = vouched(unwrapped, whole, model)
    if raw and not whole.has_raw:
        raise NotAForest(
            f"This {type(core_of(model)).__name__} combines its members' predictions after their links, so "
            'it has no raw output. TreeExplainer takes it with a background and model_output="response"'
        )
    return unwrapped.with_sums_of(whole.raw.named(whole.classes), model) if raw and whole.raw else unwrapped


def _read(model: Any, is_member: bool = False) -> Composite:
    if is_shell(model):
        whole = _read(core_of(model), is_member)
        for stage in reversed(stages_of(model)):
            whole = whole.behind(stage)
        return whole
    if (reader := READERS.get(kind_of(model))) is not None:
        if not any(name.endswith("_") for name in vars(model)):
            raise unfitted(model)
        return reader(model, _read_member)
    if not is_tree_model(model) and (is_member or holds_trees(model)):
        raise NotAForest(f"gpushap cannot read a {type(model).__name__} as a sum of trees")
    decides = hasattr(model, "decision_function") and hasattr(model, "predict_proba")
    if is_catboost(model) and plugin_for(model) is None:
        from gpushap.models.catboost import read_with_statistics

        if (found := read_with_statistics(model)) is not None:
            return Composite.of(*found)
    return Composite.of(import_forest(model), decides=decides)


def _read_member(model: Any) -> Composite:
    if (member := _read(model, is_member=True)).link is None:
        raise NotAForest(
            f"gpushap does not know how a {type(model).__name__} in this model makes its prediction"
        )
    return member
