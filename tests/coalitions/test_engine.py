import pickle

import numpy as np
import pandas as pd
import pytest

import gpushap
from gpushap.coalitions.engine import Engine
from gpushap.runtime.settings import resolve_settings
from gpushap_kernels.cuda import coalitions, mixing, networks, runtime
from tests.coalitions.models import data, random_forest, three_way
from tests.oracles import all_coalitions, assert_close, marginal_worth


def engine(model, background, device="cpu", n_jobs=1, **options):
    return Engine(model, background, resolve_settings(device, "float64", n_jobs), **options)


@pytest.mark.parametrize(
    ("link", "outputs"),
    [("identity", 1), ("identity", 2), ("identity", 3), ("logistic", 2), ("softmax", 3), ("exp", 1)],
)
def test_a_compiled_forest_matches_its_own_predictions(device, link, outputs):
    rng = np.random.default_rng(outputs)
    forest, (rows, background) = random_forest(rng, link, outputs), data(5, n_background=70)
    rows[0, 1] = background[::3, 2] = np.nan
    weights = rng.random(70)
    game = engine(forest, gpushap.Background(background, weights), device, model_output="response").game(rows)
    expected = marginal_worth(lambda X: forest.link(forest.raw_output(X)), rows, background, weights)
    assert_close(runtime.to_host(game.worth(all_coalitions(5))), expected, 1e-12)
    assert_close(runtime.to_host(game.predict(game.rows)), expected[:, -1], 1e-12)


@pytest.mark.parametrize("count", [1, 64, 65, 513, 2561])
def test_a_forest_values_any_number_of_coalitions(count):
    rng = np.random.default_rng(count)
    forest, (rows, background) = random_forest(rng, depth=7), data(5, n_background=64)
    numbers = rng.integers(32, size=count)
    worth = engine(forest, background, n_jobs=2).game(rows).worth(all_coalitions(5)[numbers])
    assert_close(worth, marginal_worth(forest.raw_output, rows, background)[:, numbers], 1e-12)


@pytest.mark.parametrize("kind", ["function", "forest", "linear"])
def test_each_row_may_have_its_own_coalitions(device, kind):
    rng = np.random.default_rng(1)
    forest, slopes, (rows, background) = random_forest(rng), rng.normal(size=5), data(5)
    model, predict = {
        "function": (three_way, three_way),
        "forest": (forest, lambda X: forest.raw_output(X)[:, 0]),
        "linear": ((slopes, 2), lambda X: X @ slopes + 2),
    }[kind]
    numbers, chosen = rng.integers(16, size=(2, 7)), np.array([2, 0])
    game = engine(model, background, device, groups=[[1, 3]]).game(rows)
    expected = marginal_worth(predict, rows[chosen], background, player_of_column=[0, 1, 2, 1, 3])
    worth = runtime.to_host(game.worth(all_coalitions(4)[numbers], chosen))
    assert_close(worth[:, :, 0], np.take_along_axis(expected, numbers, axis=1), 1e-12)


def test_a_device_function_is_given_device_tiles_of_any_size(cuda):
    rows, background = data(5)
    seen = []

    def model(X):
        assert runtime.is_device_array(X)
        seen.append(len(X))
        return runtime.xp().stack([X[:, 0] * X[:, 1] * X[:, 2], X[:, 3]], axis=1)

    def worth(batch_size):
        game = engine(model, runtime.to_device(background), cuda, batch_size=batch_size).game(rows)
        return game.worth(all_coalitions(5)).get()

    small = worth(17)
    assert max(seen) == 17
    assert (small == worth(None)).all()
    expected = marginal_worth(lambda X: np.c_[X[:, :3].prod(axis=1), X[:, 3]], rows, background)
    assert_close(small, expected, 1e-12)


def test_an_imputer_replaces_the_background(device):
    rows, background = data(5)
    played = engine(three_way, background, device, batch_size=25)

    class Constants:
        weights = np.array([0.25, 0.75])

        def __call__(self, rows, present):
            fills = played.place(np.array([[1.0], [2.0]]))
            return played.xp.where(played.place(present)[:, None], rows[:, None, None], fills)

    worth = played.game(rows, imputer=Constants()).worth(all_coalitions(5))
    expected = marginal_worth(three_way, rows, np.outer([1, 2], np.ones(5)), Constants.weights)
    assert_close(runtime.to_host(worth)[:, :, 0], expected, 1e-12)


def test_codes_stand_for_labels_in_the_rows_and_the_background_alike():
    background = pd.DataFrame({"size": [1.0, 2.0], "colour": ["red", "blue"]})
    played = engine(lambda X: X["size"] * X["colour"].str.len(), background)
    game = played.game(pd.DataFrame({"colour": ["green", "red"], "size": [3, 4]}))
    assert game.labels == {1: ("red", "blue", "green")}
    assert game.rows.tolist() == [[3, 2], [4, 0]]
    assert game.predict(np.array([[0.5, 2], [1, 1]])).tolist() == [[2.5], [4]]
    assert played.game(background).labels == {1: ("red", "blue")}


def test_an_engine_can_be_pickled_after_use(device):
    rows, background = data(5)
    played = engine(random_forest(np.random.default_rng(0)), background, device)
    before = runtime.to_host(played.game(rows).worth(all_coalitions(5)))
    after = pickle.loads(pickle.dumps(played)).game(rows).worth(all_coalitions(5))
    assert (runtime.to_host(after) == before).all()


@pytest.mark.parametrize("kind", ["forest", "network", "function"])
def test_a_gpu_that_disagrees_with_the_cpu_is_an_error(host_gpu, monkeypatch, kind):
    rows, background = data(5)
    model, module, name = {
        "forest": (random_forest(np.random.default_rng(0)), coalitions, "_as_bits"),
        "network": ((np.ones(5), 0), networks, "mixed_outputs"),
        "function": (lambda X: X[:, 0], mixing, "mix"),
    }[kind]
    game, sound = engine(model, runtime.to_device(background), "cuda").game(rows), getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: sound(*arguments) * 2)
    with pytest.raises(gpushap.DeviceError, match="differs from the CPU"):
        game.worth(all_coalitions(5))


def test_a_job_is_tiled_to_fit_a_small_gpu(host_gpu):
    rows, background = data(5, n_rows=20, n_background=200)
    host_gpu.memory.total = 2**20  # all samples at once would take five times this
    played = engine(lambda X: X[:, 0] * X[:, 1], runtime.to_device(background), "cuda")
    expected = marginal_worth(lambda X: X[:, :1] * X[:, 1:2], rows, background)
    assert_close(played.game(rows).worth(all_coalitions(5)).get(), expected, 1e-12)
