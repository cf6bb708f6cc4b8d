"""Where a patched shap deliberately gives other numbers. Each is held to brute force."""

import numpy as np
import pytest
import shap
from shap.utils._legacy import DenseData
from xgboost import DMatrix, XGBClassifier

from tests.integrations.samples import BACKGROUND, ROWS, TARGETS, X, estimator, fitted, patched
from tests.oracles import assert_close, interaction_values, marginal_worth, shapley_values

A, B = ROWS.to_numpy(), BACKGROUND.to_numpy()


def exact(function, rows, background, weights=None):
    return shapley_values(marginal_worth(function, rows, background, weights))


def product(rows):
    return np.asarray(rows)[:, :3].prod(axis=1)


def columns_in_another_order():
    model, turned = fitted("forest"), ROWS.columns[::-1]
    right = exact(model.predict, ROWS, BACKGROUND)[:, ::-1]
    return lambda: shap.TreeExplainer(model, BACKGROUND)(ROWS[turned]).values, right


def columns_in_another_order_for_a_function():
    right = exact(product, A, B)[:, ::-1]
    return lambda: shap.Explainer(product, BACKGROUND)(ROWS[ROWS.columns[::-1]]).values, right


def columns_in_another_order_for_kernel():
    right = exact(product, A, B)[:, ::-1]
    return lambda: shap.KernelExplainer(product, BACKGROUND)(ROWS[ROWS.columns[::-1]]).values, right


def columns_in_another_order_for_a_linear_model():
    model = fitted("linear")
    right = exact(model.predict, ROWS, BACKGROUND)[:, ::-1]
    return lambda: shap.Explainer(model, BACKGROUND)(ROWS[ROWS.columns[::-1]]).values, right


def interactions_with_a_background():
    model = fitted("forest")
    right = interaction_values(marginal_worth(model.predict, ROWS, BACKGROUND))
    return lambda: shap.TreeExplainer(model, BACKGROUND).shap_interaction_values(ROWS), right


def rows_on_thresholds():
    rounded = X.round(1)
    model = estimator("lightgbm", "regression").fit(2 * rounded, TARGETS["regression"])
    rows, background = rounded[:40], rounded[100:120]  # odd tenths lie halfway between the training values
    right = exact(model.predict, rows, background)
    return lambda: shap.TreeExplainer(model, background).shap_values(rows, check_additivity=False), right


def intercepts_of_several_classes():
    model = XGBClassifier(n_estimators=2, n_jobs=1).fit(X, TARGETS["multiclass"])
    right = model.predict(BACKGROUND, output_margin=True).mean(axis=0)
    return lambda: shap.TreeExplainer(model, BACKGROUND)(ROWS).base_values[0], right


def base_value_before_the_first_call():
    model = fitted("xgboost")
    bias = model.get_booster().predict(DMatrix(ROWS), pred_contribs=True)[:1, -1]

    def script():
        explainer = shap.TreeExplainer(model)
        before = explainer.expected_value
        explainer(ROWS)
        return before

    return script, bias


def catboosts_bias():
    model = fitted("catboost")
    right = np.full(6, model.predict(BACKGROUND).mean())
    return lambda: shap.TreeExplainer(model, BACKGROUND)(ROWS).base_values, right


def a_forest_with_several_targets():
    model = estimator("forest", "binary").fit(X, X[["a", "b"]] > 0)
    right = exact(lambda rows: np.hstack(model.predict_proba(rows)), ROWS, BACKGROUND)
    return lambda: shap.TreeExplainer(model, BACKGROUND).shap_values(ROWS), right


def zeros_that_mean_missing():
    from lightgbm import LGBMRegressor

    table = X.mask(X.abs() > 1, 0)
    model = LGBMRegressor(n_estimators=8, zero_as_missing=True, verbose=-1).fit(table, TARGETS["regression"])
    right = exact(model.predict, table[:20], table[100:110])
    return lambda: shap.TreeExplainer(model, table[100:110]).shap_values(table[:20]), right


def probabilities_of_several_classes():
    model = fitted("lightgbm", "multiclass")

    def totals():
        explanation = shap.TreeExplainer(model, BACKGROUND, "probability")(ROWS)
        return explanation.values.sum(axis=1) + explanation.base_values

    return totals, model.predict_proba(ROWS)


def cells_that_are_nearly_equal():
    rows, background = A + 1e7, B + 1e7
    function = lambda cells: product(cells - 1e7)  # noqa: E731
    return lambda: shap.KernelExplainer(function, background).shap_values(rows), exact(
        function, rows, background
    )


def fractions_against_whole_numbers():
    background = (3 * B).astype(int)
    return lambda: shap.ExactExplainer(product, background)(A).values, exact(product, A, background)


def interactions_beside_a_constant_column():
    background, rows = np.c_[np.ones(3), np.zeros((3, 2))], np.array([[1.0, 2, 3]])
    right = np.array([[[0, 0, 0], [0, 0, 3], [0, 3, 0]]])
    return lambda: shap.ExactExplainer(product, background)(rows, interactions=True).values, right


def weights_in_sampling():
    background, weights = np.array([[0.0, 0], [1, -1]]), np.array([9.0, 1])
    function, rows = lambda cells: cells.sum(axis=1) + cells[:, 0], np.array([[3.0, 3]])
    data = DenseData(background, ["a", "b"], None, weights.copy())
    right = exact(function, rows, background, weights)
    return lambda: shap.SamplingExplainer(function, data).shap_values(rows), right


CASES = [
    columns_in_another_order,
    columns_in_another_order_for_a_function,
    columns_in_another_order_for_kernel,
    columns_in_another_order_for_a_linear_model,
    interactions_with_a_background,
    rows_on_thresholds,
    base_value_before_the_first_call,
    catboosts_bias,
    a_forest_with_several_targets,
    intercepts_of_several_classes,
    zeros_that_mean_missing,
    probabilities_of_several_classes,
    cells_that_are_nearly_equal,
    fractions_against_whole_numbers,
    interactions_beside_a_constant_column,
    weights_in_sampling,
]


@pytest.mark.parametrize("case", CASES)
def test_the_patched_value_is_the_right_one(case):
    script, right = case()
    assert_close(patched(script), right)
