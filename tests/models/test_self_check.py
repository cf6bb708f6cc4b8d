"""The check at load catches each kind of misreading that an importer could commit."""

import dataclasses
import importlib

import numpy as np
import pytest
from sklearn import tree

from gpushap import ModelError
from gpushap.models.importing import import_forest
from gpushap.models.link import Link
from gpushap.models.self_check import checked
from tests.models.zoo import ZOO, numbers, xgb

MISREADINGS = {
    "strict comparison": lambda trees: {"threshold": np.nextafter(trees.threshold.astype("f4"), -np.inf)},
    "missing values": lambda trees: {"missing_left": ~trees.missing_left},
    "category codes": lambda trees: {"set_codes": trees.set_codes + 1},
    "leaf scale": lambda trees: {"value": trees.value * 1.001},
}


def misread(imported, **changes):
    return dataclasses.replace(imported, forest=dataclasses.replace(imported.forest, **changes))


@pytest.mark.parametrize("fault", MISREADINGS)
@pytest.mark.parametrize(
    ("importer", "name"),
    [
        ("xgboost", "xgboost_categories"),
        ("lightgbm", "lightgbm_200_levels"),
        ("catboost", "catboost_one_hot"),
        ("sklearn.histogram", "sklearn_histogram_categories"),
    ],
)
def test_a_misread_model_is_refused(importer, name, fault):
    imported = importlib.import_module(f"gpushap.models.{importer}").read(ZOO[name]().model)
    trees = imported.forest.trees
    with pytest.raises(ModelError, match="do not give its own predictions"):
        checked(misread(imported, trees=dataclasses.replace(trees, **MISREADINGS[fault](trees))))


def test_a_large_intercept_hides_no_wrong_leaf():
    X, y = numbers()
    imported = importlib.import_module("gpushap.models.xgboost").read(xgb(X, y + 1e7).model)
    trees = imported.forest.trees
    with pytest.raises(ModelError, match="do not give its own predictions"):
        checked(misread(imported, trees=dataclasses.replace(trees, value=trees.value * 1.01)))


def test_a_wrong_link_is_dropped():
    imported = importlib.import_module("gpushap.models.lightgbm").read(ZOO["lightgbm_binary"]().model)
    assert checked(imported).link == Link("logistic", 0.7)
    assert checked(misread(imported, link=Link("logistic"))).link is None


def test_a_subclass_that_predicts_otherwise_is_refused():
    class Clipped(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X).clip(0)

    with pytest.raises(ModelError, match="Clipped cannot be explained"):
        import_forest(Clipped(max_depth=3).fit(*numbers()))
