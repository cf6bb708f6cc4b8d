"""Values on the scale of a probability, a response or a loss."""

import numpy as np
import pytest
import shap

from gpushap import InputError, TreeExplainer
from gpushap.data.background import Background
from tests import oracles
from tests.models.zoo import ZOO
from tests.oracles import assert_close


@pytest.mark.parametrize(
    ("name", "model_output"),
    [
        ("xgboost_binary", "probability"),
        ("lightgbm_binary", "probability"),
        ("lightgbm_multiclass", "probability"),
        ("sklearn_forest_binary", "probability"),
        ("sklearn_boosting_exponential", "probability"),
        ("lightgbm_poisson", "response"),
        ("xgboost_regressor", "response"),
    ],
)
def test_values_add_up_to_the_prediction_from_its_mean(device, name, model_output):
    case, weights = ZOO[name](), np.arange(30)
    explainer = TreeExplainer(case.model, Background(case.background, weights), model_output, device=device)
    explanation = explainer(case.rows)
    assert_close(explainer.expected_value, np.average(case.prediction(case.background), 0, weights))
    assert_close(explanation.values.sum(axis=1) + explanation.base_values, case.prediction(case.rows))
    assert_close(explainer.shap_interaction_values(case.rows).sum(axis=2), explanation.values)


def test_each_background_row_is_rescaled_by_its_own_secant(device):
    case, expected = ZOO["lightgbm_poisson"](), 0
    rows, others = case.X[:6], case.X[50:55]
    for other in others[:, None]:
        raw = oracles.shapley_values(oracles.marginal_worth(case.raw, rows, other))
        slope = (case.prediction(rows) - case.prediction(other)) / (case.raw(rows) - case.raw(other))
        expected += raw * slope[:, None] / len(others)
    explainer = TreeExplainer(case.model, others, "response", device=device, precision="float64")
    assert_close(explainer.shap_values(rows), expected, 1e-10)


@pytest.mark.parametrize(
    ("name", "model_output"),
    [("xgboost_binary", "probability"), ("xgboost_binary", "log_loss"), ("xgboost_regressor", "log_loss")],
)
def test_values_match_those_of_shap_where_it_has_them(device, name, model_output):
    case = ZOO[name]()
    y = np.arange(12) % 2 if model_output == "log_loss" else None
    theirs = shap.TreeExplainer(case.model, case.background, model_output=model_output)
    ours = TreeExplainer(case.model, case.background, model_output, device=device)
    assert_close(ours.shap_values(case.rows, y), theirs.shap_values(case.rows, y), 1e-4)


@pytest.mark.parametrize("name", ["lightgbm_binary", "lightgbm_multiclass"])
def test_loss_values_add_up_to_the_loss_from_the_mean_for_that_label(device, name):
    case = ZOO[name]()
    number = np.arange(12) % len(case.model.classes_)
    explainer = TreeExplainer(case.model, case.background, "log_loss", device=device, precision="float64")
    explanation = explainer(case.rows, case.model.classes_[number])
    mean_loss = -np.log(case.model.predict_proba(case.background)).mean(axis=0)
    assert_close(explainer.expected_value, mean_loss, 1e-10)
    assert_close(explanation.base_values, mean_loss[number], 1e-10)
    loss = -np.log(case.model.predict_proba(case.rows))[np.arange(12), number]
    assert_close(explanation.values.sum(axis=1) + explanation.base_values, loss, 1e-10)


def test_a_row_that_is_in_the_background_and_a_saturated_one_stay_finite(device):
    case = ZOO["xgboost_binary"]()
    offset = np.array([0, 800, -800, 1.5] * 3)
    for model_output, y in [("probability", None), ("log_loss", np.ones(12))]:
        explanation = TreeExplainer(case.model, case.rows, model_output, device=device)(
            case.rows, y, offset=offset
        )
        loss = np.logaddexp(0, -case.raw(case.rows, base_margin=offset))
        assert_close(
            explanation.values.sum(1) + explanation.base_values, np.exp(-loss) if y is None else loss
        )


@pytest.mark.parametrize(
    ("name", "model_output", "y", "message"),
    [
        ("xgboost_regressor", "probability", None, "not a classifier"),
        ("xgboost_poisson", "log_loss", None, "log link"),
        ("sklearn_forest_binary", "log_loss", None, "infinite"),
        ("xgboost_binary", "logloss", None, "must be one of"),
        ("xgboost_binary", "log_loss", None, "needs the true labels"),
        ("xgboost_binary", "raw", [0] * 12, "only with"),
        ("xgboost_binary", "log_loss", [0] * 11, "12 rows"),
        ("lightgbm_binary", "log_loss", ["maybe"] * 12, "'maybe'"),
        ("xgboost_regressor", "log_loss", [np.nan] * 12, "missing"),
    ],
)
def test_a_scale_that_does_not_apply_is_refused(name, model_output, y, message):
    case = ZOO[name]()
    with pytest.raises(InputError, match=message):
        TreeExplainer(case.model, case.background, model_output).shap_values(case.rows, y)


def test_a_probability_needs_a_background_unless_it_is_the_raw_output():
    with pytest.raises(InputError, match="needs a background"):
        TreeExplainer(ZOO["xgboost_binary"]().model, model_output="probability")
    case = ZOO["sklearn_forest_binary"]()
    explanation = TreeExplainer(case.model, model_output="probability")(case.rows)
    assert_close(explanation.values.sum(axis=1) + explanation.base_values, case.prediction(case.rows))
