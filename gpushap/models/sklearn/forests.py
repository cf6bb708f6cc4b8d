"""Single trees, random forests and extra trees: a mean of leaves, which hold values or probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpushap.models.forest import Forest, build_forest
from gpushap.models.self_check import Imported
from gpushap.models.sklearn.inputs import fitted, on_codes, schema_of
from gpushap.models.sklearn.nodes import tree_of
from gpushap_kernels.arrays import Array


def read(model: Any) -> Imported:
    model = fitted(model)
    schema, members = schema_of(model), getattr(model, "estimators_", [model])
    classes = names = None
    widths, predict = np.ones(model.n_outputs_, int), model.predict
    if is_classifier(model):
        widths, predict = np.atleast_1d(model.n_classes_), model.predict_proba
        if model.n_outputs_ == 1:
            classes = model.classes_.tolist()
        else:
            names = [f"{k}: {label}" for k, labels in enumerate(model.classes_) for label in labels]
    is_output = np.arange(widths.max()) < widths[:, None]  # (targets, classes): a tree pads the shorter rows
    forest = build_forest(
        [tree_of(tree, tree.tree_.value[:, is_output] / len(members), schema) for tree in members],
        schema,
        np.zeros(widths.sum()),
        source=f"This {type(model).__name__}",
        classes=classes,
        output_names=names,
    )
    return Imported(forest, on_codes(lambda rows: _side_by_side(predict(rows)), schema))


def of_members(model: Any, values: Sequence[Array]) -> Forest:
    """The unchecked forest of a bag's or a booster's single trees, with those values (nodes, outputs)."""
    schema, trees = schema_of(model), []
    subsets = getattr(model, "estimators_features_", [np.arange(schema.n_features)] * len(values))
    for member, value, columns in zip(model.estimators_, values, subsets, strict=True):
        tree = tree_of(member, value, schema)
        trees.append(replace(tree, feature=np.asarray(columns)[np.maximum(tree.feature, 0)]))
    return build_forest(trees, schema, np.zeros(values[0].shape[1]), source=f"This {type(model).__name__}")


def _side_by_side(predicted: Array | list[Array]) -> Array:
    return np.hstack(predicted) if isinstance(predicted, list) else predicted
