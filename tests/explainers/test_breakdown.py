import numpy as np
import pytest

import gpushap
from gpushap import BreakDownExplainer, InputError
from gpushap_kernels.cuda import runtime
from tests.coalitions.models import data, entangled, random_forest, three_way
from tests.explainers.shop import customers, score
from tests.oracles import assert_close, marginal_worth, shapley_values


def greedy(worth):
    """Moves and steps (rows, players, outputs), from every coalition's worth."""
    players = worth.shape[1].bit_length() - 1
    moves, steps = np.zeros((2, len(worth), players, worth.shape[2]))
    for row, output in np.ndindex(worth.shape[::2]):
        v, held = worth[row, :, output], 0
        for step in range(players):
            options = {j: v[held | 1 << j] - v[held] for j in range(players) if not held >> j & 1}
            j = max(options, key=lambda j, options=options: abs(options[j]))
            moves[row, j, output], steps[row, j, output], held = options[j], step, held | 1 << j
    return moves, steps


def test_an_additive_model_gives_shapley_values(device):
    rows, background = customers(4, seed=1).assign(town=["Rye", "Ayr"] * 2), customers(20)
    e = BreakDownExplainer(score, background, device=device)(rows)
    assert_close(e.values, shapley_values(marginal_worth(score, rows, background)))
    in_order = np.take_along_axis(np.abs(e.values), e.diagnostics["step"].argsort(axis=1), axis=1)
    assert (np.diff(in_order) <= 1e-9).all()


def test_each_output_follows_its_own_greedy_path(device):
    def model(X):
        return np.stack([three_way(X), entangled(X)], axis=1)

    (rows, background), weights = data(5, n_rows=5), np.arange(1.0, 7)
    explainer = BreakDownExplainer(model, gpushap.Background(background, weights), device=device)
    e, (moves, steps) = explainer(rows), greedy(marginal_worth(model, rows, background, weights))
    assert_close(e.values, moves)
    np.testing.assert_array_equal(e.diagnostics["step"], steps)
    np.testing.assert_array_equal(e[2, [3, 1], 1].diagnostics["step"], steps[2, [3, 1], 1])
    np.testing.assert_array_equal(explainer(rows[2]).diagnostics["step"], steps[2])
    assert_close(explainer.shap_values(rows).sum(axis=1) + explainer.expected_value, model(rows))
    assert explainer(rows[:0]).shape == (0, 5, 2)


def test_a_forest_with_groups_on_the_device(cuda):
    forest, (rows, background) = random_forest(np.random.default_rng(0), outputs=3), data(5)
    e = BreakDownExplainer(forest, background, groups=[[1, 3]], device=cuda)(runtime.to_device(rows))
    moves, steps = greedy(marginal_worth(forest.raw_output, rows, background, None, [0, 1, 2, 1, 3]))
    assert_close(e.values.get(), moves)
    moved = np.abs(moves) > 1e-9
    np.testing.assert_array_equal(e.diagnostics["step"].get()[moved], steps[moved])


def test_ignored_features_come_last_and_columns_keep_their_order():
    rows, background = (customers(n, seed=n)[["age"]].assign(a=1.0, b=lambda X: X["age"] % 7) for n in (2, 9))
    e = BreakDownExplainer(lambda X: X["age"] + X["b"] / 100, background)(rows[["a", "b", "age"]])
    assert e.diagnostics["step"].tolist() == [[2, 1, 0]] * 2


def test_an_image_is_broken_down_by_segment():
    image, segments = (
        np.array([[1.0, 5], [2, 5]]),
        gpushap.Superpixels([[0, 1], [0, 1]], 0, channel_axis=None),
    )
    e = BreakDownExplainer(lambda images: images.sum(axis=(1, 2)), segments)(image)
    assert e.values.tolist() == [3, 10]
    assert e.diagnostics["step"].tolist() == [1, 0]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="takes no link"):
        BreakDownExplainer(lambda X: np.full(len(X), 0.5), data(2)[1], link="logit")
    with pytest.raises(InputError, match="needs a background"):
        BreakDownExplainer(three_way, None)
