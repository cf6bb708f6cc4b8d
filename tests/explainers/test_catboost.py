"""A CatBoost model with a text feature, whose values are CatBoost's own."""

import catboost
import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

import gpushap
from gpushap.integrations.sklearn import ShapTransformer
from tests.oracles import assert_close

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": rng.normal(size=200), "shop": rng.choice(["red shop", "big red mall", "big stall"], 200)}
)
Y = X["size"] + X.shop.map(len) % 3
MODEL = catboost.CatBoostRegressor(10, text_features=["shop"], verbose=0, allow_writing_files=False).fit(X, Y)
OWN = MODEL.get_feature_importance(catboost.Pool(X[:5], text_features=["shop"]), type="ShapValues")


def test_it_takes_the_options_of_any_tree_model():
    explainer = gpushap.TreeExplainer(MODEL, model_output="auto", feature_names=["S", "T"])
    e = explainer(X[:5][["shop", "size"]], first_row=3, check_additivity=True)
    assert (e.method, e.feature_names, e.row_numbers[0]) == ("catboost", ["T", "S"], 3)
    assert_close(e.values, OWN[:, [1, 0]])


@pytest.mark.parametrize(
    "options", [{"groups": [["size", "shop"]]}, {"interactions": True}, {"offset": np.ones(5)}]
)
def test_what_catboost_cannot_give_is_refused(options):
    with pytest.raises(gpushap.InputError, match=f"no {next(iter(options))} here: pass a background"):
        gpushap.explain(MODEL, X[:5], **options)


def test_it_serves_as_a_transformer():
    step = ShapTransformer(FrozenEstimator(MODEL)).fit(X, Y)
    assert_close(step.transform(X[:5]), OWN[:, :2])
    assert_close(step.expected_value_, OWN[0, 2])
