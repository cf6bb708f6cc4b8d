import pickle

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import gpushap
from gpushap import InputError, LimeExplainer, ModelError
from gpushap.coalitions.local_fit import fit
from gpushap_kernels.cuda import runtime
from tests.coalitions.models import data, entangled, random_forest, three_way
from tests.explainers.shop import customers, score
from tests.oracles import assert_close, marginal_worth, shapley_values


def two_outputs(X):
    return np.stack([three_way(X), entangled(X)], axis=1)


def test_the_shapley_kernel_gives_shapley_values(device):
    rows, background = data(6)
    weights = np.arange(1.0, 7)
    explainer = LimeExplainer(
        two_outputs, gpushap.Background(background, weights), kernel="shapley", device=device
    )
    e, worth = explainer(rows), marginal_worth(two_outputs, rows, background, weights)
    assert_close(e.values, shapley_values(worth), 1e-6)
    assert_close(e.base_values, worth[:, 0], 1e-6)
    assert e.error_std is None
    assert_close(explainer.shap_values(rows).sum(axis=1) + explainer.expected_value, two_outputs(rows))


def test_sampled_shapley_values_are_within_their_errors():
    rows, background = data(10, n_rows=8)
    e = LimeExplainer(entangled, background, kernel="shapley", nsamples=1000)(rows)
    scores = (e.values - shapley_values(marginal_worth(entangled, rows, background))) / e.error_std
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.4
    assert_close(e.values.sum(axis=1) + e.base_values, entangled(rows))


def test_a_model_that_is_linear_in_the_bins_is_recovered(device):
    rows = customers(6, seed=1)
    e = LimeExplainer(lambda X: 2.0 * (X["town"] == "Ayr").to_numpy(), customers(200), device=device)(rows)
    expected = np.outer(np.where(rows["town"] == "Ayr", 2, -2), [0, 0, 0, 1])
    assert_close(e.values, expected)
    assert_close(e.diagnostics["r_squared"], np.ones(6))
    assert_close(e.base_values + e.values.sum(axis=1), e.diagnostics["model_output"])


def test_an_additive_model_gives_the_contrast_of_each_bin(device):
    rows, background = data(3, n_rows=70, n_background=400)
    slopes = np.array([3.0, -1, 0.5])
    e = LimeExplainer(lambda X: X @ slopes, background, device=device)(rows)
    inside = (e.diagnostics["low"][:, None] < background) & (background <= e.diagnostics["high"][:, None])
    assert (inside.sum(axis=1) == 100).all()
    assert ((e.diagnostics["low"] < rows) & (rows <= e.diagnostics["high"])).all()
    contrast = (background * inside).sum(axis=1) / 100 - (background * ~inside).sum(axis=1) / 300
    scores = (e.values - slopes * contrast) / e.error_std
    assert np.abs(scores).max() < 4
    assert np.sqrt(np.mean(scores**2)) > 0.4


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_forward_selection_by_weighted_least_squares(seed):
    rng = np.random.default_rng(seed)
    present, weights = rng.random((80, 6)) < 0.4, rng.random(80)
    present[:, 1] |= present[:, 0]
    y = present @ rng.normal(size=6) + rng.normal(size=80)

    def line(kept):
        model = LinearRegression().fit(present[:, kept], y, weights)
        return model.score(present[:, kept], y, weights), model

    kept = []
    for _ in range(3):
        kept.append(max(set(range(6)) - set(kept), key=lambda j: line([*kept, j])[0]))
    found, (r_squared, model) = fit(present.T[None], y[None, None], weights[None, None], 3), line(kept)
    assert_close(found.slopes[0, 0], model.coef_ @ np.eye(6)[kept], 1e-10)
    assert_close([found.intercept[0, 0], found.r_squared[0, 0]], [model.intercept_, r_squared], 1e-10)


def test_neighbours_are_weighed_by_proximity():
    """For x0 * x1 on fair coins, the slope of x0 is the weighted share of neighbours with x1 = 1."""
    background = np.array([[0.0, 0], [1, 1]])
    for width in (0.5, 1, 100):
        e = LimeExplainer(lambda X: X[:, 0] * X[:, 1], background, kernel_width=width)(np.ones(2))
        np.testing.assert_allclose(e.values, 1 / (1 + np.exp(-0.5 / width**2)), atol=0.03)


def test_each_output_keeps_its_own_features(device):
    rows, background = data(5, n_background=100)
    model = lambda X: np.stack([X[:, 0] > 0, X[:, 3] > 0], axis=1)  # noqa: E731
    e = LimeExplainer(model, background, num_features=1, device=device)(rows)
    assert (np.argwhere(e.values)[:, 1:].reshape(3, 4) == [0, 0, 3, 1]).all()
    assert e[1, :2, 1].diagnostics["r_squared"] == e.diagnostics["r_squared"][1, 1]
    assert e[1, :2, 1].diagnostics["low"].tolist() == e.diagnostics["low"][1, :2].tolist()


def test_an_unseen_category_and_a_missing_value_get_their_weights(device):
    row = customers(1).assign(town="Rye", spend=np.nan, plan="$gold$")
    e = LimeExplainer(score, customers(300).fillna({"spend": 1}), device=device)(row)
    assert_close(e.values, [[0, 3, -2, 5]])


def test_columns_in_another_order_and_groups():
    rows, explainer = (
        customers(3, seed=2),
        LimeExplainer(score, customers(200), groups={"who": ["age", "town"]}),
    )
    e, turned = explainer(rows), explainer(rows[["spend", "plan", "town", "age"]])
    assert turned.feature_names == e.feature_names[::-1] == ["spend", "plan", "who"]
    np.testing.assert_array_equal(turned.values, e.values[:, ::-1])
    np.testing.assert_array_equal(turned.diagnostics["low"], e.diagnostics["low"][:, ::-1])


def test_a_mostly_constant_column_still_has_two_bins():
    background = np.concatenate([np.linspace(0, 0.5, 10), np.ones(90)])[:, None]
    e = LimeExplainer(lambda X: X[:, 0] == 1, background)(np.array([[1.0], [0.2]]))
    assert_close(e.values, [[1], [-1]])


def test_categorical_features_are_not_binned():
    background = np.arange(20.0)[:, None]
    e = LimeExplainer(lambda X: X[:, 0] == 7, background, categorical_features=[0])(background[7])
    assert_close(e.values, [1])


def test_a_constant_model_has_no_weights():
    rows, background = data(3)
    e = LimeExplainer(lambda X: np.full(len(X), 0.1), background)(rows)
    assert not e.values.any()
    assert (e.diagnostics["r_squared"] == 1).all()
    assert_close(e.base_values, [0.1] * 3)


def test_bits_depend_on_the_seed_but_not_on_batches_or_threads(device):
    forest, (rows, background) = random_forest(np.random.default_rng(0), "softmax", 3), data(5, 70, 50)
    options = {"nsamples": 300, "device": device, "precision": "float64", "model_output": "response"}
    explainer = LimeExplainer(forest, background, n_jobs=2, **options)
    whole, other = (
        explainer(rows),
        pickle.loads(pickle.dumps(LimeExplainer(forest, background, n_jobs=1, **options))),
    )
    parts = [other(rows[:9]).values, other(rows[9:], first_row=9).values]
    np.testing.assert_array_equal(np.concatenate(parts), whole.values)
    assert (LimeExplainer(forest, background, seed=1, **options)(rows).values != whole.values).any()
    assert explainer(rows[:0]).shape == (0, 5, 3)


def test_a_device_array_stays_there_and_matches_the_cpu(cuda):
    forest, (rows, background) = random_forest(np.random.default_rng(1)), data(5, 4, 50)
    e = LimeExplainer(forest, background, nsamples=300, device=cuda)(runtime.to_device(rows))
    assert runtime.is_device_array(e.values) and runtime.is_device_array(e.diagnostics["r_squared"])
    assert_close(e.values.get(), LimeExplainer(forest, background, nsamples=300, device="cpu")(rows).values)


def test_a_saved_result_keeps_its_fit(tmp_path):
    e = LimeExplainer(two_outputs, data(5, n_background=40)[1], nsamples=200)(data(5)[0])
    e.save(tmp_path / "lime")
    loaded = gpushap.load(tmp_path / "lime")
    for name, array in e.diagnostics.items():
        np.testing.assert_array_equal(loaded.diagnostics[name], array)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gauss"}, "kernel must be one of"),
        ({"num_features": 0}, "num_features must be a whole number from 1"),
        ({"nsamples": 3}, "nsamples must be a whole number from 96"),
        ({"nsamples": 3, "kernel": "shapley"}, "nsamples must be a whole number from 32"),
        ({"nsamples": 10**12}, "lower nsamples"),
        ({"bins": 1}, "bins must be"),
        ({"kernel_width": float("nan")}, "kernel_width must be a number between"),
        ({"kernel_width": 0.01, "nsamples": 100}, "raise kernel_width or nsamples"),
        ({"kernel": "shapley", "bins": 4}, "takes no kernel_width, bins"),
        ({"categorical_features": "a"}, "must be a list"),
        ({"categorical_features": ["a"]}, "no feature 'a'"),
        ({"seed": -1}, "seed must be"),
        ({"link": "logit"}, "does not take 'link'"),
    ],
)
def test_bad_options_are_named(options, message):
    rows, background = data(5, n_background=40)
    with pytest.raises(InputError, match=message):
        LimeExplainer(three_way, background, **options)(rows)


def test_a_model_that_fails_on_a_neighbour_is_reported():
    background = np.array([[0.0, 0], [1, 1]])
    with pytest.raises(ModelError, match=r"row 7 .* returned NaN"):
        LimeExplainer(lambda X: np.where(X[:, 0] == X[:, 1], 1, np.nan), background)(background, first_row=7)
