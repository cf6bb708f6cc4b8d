"""Every kind of model predicts through its forest what its own library predicts."""

import pickle
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, linear_model, tree

from gpushap import ModelError
from gpushap.models.importing import import_forest, is_tree_model
from tests.models.predicting import raw_output
from tests.models.zoo import ZOO
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ZOO)
def test_a_forest_predicts_as_its_library(name):
    case = ZOO[name]()
    assert is_tree_model(case.model)
    forest = pickle.loads(pickle.dumps(import_forest(case.model), protocol=5))
    raw = raw_output(forest, case.X)
    assert_close(raw, np.reshape(case.raw(case.X), (len(raw), -1)), 1e-6)
    assert_close(forest.link(raw), np.reshape(case.prediction(case.X), (len(raw), -1)), 1e-6)


@pytest.mark.parametrize(
    ("name", "classes", "output_names"),
    [
        ("xgboost_regressor", None, None),
        ("xgboost_multiclass", (0, 1, 2), ("0", "1", "2")),
        ("lightgbm_binary", ("no", "yes"), None),
        ("catboost_binary", ("no", "yes"), None),
        ("sklearn_forest_binary", (False, True), ("False", "True")),
        ("sklearn_forest_two_labels", None, ("0: 0", "0: 1", "1: 0", "1: 1", "1: 2")),
    ],
)
def test_outputs_are_named_after_classes(name, classes, output_names):
    forest = import_forest(ZOO[name]().model)
    assert (forest.classes, forest.output_names) == (classes, output_names)


@pytest.mark.parametrize(
    "kind",
    [
        xgboost.XGBRegressor,
        xgboost.Booster,
        lightgbm.LGBMClassifier,
        catboost.CatBoostRegressor,
        tree.DecisionTreeRegressor,
        ensemble.RandomForestClassifier,
        ensemble.GradientBoostingRegressor,
        ensemble.HistGradientBoostingRegressor,
        ensemble.IsolationForest,
    ],
)
def test_an_unfitted_model_is_named(kind):
    with pytest.raises(ModelError, match=f"{kind.__name__} is not fitted"):
        import_forest(kind())


def test_another_kind_of_model_is_named():
    assert not is_tree_model(linear_model.Ridge())
    with pytest.raises(ModelError, match="Ridge is not a tree model"):
        import_forest(linear_model.Ridge())


def test_asking_about_a_model_imports_no_library():
    script = (
        "import sys; from gpushap.models.importing import is_tree_model; is_tree_model(len); "
        "print({'xgboost', 'lightgbm', 'catboost', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
