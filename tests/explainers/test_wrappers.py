import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingRegressor

import gpushap
from gpushap import InputError, ModelError, TreeExplainer
from gpushap.coalitions.opaque import OpaqueEvaluator
from gpushap.explainers import cliffs
from gpushap.models.sklearn import calibration, wrappers
from tests.models import wrapped
from tests.models.wrapped import LINEAR, LINKED, NOT_SUMS, SUMS, fitted, prediction_of
from tests.oracles import assert_close, interaction_values, marginal_worth, shapley_values

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def total(e):
    return e.values.sum(axis=1) + e.base_values


def brute(predict, rows, background):
    return shapley_values(marginal_worth(predict, rows, background))


@pytest.fixture
def never_called(monkeypatch):
    monkeypatch.delattr(OpaqueEvaluator, "_ask")


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_of_members_is_one_forest(name, device):
    model, rows, background = fitted(name)
    predict, shuffled = prediction_of(model), rows.iloc[:, ::-1]
    assert_close(total(TreeExplainer(model, device=device)(shuffled)), predict(rows))
    worth, e = (
        marginal_worth(predict, rows, background),
        gpushap.explain(model, shuffled, background, device=device),
    )
    assert e.method == "tree_interventional"
    assert_close(e.values[:, ::-1], shapley_values(worth))
    assert_close(
        TreeExplainer(model, background, device=device).shap_interaction_values(rows),
        interaction_values(worth),
        1e-4,
    )


def test_values_without_a_background_are_the_weighted_sum_of_the_members():
    model, rows, _ = fitted("vote")
    each = [TreeExplainer(member).shap_values(rows) for member in model.estimators_]
    assert_close(TreeExplainer(model).shap_values(rows), np.average(each, axis=0, weights=[1, 2, 3, 0.5]))


@pytest.mark.parametrize("name", LINKED)
def test_a_linked_wrapper_keeps_the_scale_and_shape_of_its_own_method(name, device, never_called):
    model, rows, background = fitted(name)
    predict = prediction_of(model)
    assert_close(
        gpushap.explain(model, rows, background, device=device).values, brute(predict, rows, background), 1e-4
    )
    if hasattr(model, "decision_function") and name not in (
        "stack of probabilities",
        "stack of two libraries",
    ):
        e = gpushap.explain(model, rows, background, model_output="raw", device=device)
        assert e.method == "tree_interventional"
        assert_close(e.values, brute(model.decision_function, rows, background))


@pytest.mark.parametrize("name", LINKED)
def test_rescaled_values_add_up_to_the_wrappers_prediction(name, device):
    model, rows, background = fitted(name)
    explainer = pickle.loads(pickle.dumps(TreeExplainer(model, background, "response", device=device)))
    e, expected = explainer(rows, check_additivity=True), prediction_of(model)(rows)
    assert_close(total(e), expected if expected.ndim == e.base_values.ndim else expected[:, 1], 1e-4)
    assert "not its Shapley values" in e.caveat
    assert "ExactExplainer" in repr(e)


def test_the_raw_output_of_a_calibration_is_the_mean_of_its_folds():
    model, rows, _ = fitted("sigmoid")
    margins = [fold.estimator.predict(rows, output_margin=True) for fold in model.calibrated_classifiers_]
    assert_close(total(gpushap.explain(model, rows)), np.mean(margins, axis=0))


@pytest.mark.parametrize("name", ["soft vote", "stack of probabilities"])
def test_a_mean_of_links_has_no_raw_output(name):
    with pytest.raises(ModelError, match="no raw output"):
        TreeExplainer(fitted(name)[0])


@pytest.mark.parametrize("name", NOT_SUMS)
def test_what_is_no_sum_is_never_taken_for_one(name, caplog, monkeypatch):
    model, rows, background = fitted(name)
    monkeypatch.setattr(cliffs, "_told", {})
    with pytest.raises(ModelError, match="sum of trees"):
        TreeExplainer(model, background)
    for _ in range(2):
        assert_close(
            gpushap.explain(model, rows, background).values, brute(prediction_of(model), rows, background)
        )
    (said,) = caplog.records
    assert said.levelno == logging.WARNING
    assert all(words in said.message for words in ("slow route", "sum of trees", "4 rows took", "are fast"))


def test_a_slow_call_is_timed_before_it_is_made_and_a_fast_one_says_nothing(caplog, monkeypatch):
    monkeypatch.setattr(cliffs, "_told", {})
    gpushap.explain(fitted("vote")[0], wrapped.X, wrapped.X)
    assert not caplog.records
    gpushap.explain(fitted("sigmoid")[0], wrapped.X[:100], wrapped.X[:5])
    gpushap.explain(fitted("isotonic")[0], wrapped.X[:100], wrapped.X, "tree", model_output="probability")
    first, second = caplog.messages
    assert "100 rows will take about" in first and "TreeExplainer" in first
    assert "each of the 400 background rows" in second


@pytest.mark.parametrize(
    "name", ["vote", "bag of Pipelines", "vote on categories", "sigmoid of Pipelines", "stack"]
)
def test_a_wrapper_that_is_misread_is_caught_at_load(name, monkeypatch):
    model, rows, background = fitted(name)
    pooled = wrappers.pooled
    for module in (wrappers, calibration):
        monkeypatch.setattr(
            module, "pooled", lambda parts, bias=0: pooled([(m, w * 1.01) for m, w in parts], bias)
        )
    with pytest.raises(ModelError, match="made-up row"):
        TreeExplainer(model)
    assert_close(
        gpushap.explain(model, rows, background).values, brute(prediction_of(model), rows, background)
    )


def test_a_member_that_changes_real_rows_is_caught_on_them():
    class Rounding(wrapped.xgboost.XGBRegressor):
        def predict(self, X, **options):
            return super().predict(X.mask(X == 0.123, 9) if hasattr(X, "mask") else X, **options)

    model = VotingRegressor([("a", Rounding(n_estimators=3)), ("b", wrapped.lgb())]).fit(wrapped.X, wrapped.Y)
    explainer = TreeExplainer(model)
    with pytest.raises(ModelError, match="row 0 of a batch"):
        explainer(wrapped.X.assign(age=0.123))


def test_an_explainer_outlives_the_refitting_of_its_wrapper():
    model = clone(SUMS["bag"][0]).fit(wrapped.X, wrapped.Y)
    explainer, before = TreeExplainer(model), model.predict(wrapped.X)
    model.fit(wrapped.X, -wrapped.Y)
    assert_close(total(explainer(wrapped.X)), before)


def test_faults_are_named():
    for name in ("search", "vote", "sigmoid"):
        inner = fitted(name)[0]
        with pytest.raises(ModelError, match="not fitted"):
            TreeExplainer(clone(inner))
    model, rows, _ = fitted("vote")
    with pytest.raises(InputError, match="no offset applies"):
        TreeExplainer(model)(rows, offset=np.ones(4))
    with pytest.raises(InputError, match="missing the model's column"):
        TreeExplainer(model)(rows.iloc[:, 1:])


def test_a_pipeline_skips_its_samplers():
    imbalanced = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    steps = wrapped.StandardScaler(), SMOTE(random_state=0), clone(wrapped.GBM)
    model, rows, background = (
        imbalanced.make_pipeline(*steps).fit(wrapped.X, wrapped.Y > 3),
        *fitted("bag")[1:],
    )
    assert_close(
        TreeExplainer(model, background).shap_values(rows), brute(model.decision_function, rows, background)
    )
    assert_close(
        gpushap.explain(model, rows, background).values, brute(model.predict_proba, rows, background)
    )


@pytest.mark.parametrize("name", ["vote on categories", "bag", "sigmoid"])
def test_effects_take_the_compiled_route(name, device, request):
    model, rows = fitted(name)[0], (SUMS | LINKED)[name][1][:50]
    grid, predict = [-1.0, 0.5], prediction_of(model)
    expected = [predict(rows.assign(age=value)).mean(axis=0) for value in grid]
    request.getfixturevalue("never_called")
    assert_close(gpushap.partial_dependence(model, rows, "age", grid, device=device).average, expected)


@pytest.mark.parametrize("name", ["search of categories", "vote on categories", "sigmoid of Pipelines"])
def test_file_jobs_and_relations_take_wrappers(name, tmp_path):
    model, rows = fitted(name)[0], wrapped.SHOPS[:40]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    gpushap.explain_file(model, tmp_path / "rows.csv", tmp_path / "out", progress=False)
    assert_close(gpushap.load(tmp_path / "out").values, TreeExplainer(model).shap_values(rows))
    assert list(gpushap.feature_relations(model, rows).synergy.index) == list(rows.columns)


def test_a_caveat_is_saved_with_its_values(tmp_path):
    model, rows, background = fitted("sigmoid")
    (e := TreeExplainer(model, background, "probability")(rows))[1:, :2].save(tmp_path / "out")
    assert gpushap.load(tmp_path / "out").caveat == e.caveat
    assert TreeExplainer(model, background)(rows).caveat is None


@pytest.mark.parametrize("method", ["exact", "kernel"])
def test_a_job_that_began_by_a_slow_method_is_finished(method, tmp_path, monkeypatch):
    model, _, background = fitted("bag")
    wrapped.X[:40].to_csv(tmp_path / "rows.csv", index=False)
    job = model, tmp_path / "rows.csv", tmp_path / "out", background
    options = {"part_rows": 16, "progress": False} | ({"nsamples": 100} if method == "kernel" else {})
    with monkeypatch.context() as patch:
        patch.setattr("gpushap.explainers.direct._wrapped_trees", lambda *_: None)
        gpushap.explain_file(*job, **options)
    before = gpushap.load(tmp_path / "out")
    sorted((tmp_path / "out").glob("*.parquet"))[1].unlink()
    gpushap.explain_file(*job, **options)
    after = gpushap.load(tmp_path / "out")
    assert after.method == before.method == method
    assert_close(after.values, before.values)


@pytest.mark.parametrize("name", LINEAR)
def test_encoders_before_a_linear_model_take_the_linear_route(name, device):
    model, rows, background = fitted(name, linear=True)
    margin, weights = getattr(model, "decision_function", model.predict), np.arange(1.0, 13)
    weighted, groups = gpushap.Background(background.iloc[:, ::-1], weights), [["age", "tenure"]]
    e = gpushap.explain(model, rows, weighted, groups=groups, device=device, check_additivity=True)
    assert e.method == "linear"
    assert_close(e.values, shapley_values(marginal_worth(margin, rows, background, weights, [0, 1, 2, 0])))


def test_a_missing_value_does_not_pass_through_a_scorecard():
    model, rows, background = fitted("scorecard", linear=True)
    with pytest.raises(InputError, match=r"'debt'.*missing"):
        gpushap.explain(model, rows.assign(debt=pd.Series([1, np.nan, 1, 1])), background)


def test_a_linear_classifier_in_a_search_keeps_its_probabilities(device):
    model, (rows, background) = (
        wrapped.search(wrapped.LogisticRegression()).fit(wrapped.X, wrapped.TWO),
        fitted("bag")[1:],
    )
    assert_close(
        gpushap.explain(model, rows, background, device=device).values,
        brute(model.predict_proba, rows, background),
    )
    assert_close(
        gpushap.LinearExplainer(model, background).shap_values(rows),
        brute(model.decision_function, rows, background),
    )
