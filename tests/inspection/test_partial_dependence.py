import numpy as np
import pandas as pd
import pytest
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

import gpushap
from gpushap.coalitions.forests import ForestEvaluator
from gpushap_kernels.cpu import averaging as host_averaging
from gpushap_kernels.cuda import averaging, routing, runtime
from gpushap_kernels.cuda import averaging as device_averaging
from tests.coalitions.models import entangled, random_forest
from tests.inspection import naive
from tests.models.zoo import ZOO, numbers


def network():
    return MLPRegressor(hidden_layer_sizes=(5,), solver="lbfgs", tol=1e9, random_state=0).fit(*numbers())


def logistic():
    X, y = numbers()
    return LogisticRegression().fit(X, np.digitize(y, [-1, 1]))


MODELS = {
    "forest": lambda: RandomForestRegressor(3, max_depth=5, random_state=0).fit(*numbers()),
    "boosted classes": lambda: ZOO["sklearn_boosting_classes"]().model,
    "network": network,
    "logistic": logistic,
}


@pytest.mark.parametrize("features", [[1], [2, 0]])
@pytest.mark.parametrize("name", MODELS)
def test_matches_the_brute_method_of_scikit_learn(name, features, device):
    model, X = MODELS[name](), numbers()[0][:40]
    theirs = inspection.partial_dependence(model, X, features, grid_resolution=4, method="brute", kind="both")
    grid = theirs.grid_values if len(features) == 2 else theirs.grid_values[0]
    options = {"model_output": "response", "device": device}
    both = gpushap.partial_dependence(model, X, features, grid, "both", **options)
    mean = gpushap.partial_dependence(model, X, features, grid, **options)
    for ours, wanted in (
        (both.individual, theirs.individual),
        (both.average, theirs.average),
        (mean.average, theirs.average),
    ):
        np.testing.assert_allclose(ours, np.moveaxis(wanted, 0, -1).squeeze(), atol=1e-10)
    assert mean.individual is None


@pytest.mark.parametrize("name", [name for name in ZOO if "sparse" not in name])
def test_the_structure_of_every_kind_of_forest_gives_its_own_mean_prediction(name):
    case = ZOO[name]()
    X = case.X[:30]
    results = gpushap.partial_dependence(case.model, X, grid=3, device="cpu")
    for column, result in list(enumerate(results.values()))[:2]:
        wanted = naive.curves(case.raw, X, [column], [result.grid]).mean(axis=0)
        np.testing.assert_allclose(result.average, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_structure_predicts_no_sample_and_spans_blocks(seed, device, monkeypatch):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, outputs=seed + 1, depth=5)
    X = np.where(rng.random((1100, 5)) < 0.1, np.nan, rng.normal(size=(1100, 5)).round(1))
    grids = np.linspace(-2, 3, 26), np.linspace(-1, 2.5, 21)
    wanted = naive.curves(forest.raw_output, X, [3, 1], grids).mean(axis=0)
    seen, call = [], ForestEvaluator.call
    monkeypatch.setattr(
        ForestEvaluator, "call", lambda self, rows: seen.append(len(rows)) or call(self, rows)
    )
    monkeypatch.setattr(device_averaging, "_MOST_CODES", 2000)
    result = gpushap.partial_dependence(forest, X, (3, 1), grids, device=device, n_jobs=2)
    np.testing.assert_allclose(result.average, wanted.squeeze(), atol=1e-12)
    assert sum(seen) <= (1 if device == "cpu" else 9)  # the CPU checks a GPU's first call on 8 samples


def test_all_features_at_once_equal_each_alone(device, monkeypatch):
    for module in (host_averaging, device_averaging):
        monkeypatch.setattr(module, "_MOST_COUNTS", 200)
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng), rng.normal(size=(50, 5))
    X[:, 2] = X[:, 2] > 0
    for name, result in gpushap.partial_dependence(forest, X, grid=7, device=device).items():
        alone = gpushap.partial_dependence(forest, X, name, 7, "both", device=device)
        np.testing.assert_array_equal(result.grid, alone.grid)
        np.testing.assert_allclose(result.average, alone.average, atol=1e-12)


@pytest.mark.parametrize("name", ["xgboost_categories", "lightgbm_200_levels", "catboost_one_hot"])
@pytest.mark.parametrize("kind", ["average", "both"])
def test_categories_keep_their_labels_in_any_column_order(name, kind, device):
    case = ZOO[name]()
    X, shop, first = case.X[:40], case.X.columns[1], case.X.columns[0]
    result = gpushap.partial_dependence(
        case.model, X.iloc[:, [1, 2, 3, 0]], [shop, first], 3, kind, device=device
    )
    assert set(result.grid[0]) <= set(X[shop])
    wanted = naive.curves(case.raw, X, [1, 0], result.grid).mean(axis=0)
    np.testing.assert_allclose(result.average, wanted, atol=1e-5)


def test_a_sparse_matrix_gives_what_its_dense_form_does():
    case = ZOO["lightgbm_sparse"]()
    sparse, dense = (gpushap.partial_dependence(case.model, X, 0) for X in (case.X, case.X.toarray()))
    np.testing.assert_array_equal(sparse.average, dense.average)


def test_centred_curves_of_a_text_feature(device):
    X, grid = naive.shops(), ["west", "north", "$south$"]
    result = gpushap.partial_dependence(
        naive.sales, X, "shop", grid, "individual", centered=True, device=device
    )
    assert result.grid.tolist() == grid
    np.testing.assert_allclose(result.individual, np.tile([0, 2, 4], (len(X), 1)), atol=1e-12)
    np.testing.assert_allclose(result.average, [0, 2, 4], atol=1e-12)


def test_default_grids():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "smooth": np.r_[np.linspace(0, 1, 998), np.nan, np.inf],
            "few": rng.integers(3, size=1000),
            "whole": np.arange(1000),
            "rare": np.r_[np.zeros(980), np.linspace(0.5, 9.5, 20)],
            "text": np.repeat(list("zyxwvutsrqpo"), [300, 600, *[10] * 10]),
        }
    )
    grids = {
        name: one.grid for name, one in gpushap.partial_dependence(lambda X: X["few"], X, grid=10).items()
    }
    np.testing.assert_allclose(grids["smooth"], np.linspace(0.05, 0.95, 10))
    assert grids["few"].tolist() == [0, 1, 2]
    assert grids["whole"].tolist() == np.linspace(49.95, 949.05, 10).round().tolist()
    np.testing.assert_allclose(grids["rare"], np.linspace(0, 9.5, 10))
    assert gpushap.partial_dependence(lambda X: X["few"], X, "text", 2).grid.tolist() == ["y", "z"]


def test_a_given_grid_is_not_rounded_to_the_type_of_the_data():
    model = gpushap.forest_from_trees(
        [gpushap.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0.1] * 3, [0, 0, 1], [2, 1, 1])], 1
    )
    for kind in ("average", "both"):
        result = gpushap.partial_dependence(model, np.zeros((2, 1), np.float32), 0, [0.1, 0.1 + 1e-12], kind)
        assert result.average.tolist() == [0, 1]


def test_the_bits_do_not_depend_on_the_batch(device):
    X = np.random.default_rng(0).normal(size=(30, 4))

    def model(X):
        return X[:, 0] * X[:, 1] + X[:, 2] / 3

    whole, parts = (
        gpushap.partial_dependence(model, X, 1, 9, "both", batch_size=size, device=device)
        for size in (None, 4)
    )
    np.testing.assert_array_equal(whole.average, parts.average)
    np.testing.assert_array_equal(whole.individual, parts.individual)


def test_device_arrays_stay_on_the_device(cuda):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng), rng.normal(size=(20, 5))
    for kind in ("average", "both"):
        result = gpushap.partial_dependence(
            forest, runtime.to_device(X), 1, 4, kind, centered=True, device=cuda
        )
        wanted = gpushap.partial_dependence(forest, X, 1, 4, centered=True, device="cpu")
        np.testing.assert_allclose(result.average.get(), wanted.average, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": "price"}, "no feature 'price'"),
        ({"features": [0, 1, 2]}, "one feature or a pair"),
        ({"features": [0, "size"]}, "'size' twice"),
        ({"features": 0, "kind": "ice"}, "kind must be"),
        ({"features": 0, "grid": 1}, "whole number from 2"),
        ({"features": 0, "grid": []}, "is empty"),
        ({"features": 0, "grid": [1, np.nan]}, "finite numbers, not nan"),
        ({"features": 0, "grid": ["north"]}, "finite numbers, not 'north'"),
        ({"features": 1, "grid": ["nort"]}, "'nort' is not among the categories of 'shop'"),
        ({"features": [0, 1], "grid": [1, 2, 3]}, "one entry for each"),
        ({"features": [0, 2], "grid": [range(4000)] * 2}, "limit is 10,000,000"),
        ({"grid": [1, 2]}, "without features"),
        ({"features": 0, "seed": 1}, "does not take 'seed'"),
        ({"features": 0, "X": naive.shops()[:0]}, "no rows"),
        ({"features": 1, "X": naive.shops().assign(shop=None), "model": lambda X: X["size"]}, "only missing"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.partial_dependence(**{"model": naive.sales, "X": naive.shops(), **arguments})


def test_curves_beyond_memory_are_refused():
    with pytest.raises(gpushap.InputError, match="fewer rows or grid points"):
        gpushap.partial_dependence(entangled, np.zeros((200_000, 4)), [0, 1], [range(3000)] * 2, "both")


def test_a_failing_model_names_the_row():
    X = np.arange(20.0).reshape(10, 2)
    with pytest.raises(gpushap.ModelError, match=r"row 7 .* NaN"):
        gpushap.partial_dependence(
            lambda X: np.where((X[:, 0] == 14) & (X[:, 1] < 0), np.nan, 0), X, 1, [1, -1], batch_size=6
        )


@pytest.mark.parametrize(
    ("module", "name", "kind"), [(averaging, "tree_means", "average"), (routing.Router, "predict", "both")]
)
def test_a_gpu_that_disagrees_with_the_cpu_is_an_error(module, name, kind, host_gpu, monkeypatch):
    tree = gpushap.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0, 2, 4], [2, 1, 1])
    sound = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: sound(*arguments) + 0.1)
    with pytest.raises(gpushap.DeviceError, match="differs from the CPU"):
        gpushap.partial_dependence(
            gpushap.forest_from_trees([tree], 1), np.arange(-3.0, 3)[:, None], 0, kind=kind, device="cuda"
        )
