"""Models that the engine evaluates by itself give what brute force gives through their own methods."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, neural_network
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC

import gpushap
from gpushap import ExactExplainer, InputError, LinearExplainer, ModelError
from gpushap.coalitions.adapters import compiled
from tests.coalitions.models import data, three_way
from tests.models.zoo import ZOO
from tests.oracles import assert_close, marginal_worth, shapley_values

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS, X = data(5, n_background=60)
Y = three_way(X)
TARGETS = {
    "number": Y,
    "numbers": np.c_[Y, X[:, 0]],
    "count": np.abs(Y).round(),
    "two": np.where(Y > 0.3, "yes", "no"),
    "three": np.digitize(Y, [0, 1]),
    "tags": np.c_[Y > 0, X[:, 0] > 0],
}


def mlp(kind, activation, sizes=(7, 5), **options):
    return getattr(neural_network, f"MLP{kind}")(
        hidden_layer_sizes=sizes, activation=activation, max_iter=20, random_state=0, **options
    )


CASES = [
    (mlp("Regressor", "relu"), "number", "predict"),
    (mlp("Regressor", "tanh", (9,)), "numbers", "predict"),
    (mlp("Regressor", "identity"), "number", "predict"),
    (mlp("Classifier", "logistic", (3, 6, 2)), "two", "predict_proba"),
    (mlp("Classifier", "relu"), "three", "predict_proba"),
    (mlp("Classifier", "tanh"), "tags", "predict_proba"),
    (linear_model.Ridge(), "numbers", "predict"),
    (linear_model.SGDRegressor(), "number", "predict"),
    (linear_model.PoissonRegressor(), "count", "predict"),
    (linear_model.LogisticRegression(), "two", "predict_proba"),
    (linear_model.LogisticRegression(), "three", "predict_proba"),
    (linear_model.SGDClassifier(loss="log_loss", alpha=0.1), "two", "predict_proba"),
    (LinearDiscriminantAnalysis(), "two", "predict_proba"),
    (LinearDiscriminantAnalysis(), "three", "predict_proba"),
    (LinearSVC(), "three", "decision_function"),
]


@pytest.mark.parametrize(("model", "target", "method"), CASES, ids=lambda part: str(part)[:20])
def test_networks_match_their_library(device, model, target, method):
    predict = getattr(model.fit(X, TARGETS[target]), method)
    rows, weights = ROWS * [[1], [4], [30]] ** np.array("Poisson" not in str(model)), np.arange(1, 8)
    exact = shapley_values(marginal_worth(predict, rows, X[:7], weights))
    assert compiled(predict) is not None
    for precision, tolerance in (("float32", 1e-5), ("float64", 1e-10)):
        background = gpushap.Background(X[:7], weights)
        result = ExactExplainer(predict, background, device=device, precision=precision)(rows)
        assert_close(result.values, exact, tolerance)
        assert_close(result.base_values[0], np.average(predict(X[:7]), axis=0, weights=weights), 1e-12)


def test_a_network_is_tiled_without_changing_a_bit_and_never_called(device):
    rows, background = data(9, n_rows=18, n_background=300)
    model = mlp("Regressor", "relu", (4,)).fit(background, three_way(background))
    exact = shapley_values(marginal_worth(model.predict, rows[-1:], background))
    with mock.patch.object(type(model), "_forward_pass_fast", side_effect=AssertionError):
        whole = ExactExplainer(model, background, device=device, n_jobs=2).shap_values(rows)
        assert (ExactExplainer(model, background, device=device).shap_values(rows[5]) == whole[5]).all()
    assert_close(whole[-1:], exact)


def test_float32_keeps_small_differences_between_large_inputs_and_outputs(device):
    model = mlp("Regressor", "relu").fit(X, Y)
    exact = shapley_values(marginal_worth(model.predict, ROWS, X[:5]))
    model.intercepts_[0] -= 1e6 * model.coefs_[0].sum(axis=0)
    model.intercepts_[-1] += 1e6
    assert_close(ExactExplainer(model, X[:5] + 1e6, device=device).shap_values(ROWS + 1e6), exact)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ZOO)
def test_every_tree_model_and_its_methods_match_the_library(name):
    case = ZOO[name]()
    rows, background = case.rows[:2], case.background[:4]
    methods = [getattr(case.model, each, None) for each in ("predict", "predict_proba", "decision_function")]
    pairs = [(method, method) for method in methods if method and compiled(method) is not None]
    if type(case.model).__module__.startswith("xgboost.core"):  # whose predict takes only a DMatrix
        pairs = [(method, case.prediction) for method, _ in pairs]
    for model, oracle in [(case.model, case.raw), *pairs]:
        exact = shapley_values(marginal_worth(oracle, rows, background))
        np.testing.assert_allclose(ExactExplainer(model, background).shap_values(rows), exact, 1e-4, 2e-5)


def test_a_classifiers_predict_and_an_overridden_method_are_called():
    class Clipped(linear_model.LinearRegression):
        def predict(self, X):
            return np.minimum(super().predict(X), 0.5)

    classifier, clipped = linear_model.LogisticRegression().fit(X, TARGETS["three"]), Clipped().fit(X, Y)
    for model, oracle in [(classifier.predict,) * 2, (clipped.predict,) * 2, (clipped, clipped.predict)]:
        exact = shapley_values(marginal_worth(oracle, ROWS, X[:5]))
        assert_close(gpushap.explain(model, ROWS, X[:5]).values, exact)


def test_linear_values_are_the_coefficient_times_the_distance_from_the_mean(device):
    frame, weights = pd.DataFrame(X, columns=list("abcde")), np.arange(60)
    model = linear_model.LogisticRegression().fit(frame, TARGETS["three"])
    background = gpushap.Background(frame[list("badce")], weights)
    result = LinearExplainer(model, background, device=device)(frame[list("edcba")])
    expected = (X - np.average(X, axis=0, weights=weights))[:, :, None] * model.coef_.T
    assert result.feature_names == list("edcba")
    assert_close(result.values, expected[:, ::-1])
    assert_close(result.values.sum(axis=1) + result.base_values, model.decision_function(frame))
    grouped = LinearExplainer(model, background, device=device, groups=[["a", "c", "e"]])(
        frame[list("dbeca")]
    )
    assert grouped.feature_names == ["d", "b", "a + c + e"]
    assert_close(
        grouped.values, np.stack([expected[:, 3], expected[:, 1], expected[:, ::2].sum(axis=1)], axis=1)
    )


def test_a_pair_is_a_linear_model():
    explainer = LinearExplainer(([1e9, 0, 2], 5), [[0, 1, 0.1]] * 7)
    assert explainer.shap_values([1e-9, 9, 0.1]).tolist() == [1, 0, 0]
    assert explainer.expected_value == pytest.approx(5.2)


@pytest.mark.parametrize(
    ("model", "background", "error", "cause"),
    [
        (linear_model.Ridge(), X, ModelError, "not fitted"),
        (three_way, X, ModelError, "not a linear model"),
        (([1, np.nan], 0), X, ModelError, "not finite"),
        (([1, 2], [1, 2, 3]), X, ModelError, "do not make a linear model"),
        (([1, 2], 0), X, InputError, "5 columns, but the model takes 2"),
        (([1, 2], 0), [[1, np.nan]], InputError, "row 0 .* missing"),
        (([1, 2], 0), None, InputError, "needs a background"),
    ],
)
def test_a_bad_linear_model_is_refused(model, background, error, cause):
    with pytest.raises(error, match=cause):
        LinearExplainer(model, background)
