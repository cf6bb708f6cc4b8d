import pickle

import numpy as np
import pandas as pd
import pytest

import gpushap
from gpushap import InputError, KernelExplainer
from tests.explainers.shop import customers
from tests.oracles import all_coalitions, assert_close, shapley_values

MEAN, SLOPES = np.array([1.0, -200, 0, 3]), np.array([2.0, -0.01, 0.5, 0])
SCALES = np.array([1.0, 100, 0.5, 2])
COVARIANCE = 0.8 ** np.abs(np.subtract.outer(np.arange(4), np.arange(4))) * np.outer(SCALES, SCALES)


def gaussian(n_rows, seed):
    return np.random.default_rng(seed).multivariate_normal(MEAN, COVARIANCE, n_rows)


def closed_form(rows, mean, covariance, expectation=lambda mean, covariance: mean @ SLOPES):
    """Shapley values of the game whose worth is `expectation` of the conditional Gaussian."""
    worth = []
    for given in all_coalitions(len(mean)):
        gain = covariance[:, given] @ np.linalg.pinv(covariance[given][:, given])
        worth.append(
            expectation(mean + (rows - mean)[:, given] @ gain.T, covariance - gain @ covariance[given])
        )
    return shapley_values(np.stack(worth, axis=1))


def conditional(model, background, **options):
    return KernelExplainer(model, background, feature_perturbation="conditional", **options)


def test_a_linear_model_matches_the_closed_form_of_the_true_gaussian(device):
    rows = gaussian(3, 1)
    e = conditional((SLOPES, 1.0), gaussian(20_000, 0), device=device)(rows)
    noise = np.sqrt(SLOPES @ COVARIANCE @ SLOPES / 20_000)  # of the background's mean output
    np.testing.assert_allclose(e.values, closed_form(rows, MEAN, COVARIANCE), rtol=0, atol=3 * noise)
    assert np.abs(e.values[:, 3]).max() > 0.1  # the model ignores this feature


def test_a_quadratic_model_matches_the_fitted_gaussian_exactly(device):
    rows, background, weights = gaussian(3, 1), gaussian(30, 0), np.arange(1.0, 31)
    model = lambda X: X[:, 0] * X[:, 2] + X @ SLOPES  # noqa: E731
    explainer = conditional(
        model, gpushap.Background(background, weights), device=device, precision="float64"
    )
    fitted = np.average(background, 0, weights), np.cov(background.T, aweights=weights, bias=True)
    expected = closed_form(rows, *fitted, lambda mean, covariance: model(mean) + covariance[0, 2])
    assert_close(explainer(rows).values, expected, 1e-7)
    assert_close(explainer.expected_value, np.average(model(background), weights=weights))


def test_a_copied_column_shares_the_credit_and_a_constant_one_gets_none():
    x = np.random.default_rng(0).normal(size=40)
    table = np.stack([x, x, np.ones(40)], axis=1)
    e = gpushap.explain(lambda X: X[:, 0], table[:2], table, feature_perturbation="conditional")
    assert_close(e.values, np.outer(x[:2] - x.mean(), [0.5, 0.5, 0]))


def test_categories_are_taken_from_the_background(device):
    background = pd.DataFrame(gaussian(40, 0), columns=list("abcd")).assign(
        plan=customers(40)["plan"], code=np.arange(40) % 3
    )

    def model(X):
        assert X["code"].dtype.kind == "i"
        return X[list("abcd")].to_numpy() @ SLOPES + (X["plan"] == "trial").to_numpy() + X["code"].to_numpy()

    rows, numbers = background[:3], background[list("abcd")].to_numpy()
    e = conditional(model, background, categorical_features=["code"], device=device)(rows)
    assert_close(e.values[:, :4], closed_form(numbers[:3], numbers.mean(axis=0), np.cov(numbers.T)))
    assert_close(e.values[:, 4], (rows["plan"] == "trial") - (background["plan"] == "trial").mean())
    assert_close(e.values[:, 5], rows["code"] - background["code"].mean())


def test_a_flag_is_never_given_a_fraction():
    table = gaussian(40, 0)
    table[:, 3] = table[:, 3] > 3
    e = conditional(lambda X: X[:, 3] == 1, table)(table[:4])
    assert_close(e.values, np.outer(table[:4, 3] - table[:, 3].mean(), [0, 0, 0, 1]))


def test_sampled_values_do_not_depend_on_batches():
    table = np.random.default_rng(0).normal(size=(30, 12)).cumsum(axis=1)
    explainer = conditional((np.ones(12), 0.0), table, nsamples=200)
    whole, last = explainer(table[:3]), pickle.loads(pickle.dumps(explainer))(table[2:3], first_row=2)
    np.testing.assert_array_equal(whole.values[2:], last.values)
    assert_close(whole.values.sum(axis=1) + whole.base_values, table[:3].sum(axis=1))


def test_bad_input_is_named(device):
    model, background, gappy = lambda X: np.nansum(X, axis=1), gaussian(20, 0), gaussian(20, 0)
    gappy[5, 2] = np.nan
    with pytest.raises(InputError, match="'Feature 2' is missing or infinite in the background"):
        conditional(model, gappy, device=device)
    with pytest.raises(InputError, match="'Feature 2' is missing or infinite in row 105"):
        conditional(model, background, device=device)(gappy, first_row=100)
    assert np.isfinite(conditional(model, gappy, categorical_features=[2], device=device)(gappy).values).all()
    with pytest.raises(InputError, match="covariance from 4 background row"):
        conditional(model, background[:4])
    with pytest.raises(InputError, match="needs a table"):
        conditional(model, gpushap.Superpixels([[0, 1]]))
    with pytest.raises(InputError, match="feature_perturbation must be one of"):
        KernelExplainer(model, background, feature_perturbation="observational")
    with pytest.raises(InputError, match="applies only with"):
        KernelExplainer(model, background, categorical_features=[0])
