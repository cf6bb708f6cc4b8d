"""The input columns that a model other than a forest treats as categories, with their labels."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.models.catboost_values import is_catboost
from gpushap.models.onnx_graph import is_onnx, text_inputs
from gpushap.models.pipeline import is_pipeline, split_pipeline
from gpushap.models.shells import held_by, kind_of, models_within

Labels: TypeAlias = dict[int, tuple[Hashable, ...] | None]  # None where the model keeps only their hashes
_CHANGED = -1  # in place of an input's number, for a column that is no longer just that input


def encoded_labels(model: Any) -> Labels:
    found = dict[int, Any]()
    if is_onnx(model):
        return dict.fromkeys(text_inputs(model))
    if is_pipeline(model) and not (parts := split_pipeline(model))[0].steps:
        model = parts[1]
    counts = (
        len(each.feature_names_ or ()) if is_catboost(each) else getattr(each, "n_features_in_", 0)
        for each in models_within(model)
    )
    _follow(model, np.arange(next(filter(None, counts), 0)), found)
    found.pop(_CHANGED, None)
    return found


def _follow(step: Any, inputs: Any, found: Labels) -> Any:
    """Notes the labels that a step takes. Gives the input behind each of its outputs, or None if unknown."""
    name = type(step).__name__
    if inputs is None or step is None or isinstance(step, str):
        return np.arange(0) if isinstance(step, str) and step == "drop" else inputs
    if kind_of(step) == "Pipeline":
        for inner in (inner for _, inner in step.steps if not hasattr(inner, "fit_resample")):
            inputs = _follow(inner, inputs, found)
        return inputs
    if name == "ColumnTransformer":
        return _through_columns(step, inputs, found)
    if name == "FeatureUnion":
        for _, inner in step.transformer_list:
            _follow(inner, inputs, found)
    elif is_catboost(step) and len(step.feature_names_ or ()) == len(inputs):
        found |= dict.fromkeys(inputs[step.get_cat_feature_indices()].tolist())
    elif isinstance(known := getattr(step, "categories_", None), list) and len(known) == len(inputs):
        for column, labels in zip(inputs.tolist(), known, strict=True):
            found[column] = tuple(pd.Series(labels).dropna().tolist())
    elif (name == "FunctionTransformer" and step.func is None) or (
        name == "SimpleImputer" and not step.add_indicator and not pd.isna(step.statistics_).any()
    ):
        return inputs
    elif kind_of(step) and not name.startswith(("RFE", "Bagging")):  # which choose among the columns
        for inner in held_by(step):
            _follow(inner, inputs, found)
    return None


def _through_columns(step: Any, inputs: Any, found: Labels) -> Any:
    parts = [np.arange(0)]
    for name, inner, _ in step.transformers_:
        if width := step.output_indices_[name].stop - step.output_indices_[name].start:
            outputs = _follow(inner, inputs[step._transformer_to_input_indices[name]], found)
            parts.append(np.full(width, _CHANGED) if outputs is None else outputs)
    return np.concatenate(parts)
