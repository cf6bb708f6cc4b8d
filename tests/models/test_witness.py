"""The model's own predict has the last word, on the user's real rows."""

import copy
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpushap
from gpushap import ModelError
from gpushap.models import witness
from tests.models.zoo import ZOO
from tests.oracles import assert_close

X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
Y = 3 * X.a + X.b * X.c


def rounded(rows):
    return rows.round() if isinstance(rows, pd.DataFrame) else rows


class Forest(RandomForestRegressor):
    def predict(self, rows):
        return super().predict(rounded(rows))


class Boosted(xgboost.XGBRegressor):
    def predict(self, rows):
        return super().predict(rounded(rows))


class Classifier(lightgbm.LGBMClassifier):
    def predict_proba(self, rows):
        return super().predict_proba(rounded(rows))


CHANGING = {
    "forest": lambda: Forest(3).fit(X, Y),
    "xgboost": lambda: Boosted(n_estimators=3).fit(X, Y),
    "lightgbm": lambda: Classifier(n_estimators=3, verbose=-1).fit(X, Y > 0),
    "pipeline": lambda: make_pipeline(StandardScaler().set_output(transform="pandas"), Forest(3)).fit(X, Y),
}


@pytest.mark.parametrize("name", CHANGING)
def test_a_subclass_that_changes_its_input_is_caught_by_every_engine(name, tmp_path):
    model = CHANGING[name]()
    X.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    calls = [
        lambda: gpushap.explain(model, X[list("cab")]),
        lambda: gpushap.explain_file(model, tmp_path / "rows.parquet", tmp_path / "out"),
    ]
    if name != "pipeline":
        calls += [lambda: gpushap.explain(model, X[:2], X[:30], "exact"), lambda: gpushap.ale(model, X, "a")]
    for call in calls:
        with pytest.raises(ModelError, match="its own predict gives"):
            call()


def test_later_batches_are_checked_now_and_then(monkeypatch):
    explainer, now = gpushap.TreeExplainer(CHANGING["forest"]()), [0]
    monkeypatch.setattr(witness.time, "monotonic", lambda: now.append(now[-1] + 1) or now[-1])
    explainer(X.round())
    for _ in range(50):
        explainer(X[:5])
    now.append(1000)
    with pytest.raises(ModelError, match="its own predict gives"):
        explainer(X[:5])


def test_an_explainer_outlives_the_retraining_of_its_model():
    model = xgboost.XGBRegressor(n_estimators=3).fit(X, Y)
    explainer, before = gpushap.TreeExplainer(model), copy.deepcopy(model)
    model.fit(X, -Y)
    e = explainer(X)
    assert_close(e.values.sum(axis=1) + e.base_values, before.predict(X))


@pytest.mark.parametrize("name", ["xgboost_regressor", "lightgbm_binary", "lightgbm_multiclass"])
def test_a_wrong_leaf_would_be_seen(name):
    case = ZOO[name]()
    explainer = gpushap.TreeExplainer(case.model)
    vars(explainer.forest)["witness"]._read_again = None
    object.__setattr__(
        explainer.forest,
        "intercept",
        explainer.forest.intercept + 0.01 * np.arange(1, explainer.forest.n_outputs + 1),
    )
    with pytest.raises(ModelError, match="its own predict gives"):
        explainer(case.rows)


@pytest.mark.parametrize("labels", [["éa", "b", "c"], ["北", "南", "x"], ["a", "b", "é"]])
def test_labels_outside_ascii_are_right_or_refused(labels):
    frame = X.assign(kind=pd.Categorical.from_codes(X.index % 3, labels))
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(frame, Y + 9 * (X.index % 3))
    rows = frame[frame.kind == labels[1]]
    if xgboost.__version__.startswith(("2.", "3.0", "3.1", "3.2")):
        with pytest.raises(gpushap.InputError, match="'kind' is categorical"):
            gpushap.explain(model, rows)
    else:
        e = gpushap.explain(model, rows)
        assert_close(e.values.sum(axis=1) + e.base_values, model.predict(rows))


@pytest.mark.parametrize(
    ("kind", "method"), [("XGBClassifier", "predict_proba"), ("XGBRegressor", "predict")]
)
def test_a_method_that_skips_the_link_is_explained_as_it_is(kind, method):
    predict = getattr(
        getattr(xgboost, kind)(n_estimators=3, objective="binary:logitraw").fit(X, Y > 0), method
    )
    e = gpushap.explain(predict, X[:3], X[-9:])
    assert_close(e.values.sum(axis=1) + e.base_values, predict(X[:3]))


@pytest.mark.parametrize("size", [1e40, 1e-45])
def test_values_beyond_float32_are_refused_and_float64_gives_them(size):
    model = gpushap.forest_from_trees(
        [gpushap.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0, -size, size], [2, 1, 1])], 1
    )
    for background, method in [(None, "tree"), ([[-1], [1]], "tree"), *[([[-1], [1]], "exact")] * (size > 1)]:
        with pytest.raises(gpushap.InputError, match="float64"):
            gpushap.explain(model, [[1.0]], background, method)
        assert_close(
            gpushap.explain(model, [[1.0]], background, method, precision="float64").values, [[size]]
        )
