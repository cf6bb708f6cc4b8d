"""HistGradientBoostingRegressor and HistGradientBoostingClassifier."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpushap.models.bitsets import set_bits
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.sklearn.inputs import fitted, on_codes, schema_of
from gpushap.models.trees import Tree
from gpushap_kernels.arrays import Array

_LINKS = {
    "IdentityLink": Link(),
    "LogLink": Link("exp"),
    "LogitLink": Link("logistic"),
    "MultinomialLogit": Link("softmax"),
}


def read(model: Any) -> Imported:
    model = fitted(model)
    schema = schema_of(model, "float64", allows_infinity=True)
    # The trees number the categorical features first.
    features = np.argsort([j not in schema.categories for j in range(schema.n_features)], kind="stable")
    forest = build_forest(
        [_tree(tree, features, output) for trees in model._predictors for output, tree in enumerate(trees)],
        schema,
        model._baseline_prediction.ravel(),
        source=f"This {type(model).__name__}",
        link=_LINKS.get(type(model._loss.link).__name__),
        classes=model.classes_.tolist() if is_classifier(model) else None,
    )
    if is_classifier(model):
        return Imported(
            forest,
            on_codes(model.decision_function, schema),
            on_codes(lambda rows: model.predict_proba(rows)[:, -forest.n_outputs :], schema),
        )
    predict = on_codes(model.predict, schema)
    if forest.link == Link():
        return Imported(forest, predict)
    return Imported(forest, on_codes(model._raw_predict, schema), predict)


def _tree(predictor: Any, features: Array, output: int) -> Tree:
    nodes = predictor.nodes
    is_split = nodes["is_leaf"] == 0
    categorical = np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist()
    return Tree(
        np.where(is_split, nodes["left"].astype(np.int64), -1),
        np.where(is_split, nodes["right"].astype(np.int64), -1),
        features[nodes["feature_idx"]],
        nodes["num_threshold"],
        nodes["value"],
        nodes["count"],
        nodes["missing_go_to_left"] != 0,
        {node: set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]) for node in categorical},
        output,
    )
