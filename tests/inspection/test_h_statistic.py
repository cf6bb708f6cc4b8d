import itertools

import numpy as np
import pytest
from xgboost import XGBRegressor

import gpushap
from gpushap.analysis import h_statistic
from tests.coalitions.models import entangled, random_forest
from tests.inspection import naive
from tests.models.zoo import ZOO, numbers


def rows(count=25, columns=5):
    return np.random.default_rng(1).normal(size=(count, columns))


def assert_is_naive(result, predict, X, players):
    for j, own in enumerate(players):
        rest = [column for column in range(X.shape[1]) if column not in own]
        found = result.overall.iloc[j], result.overall_strength.iloc[j]
        assert found == pytest.approx(naive.h_squared(predict, X, own, rest), abs=1e-10)
    for j, k in itertools.permutations(range(len(players)), 2):
        found = result.pairwise.iloc[j, k], result.pairwise_strength.iloc[j, k]
        assert found == pytest.approx(naive.h_squared(predict, X, players[j], players[k]), abs=1e-10)


def test_a_function_matches_the_definition(device, monkeypatch):
    monkeypatch.setattr(h_statistic, "_MOST_COALITIONS", 3)
    result = gpushap.h_statistic(entangled, rows(), device=device)
    assert_is_naive(result, entangled, rows(), [[j] for j in range(5)])
    assert np.isnan(np.diag(result.pairwise)).all()
    assert not result.subsampled


@pytest.mark.parametrize(("link", "outputs"), [("identity", 1), ("identity", 2), ("softmax", 3)])
def test_a_forest_matches_the_definition(link, outputs, device):
    forest = random_forest(np.random.default_rng(0), link, outputs)
    result = gpushap.h_statistic(forest, rows(), model_output="response", device=device)
    assert_is_naive(result, lambda X: forest.link(forest.raw_output(X)), rows(), [[j] for j in range(5)])


def test_groups_chosen_features_and_one_output(device):
    forest = random_forest(np.random.default_rng(0), outputs=3)
    result = gpushap.h_statistic(
        forest, rows(), ["Feature 4", "both"], groups={"both": [0, 2]}, output=1, device=device
    )
    assert list(result.pairwise) == ["Feature 4", "both"]
    assert_is_naive(result, lambda X: forest.raw_output(X)[:, 1], rows(), [[4], [0, 2]])


def test_an_additive_model_has_none(device):
    stumps = XGBRegressor(n_estimators=30, max_depth=1, base_score=1000).fit(*numbers())
    for model in (
        stumps,
        lambda X: stumps.predict(X),
        lambda X: 1e6 + np.exp(X[:, 0]) + 1e-9 * X[:, 1],
        lambda X: X[:, 0] * 0,
    ):
        result = gpushap.h_statistic(model, rows(columns=4), device=device)
        assert not result.overall.any()
        assert not result.pairwise.any(axis=None)


def test_a_pure_product_is_all_interaction():
    X = np.array(list(itertools.product([-1.0, 1], repeat=3)))
    result = gpushap.h_statistic(lambda X: 3 * X[:, 0] * X[:, 1], X)
    assert result.overall.tolist() == [1, 1, 0]
    assert result.pairwise_strength.iloc[0, 1:].tolist() == [3, 0]


def test_the_structure_agrees_with_calls_on_a_reordered_frame_of_categories():
    case = ZOO["xgboost_categories"]()
    X, names = case.X[:30], list(case.X)
    ours, called = (
        gpushap.h_statistic(case.model, X.iloc[:, [1, 2, 3, 0]]),
        gpushap.h_statistic(lambda X: case.raw(X), X),
    )
    np.testing.assert_allclose(ours.pairwise.loc[names, names], called.pairwise, atol=1e-5)
    np.testing.assert_allclose(ours.overall[names], called.overall, atol=1e-5)


def test_a_subsample_is_stated_and_seeded(device):
    X = rows(60)
    result = gpushap.h_statistic(entangled, X, [0, 1], max_rows=12, device=device)
    assert (result.subsampled, len(set(result.rows)), result.n_rows) == (True, 12, 60)
    assert_is_naive(result, entangled, X[result.rows], [[0], [1]])
    assert set(gpushap.h_statistic(entangled, X, [0], max_rows=12, seed=1).rows) != set(result.rows)
    assert len(gpushap.h_statistic(entangled, X, [0], max_rows=None).rows) == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": rows(1)}, "at least 2 rows"),
        ({"max_rows": 1}, "max_rows must be"),
        ({"seed": None}, "seed must be"),
        ({"features": [0, 0]}, "each once"),
        ({"features": []}, "one or more"),
        ({"output": 1}, "no output 1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.h_statistic(**{"model": entangled, "X": rows(), **arguments})
