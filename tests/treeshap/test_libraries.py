"""Real models, against their own libraries."""

import catboost
import numpy as np
import pytest
import shap
import xgboost

from gpushap import TreeExplainer
from tests import oracles
from tests.models.zoo import ZOO, numbers
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_model_matches_brute_force_through_its_own_predict(device, name):
    case = ZOO[name]()
    along_paths = TreeExplainer(case.model, device=device)(case.rows)
    assert_close(along_paths.values.sum(axis=1) + along_paths.base_values, case.raw(case.rows))

    worth = oracles.marginal_worth(case.raw, case.rows, case.background)
    explainer = TreeExplainer(case.model, case.background, device=device)
    tolerance = 1e-5 * max(abs(worth).max(), 1)  # some libraries predict in float32
    np.testing.assert_allclose(explainer.expected_value, worth[0, 0], rtol=0, atol=tolerance)
    for compute, oracle in [
        (explainer.shap_values, oracles.shapley_values),
        (explainer.shap_interaction_values, oracles.interaction_values),
    ]:
        np.testing.assert_allclose(compute(case.rows), oracle(worth), rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", ["regressor", "binary", "multiclass", "poisson", "categories", "sparse"])
def test_values_and_interactions_match_those_of_xgboost(device, kind):
    case = ZOO[f"xgboost_{kind}"]()
    booster, rows = case.model.get_booster(), xgboost.DMatrix(case.rows, enable_categorical=True)
    values, pairs = booster.predict(rows, pred_contribs=True), booster.predict(rows, pred_interactions=True)
    if values.ndim == 3:
        values, pairs = np.moveaxis(values, 1, -1), np.moveaxis(pairs, 1, -1)
    explainer = TreeExplainer(case.model, device=device)
    assert_close(explainer.shap_values(case.rows), values[:, :-1])
    assert_close(explainer.expected_value, values[0, -1], 1e-4)
    assert_close(explainer.shap_interaction_values(case.rows), pairs[:, :-1, :-1])


@pytest.mark.parametrize(
    "kind", ["regressor", "binary", "multiclass", "zero_as_missing", "200_levels", "dart"]
)
def test_values_match_those_of_lightgbm(device, kind):
    case = ZOO[f"lightgbm_{kind}"]()
    theirs = case.model.predict(case.rows, pred_contrib=True).reshape(12, -1, 5).swapaxes(1, 2).squeeze()
    explanation = TreeExplainer(case.model, device=device, precision="float64")(case.rows)
    assert_close(explanation.values, theirs[:, :-1], 1e-10)
    assert_close(explanation.base_values, theirs[:, -1], 1e-10)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_values_match_those_of_catboost(device, policy):
    X, y = numbers()
    options = {"grow_policy": policy, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(iterations=6, depth=3, **options).fit(X, y)
    theirs = model.get_feature_importance(catboost.Pool(X[:20]), type="ShapValues", thread_count=1)
    explanation = TreeExplainer(model, device=device, precision="float64")(X[:20])
    assert_close(explanation.values, theirs[:, :-1], 1e-9)
    assert_close(explanation.base_values, theirs[:, -1], 1e-9)


@pytest.mark.parametrize("kind", ["forest", "forest_unpruned_classes", "boosting"])
def test_values_for_scikit_learn_match_those_of_shap(device, kind):
    case = ZOO[f"sklearn_{kind}"]()
    ours = TreeExplainer(case.model, device=device, precision="float64").shap_values(case.rows)
    assert_close(ours, shap.TreeExplainer(case.model).shap_values(case.rows), 1e-9)


def test_an_offset_acts_as_in_each_library(device):
    offset = np.linspace(-2, 2, 12)
    for name in ("xgboost_poisson", "lightgbm_poisson"):
        case = ZOO[name]()
        expected = case.raw(case.rows, base_margin=offset) if "xgb" in name else case.raw(case.rows) + offset
        explanation = TreeExplainer(case.model, device=device)(case.rows, offset=offset)
        assert_close(explanation.values.sum(axis=1) + explanation.base_values, expected)
