"""IsolationForest. Its raw output is the mean path length, and its link gives `-score_samples`."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length

from gpushap.errors import ModelError
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.sklearn.inputs import fitted, schema_of
from gpushap.models.sklearn.nodes import tree_of


def read(model: Any) -> Imported:
    model = fitted(model)
    schema, source = schema_of(model, allows_infinity=True), f"This {type(model).__name__}"
    if model._max_samples < 2:
        raise ModelError(f"{source} gave each tree one row, so it scores all rows alike")
    trees = []
    for i, (member, features) in enumerate(zip(model.estimators_, model.estimators_features_, strict=True)):
        length = model._decision_path_lengths[i] - 1 + model._average_path_length_per_tree[i]
        tree = tree_of(member, length / len(model.estimators_), schema)
        if len(features) < schema.n_features:  # a tree that has them all sees them in their own order
            tree = dataclasses.replace(tree, feature=features[np.maximum(tree.feature, 0)])
        trees.append(tree)
    scale = float(-np.log(2) / _average_path_length([model._max_samples])[0])
    forest = build_forest(trees, schema, 0, source=source, link=Link("exp", scale))
    return Imported(forest, lambda rows: np.log(-model.score_samples(rows)) / scale)
