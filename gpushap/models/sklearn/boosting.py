"""GradientBoostingRegressor and GradientBoostingClassifier."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpushap.models.errors import NotAForest
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.sklearn.inputs import fitted, on_codes, schema_of
from gpushap.models.sklearn.nodes import tree_of


def read(model: Any) -> Imported:
    model = fitted(model)
    schema, source = schema_of(model), f"This {type(model).__name__}"
    if not isinstance(model.init_, str | DummyClassifier | DummyRegressor):
        raise NotAForest(f"{source} starts from a {type(model.init_).__name__} (init), not from a constant")
    trees = [
        tree_of(tree, tree.tree_.value[:, 0, 0] * model.learning_rate, schema, output)
        for (_, output), tree in np.ndenumerate(model.estimators_)
    ]
    intercept = model._raw_predict_init(np.zeros((1, schema.n_features), np.float32))[0]
    if not is_classifier(model):
        return Imported(
            build_forest(trees, schema, intercept, source=source), on_codes(model.predict, schema)
        )
    link = (
        Link("softmax") if len(intercept) > 1 else Link("logistic", 2 if model.loss == "exponential" else 1)
    )
    return Imported(
        build_forest(trees, schema, intercept, source=source, link=link, classes=model.classes_.tolist()),
        on_codes(model.decision_function, schema),
        on_codes(lambda rows: model.predict_proba(rows)[:, -len(intercept) :], schema),
    )
