"""CatBoost's target statistics, against CatBoost's own values and brute force through its predict."""

import functools
import pickle

import catboost
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingRegressor

import gpushap
from gpushap import TreeExplainer
from gpushap_kernels.plans import joints
from gpushap_kernels.plans.lookups import ABOVE, EQUAL, NOT_AT_MOST
from tests.oracles import assert_close, interaction_values, marginal_worth, shapley_values

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "price": np.where(rng.random(1500) < 0.1, np.nan, rng.normal(size=1500)),
        "shop": rng.choice(["a", "b", "007", "größe"], 1500),
        "day": rng.integers(5, size=1500),
        "paid": rng.choice(["yes", "no"], 1500),
        "town": rng.choice(list("uvw"), 1500),
    }
)
Y = 4 * (X.shop == "a") * (X.day % 2) * (X.price > 0) + 3 * (X.paid == "no") * (X.town == "u") * (X.day < 3)
Y = (Y + (X.shop == "b") * (X.town == "v") * 2 + rng.normal(size=1500) / 5).to_numpy()
ROWS, BACKGROUND = X[:5].assign(shop=["new", *X.shop[1:5]]), X[20:27]
COMMON = {
    "iterations": 60,
    "depth": 4,
    "max_ctr_complexity": 4,
    "learning_rate": 0.3,
    "verbose": 0,
    "thread_count": 1,
}
COMMON |= {"cat_features": ("shop", "day", "paid", "town"), "allow_writing_files": False}
MODELS = {
    "plain": (catboost.CatBoostRegressor, Y, {"iterations": 220}),
    "missing is largest": (catboost.CatBoostClassifier, Y > 1, {"nan_mode": "Max"}),
    "classes": (catboost.CatBoostClassifier, np.digitize(Y, [1, 3]), {}),
    "other statistics": (
        catboost.CatBoostRegressor,
        Y,
        {
            "combinations_ctr": [
                "Buckets:TargetBorderCount=2",
                "BinarizedTargetMeanValue",
                "Borders:TargetBorderCount=3",
            ]
        },
    ),
    "lopsided": (catboost.CatBoostRegressor, Y, {"grow_policy": "Depthwise"}),
}


@functools.cache
def fitted(name):
    kind, target, options = MODELS[name]
    return kind(**COMMON | options).fit(X, target)


def margin_of(model):
    return functools.partial(model.predict, prediction_type="RawFormulaVal")


def test_the_models_have_every_kind_of_combination():
    lookups = [each for name in MODELS for each in TreeExplainer(fitted(name))._route.model.lookups]
    assert {ABOVE, NOT_AT_MOST, EQUAL} <= {digit.kind for each in lookups for digit in each.digits}
    assert max(len(each.members) for each in lookups) >= 3


@pytest.mark.parametrize("name", MODELS)
def test_without_a_background_the_values_are_catboosts(name, device):
    model, rows = fitted(name), pd.concat([ROWS, X[:300]])
    explainer = TreeExplainer(model, device=device)
    e, matrices = explainer(rows), explainer.shap_interaction_values(rows)
    assert e.method == "tree"
    assert_close(e.values.sum(axis=1) + e.base_values, margin_of(model)(rows))
    if name != "lopsided":  # where CatBoost's own do not always add up
        theirs = model.get_feature_importance(
            catboost.Pool(rows, None, COMMON["cat_features"]), "ShapValues"
        )[..., :-1]
        assert_close(e.values, theirs.swapaxes(1, 2) if theirs.ndim == 3 else theirs)
    assert_close(matrices.sum(axis=2), e.values)
    assert_close(matrices, matrices.swapaxes(1, 2))
    chosen = explainer(rows, interactions=[("town", "day"), ("price", "shop")])
    assert_close(chosen.values, e.values)
    assert_close(chosen.pair_values, matrices[:, [4, 0], [2, 1]])


@pytest.mark.parametrize("name", MODELS)
def test_against_a_background_they_are_exact(name, device, monkeypatch):
    monkeypatch.setattr(joints, "_ROW_CODES", 2000)
    model, weights = fitted(name), np.arange(len(BACKGROUND))
    explainer = TreeExplainer(model, gpushap.Background(BACKGROUND, weights), device=device)
    worth = marginal_worth(margin_of(model), ROWS, BACKGROUND, weights)
    assert_close(explainer.shap_values(ROWS.iloc[:, ::-1])[:, ::-1], shapley_values(worth))
    assert_close(
        pickle.loads(pickle.dumps(explainer)).shap_interaction_values(ROWS), interaction_values(worth)
    )
    np.testing.assert_array_equal(explainer.shap_values(ROWS[3:4]), explainer.shap_values(ROWS)[3:4])


@pytest.mark.parametrize("owners", [[0, 1, 1, 2, 3], [0, 1, 1, 1, 1], [0, 0, 1, 2, 0]])
def test_groups_are_players(owners, device):
    model, groups = fitted("plain"), [list(X.columns[np.equal(owners, k)]) for k in set(owners)]
    expected = shapley_values(marginal_worth(model.predict, ROWS, BACKGROUND, None, owners))
    assert_close(TreeExplainer(model, BACKGROUND, groups=groups, device=device).shap_values(ROWS), expected)
    TreeExplainer(model, groups=groups, device=device)(ROWS, check_additivity=True)


def test_probabilities_keep_their_released_meaning_in_explain(device):
    model = fitted("missing is largest")
    exact = shapley_values(marginal_worth(model.predict_proba, ROWS, BACKGROUND))[..., 1]
    assert_close(
        gpushap.explain(model, ROWS, BACKGROUND, model_output="probability", device=device).values, exact
    )
    e = TreeExplainer(model, X[:200], "probability", device=device)(ROWS)
    assert_close(e.values.sum(axis=1) + e.base_values, model.predict_proba(ROWS)[:, 1])


def test_they_work_inside_wrappers():
    members = [(str(depth), catboost.CatBoostRegressor(**COMMON | {"depth": depth})) for depth in (2, 3)]
    model = VotingRegressor(members).fit(X, Y)
    e = gpushap.explain(model, ROWS, BACKGROUND)
    assert e.method == "tree_interventional"
    assert_close(e.values, shapley_values(marginal_worth(model.predict, ROWS, BACKGROUND)))
    model = CalibratedClassifierCV(catboost.CatBoostClassifier(**COMMON), cv=2).fit(X, Y > 1)
    e = TreeExplainer(model, BACKGROUND, "probability")(ROWS)
    assert_close(e.values.sum(axis=1) + e.base_values, model.predict_proba(ROWS)[:, 1])


def test_a_misread_table_is_caught_on_real_rows(monkeypatch):
    monkeypatch.setattr("gpushap.models.catboost_statistics._MULTIPLIER", 3)
    monkeypatch.setattr("gpushap.models.wrapper_check._probes", lambda *_: X[:0])
    with pytest.raises(gpushap.ModelError, match="cannot be explained by its trees"):
        TreeExplainer(fitted("plain"))(X)
