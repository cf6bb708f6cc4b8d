import numpy as np
import pandas as pd
import pytest

import gpushap
from tests.coalitions.models import entangled
from tests.inspection import naive
from tests.models.zoo import ZOO


def twins(rows=2000):
    """The first two columns have a correlation of 0.995."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    return np.column_stack([x, x + rng.normal(0, 0.05, rows), rng.normal(size=rows)])


def test_recovers_additive_effects_under_strong_correlation_where_the_m_plot_does_not(device):
    def model(X):
        off_the_data = 100 * np.maximum(np.abs(X[:, 0] - X[:, 1]) - 0.5, 0)
        return np.sin(3 * X[:, 0]) + 4 * X[:, 1] + off_the_data

    X = twins()
    result = gpushap.ale(model, X, 0, device=device)
    assert len(result.grid) == 21
    assert result.counts.tolist() == [100] * 20
    assert np.ptp(result.effect - np.sin(3 * result.grid)) < 1e-12
    assert np.interp(X[:, 0], result.grid, result.effect).mean() == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(result.marginal, model(X)[np.argsort(X[:, 0])].reshape(20, -1).mean(axis=1))
    assert np.ptp(result.marginal) > 3 * np.ptp(result.effect)


def test_each_step_is_the_mean_difference_of_a_bins_rows(device):
    case = ZOO["xgboost_multiclass"]()
    X = case.X[:90].astype(np.float32)
    X[::9, 1] = np.nan
    result = gpushap.ale(case.model, X, 1, bins=4, device=device)
    bins = pd.cut(X[:, 1], result.grid, labels=False, include_lowest=True)
    for k in range(4):
        ends = naive.curves(case.raw, X[bins == k], [1], [result.grid[k : k + 2]]).mean(axis=0)
        np.testing.assert_allclose(result.effect[k + 1] - result.effect[k], ends[1] - ends[0], atol=1e-5)
    assert (result.n_rows, result.counts.sum()) == (90, 80)


def test_a_pair_of_an_additive_model_has_no_effect():
    result = gpushap.ale(lambda X: np.exp(X[:, 0]) + X[:, 1] ** 2 * X[:, 2], twins(), [0, 1], bins=8)
    assert result.effect.shape == (9, 9)
    np.testing.assert_allclose(result.effect, 0, atol=1e-12)


def test_a_pair_recovers_a_product(device):
    axes = np.linspace(0, 1, 11), np.linspace(2, 5, 7)
    X = np.array(np.meshgrid(*axes)).reshape(2, -1).T
    result = gpushap.ale(lambda X: X[:, 0] * X[:, 1] + X[:, 0] ** 3, X, [0, 1], device=device)
    np.testing.assert_allclose(result.effect, np.outer(axes[0] - 0.5, axes[1] - 3.5), atol=1e-12)


def test_empty_cells_borrow_their_neighbours_slope():
    result = gpushap.ale(lambda X: X[:, 0] * X[:, 1], twins() ** 3, [0, 1], bins=6)
    assert (result.counts == 0).sum() > 10
    np.testing.assert_array_equal(np.isnan(result.marginal), result.counts == 0)
    second = np.diff(np.diff(result.effect, axis=0), axis=1)
    np.testing.assert_allclose(second, np.outer(*map(np.diff, result.grid)), atol=1e-12)


def test_swapping_a_pair_transposes_it():
    X = np.random.default_rng(0).normal(size=(400, 4))
    one, other = (gpushap.ale(entangled, X, pair, bins=3) for pair in ([0, 2], [2, 0]))
    np.testing.assert_allclose(one.effect, other.effect.T, atol=1e-12)
    assert np.ptp(one.effect) > 0.5


def test_categories_get_their_additive_effects(device):
    X = naive.shops()
    result = gpushap.ale(naive.sales, X, "shop", device=device)
    wanted = np.array([naive.BONUS[shop] for shop in result.grid]) - X["shop"].map(naive.BONUS).mean()
    np.testing.assert_allclose(result.effect, wanted, atol=1e-12)
    np.testing.assert_allclose(
        result.marginal, pd.Series(naive.sales(X)).groupby(X["shop"]).mean()[result.grid]
    )


def test_a_category_and_a_number_interact():
    X = pd.DataFrame([(shop, size) for shop in "abc" for size in (0.0, 1, 2)], columns=["shop", "size"])
    result = gpushap.ale(lambda X: X["size"] * (X["shop"] == "b"), X, ["shop", "size"])
    np.testing.assert_allclose(
        result.effect, np.outer((result.grid[0] == "b") - 1 / 3, [-1, 0, 1]), atol=1e-12
    )


def test_like_categories_are_neighbours_unless_they_have_an_order():
    X = naive.shops()
    X["size"] += 3 * X["shop"].map(naive.BONUS)
    assert gpushap.ale(naive.sales, X, "shop").grid.tolist() in (
        ["east", "west", "north", "$south$"],
        ["$south$", "north", "west", "east"],
    )
    X["shop"] = pd.Categorical(X["shop"], list(naive.BONUS), ordered=True)
    assert gpushap.ale(naive.sales, X, "shop").grid.tolist() == list(naive.BONUS)


def test_a_rare_value_keeps_its_own_edge():
    X = np.repeat([[0.0], [1], [2]], [500, 1, 499], axis=0)
    result = gpushap.ale(lambda X: X[:, 0] ** 2, X, 0)
    np.testing.assert_allclose(result.effect, np.array([0, 1, 4]) - (X**2).mean())


@pytest.mark.parametrize(
    ("change", "bins", "message"),
    [
        ({}, 0, "bins must be"),
        ({}, 2.5, "bins must be"),
        ({"size": 1.0}, 5, "only one value"),
        ({"size": np.nan}, 5, "no row"),
    ],
)
def test_bad_input_is_named(change, bins, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.ale(lambda X: X["staff"], naive.shops().assign(**change), "size", bins)
