import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpushap
from gpushap import plots
from gpushap_kernels.cuda import runtime
from tests.inspection import naive

X = naive.shops().rename(columns={"staff": r"$\staff$"})  # not mathematics, and not valid as such


def model(X):
    return naive.sales(X.set_axis(["size", "shop", "staff"], axis=1))


@pytest.fixture
def ax():
    axes = Figure((8, 5)).subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="svg")


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_curves_are_drawn_in_order_and_their_sampling_is_stated(ax):
    result = gpushap.partial_dependence(model, X, 2, [3, 1, 2], "both")
    plots.partial_dependence(result, max_curves=7, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [[1, 2, 3], result.average[[1, 2, 0]]])
    curves = ax.collections[0].get_segments()
    assert len(curves) == 7
    assert all((result.individual[:, [1, 2, 0]] == curve[:, 1]).all(axis=1).any() for curve in curves)
    assert "7 of 200 rows" in ax.get_title("right")


def test_a_pair_has_its_first_feature_across(ax):
    result = gpushap.partial_dependence(model, X, ["shop", "size"], [None, [1, -1]])
    plots.partial_dependence(result, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), result.average.T[::-1])
    assert ticks(ax.xaxis) == result.grid[0].tolist()


def test_one_of_several_outputs_is_chosen_from_either_side(ax, cuda):
    rows = runtime.to_device(np.arange(12.0).reshape(6, 2))
    result = gpushap.partial_dependence(lambda X: 2 * X, rows, 1, [0, 1], "both", device=cuda)
    with pytest.raises(gpushap.InputError, match="choose one with output="):
        plots.partial_dependence(result, ax=ax)
    np.testing.assert_allclose(plots.partial_dependence(result, output=1, ax=ax).lines[0].get_ydata(), [0, 2])


@pytest.mark.parametrize("feature", ["size", "shop"])
def test_ale_beside_the_centred_m_plot(feature, ax):
    result = gpushap.ale(model, X, feature, 4)
    effect, contrast = plots.ale(result, marginal=True, ax=ax).lines[1:3]
    np.testing.assert_array_equal(effect.get_ydata(), result.effect)
    np.testing.assert_allclose(contrast.get_ydata(), result.marginal - model(X).mean())


@pytest.mark.parametrize("marginal", [False, True])
@pytest.mark.parametrize("other", [1, 2])
def test_cells_without_rows_are_blank(other, marginal, ax):
    result = gpushap.ale(model, X, [0, other], 30)
    plots.ale(result, marginal=marginal, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array().mask, result.counts.T == 0)
    assert "no rows" in ax.get_title("right")


def test_the_strongest_pair_comes_first(ax):
    result = gpushap.h_statistic(model, X, max_rows=30)
    plots.h_statistic(result, max_display=2, normalised=False, ax=ax)
    assert ticks(ax.yaxis)[0] == r"size × $\staff$"
    assert [bar.get_width() for bar in ax.patches] == [result.pairwise_strength.iloc[0, 2], 0]
    assert "30 of 200 rows" in ax.get_title("right")


def test_importance_has_its_interval(ax):
    result = gpushap.permutation_importance(model, X, model(X))
    plots.permutation_importance(result, ax=ax)
    assert ticks(ax.yaxis) == list(result.importance.index)
    low, high = ax.collections[0].get_segments()[0][:, 0]
    student = 2.776  # with 4 degrees of freedom
    assert (high - low) / 2 == pytest.approx(student * result.error_std.iloc[0], rel=1e-3)


def test_the_tree_shows_every_test_and_its_fidelity(ax):
    result = gpushap.surrogate_tree(model, X, max_depth=2)
    plots.surrogate_tree(result, ax=ax)
    assert set(result.nodes["test"][1:]) <= {text.get_text() for text in ax.texts}
    assert f"{result.fidelity:.3f}" in ax.get_title("right")
    with pytest.raises(gpushap.InputError, match="a plot holds 64"):
        plots.surrogate_tree(gpushap.surrogate_tree(model, X, max_depth=20, min_rows=1), ax=ax)


@pytest.mark.parametrize(
    "name", ["partial_dependence", "ale", "h_statistic", "permutation_importance", "surrogate_tree"]
)
def test_another_result_is_refused(name):
    with pytest.raises(gpushap.InputError, match=f"expected the result of {name}, not a DataFrame"):
        getattr(plots, name)(X)
