"""Plots are checked by what they place where."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.text import Text

import gpushap
from gpushap import plots
from gpushap_kernels.cuda import runtime
from tests.analysis.results import AWKWARD, mixed, result

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

PLOTS = {
    "bar": plots.bar,
    "beeswarm": plots.beeswarm,
    "dependence": plots.dependence,
    "stacked_force": plots.stacked_force,
    "interaction_heatmap": plots.interaction_heatmap,
    "waterfall": lambda e, **options: plots.waterfall(e[0], **options),
    "force": lambda e, **options: plots.force(e[0], **options),
    "relations": lambda e, **options: plots.relations(gpushap.feature_relations(e), **options),
}
ROW = result(
    np.array([[2.0, -3, 0.5, 0.25]]), pd.DataFrame([{"a": 1.5, "b": "red", "c": np.nan, "d": 0}]), base=10
)


def texts(ax):
    return [text.get_text() for text in ax.figure.findobj(Text)]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def dots(ax, kind=PathCollection):
    return np.concatenate([each.get_offsets() for each in ax.collections if isinstance(each, kind)])


def rendered_text(ax):
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return "".join(node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text"))


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_the_given_axes_and_names_stay_text(name, ax):
    names = [r"$\frac{$<b>", "$x$", "_'y\"", "z\x01"]
    before = pyplot.get_fignums()
    assert PLOTS[name](mixed(60, names), ax=ax) is ax
    assert pyplot.get_fignums() == before
    shown = rendered_text(ax)
    assert all(text in shown for text in (names[:3:2] if name == "dependence" else names[:3]))


@pytest.mark.parametrize("name", PLOTS)
def test_one_row_of_zeros_can_be_drawn_on_a_new_figure(name):
    ax = PLOTS[name](result(np.zeros((1, 1, 1)), np.zeros((1, 1))))
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    assert ax.get_xlim()[0] < ax.get_xlim()[1]


@pytest.mark.parametrize("name", PLOTS)
def test_127_long_names_stay_inside_the_figure_and_apart(name):
    names = [f"customer_account_balance_over_{j}_days_average_after_all_fees" for j in range(127)]
    rng = np.random.default_rng(0)
    ax = PLOTS[name](result(rng.normal(size=(12, 127, 127)), rng.normal(size=(12, 127)), names=names))
    ax.figure.draw_without_rendering()
    named = [text for text in ax.figure.findobj(Text) if "customer" in text.get_text() and text.get_visible()]
    boxes = [text.get_window_extent() for text in named if text.get_rotation() in (0, 90)]
    pyplot.close(ax.figure)
    assert boxes
    assert all(ax.figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.bbox.width > 0.5 * ax.figure.bbox.width


@pytest.mark.parametrize("name", ["beeswarm", "dependence", "stacked_force"])
def test_a_plot_of_a_sample_says_so(name, ax):
    PLOTS[name](mixed(), max_rows=50, ax=ax)
    assert "A random sample of 50 of 300 rows" in ax.get_title("right")


@pytest.mark.parametrize("name", sorted(PLOTS.keys() - {"bar", "relations"}))
def test_one_of_several_outputs_must_be_chosen(name, ax):
    e = result(np.ones((4, 2, 2, 2)), np.eye(4, 2), outputs=["cat", "dog"])
    with pytest.raises(gpushap.InputError, match=r"'cat', 'dog'.*output="):
        PLOTS[name](e, ax=ax)
    assert any("for output dog" in text for text in texts(PLOTS[name](e, output="dog", ax=ax)))


def test_a_result_on_the_device_is_drawn_like_one_on_the_host(cuda, ax):
    values = np.random.default_rng(0).normal(size=(9, 2))
    e = result(runtime.to_device(values), runtime.to_device(values + 5))
    assert sorted(map(tuple, dots(plots.dependence(e, 1, ax=ax)))) == sorted((v + 5, v) for v in values[:, 1])


def test_bars_show_the_ranking_and_what_is_left_out(ax):
    plots.bar(ROW, 2, ax=ax)
    assert ticks(ax.yaxis) == ["b", "a"]
    assert [bar.get_width() for bar in ax.patches] == [3, 2]
    assert ax.get_title("right") == "The 2 most important of 4 features; the others sum to 0.750"


def test_bars_stack_every_output(ax):
    plots.bar(result(np.arange(1.0, 11).reshape(1, 1, 10), outputs=list("abcdefghij")), ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [10, 9, 8, 7, 6, 5, 10]
    assert ax.patches[-1].get_x() == 45
    assert "(4 others)" in texts(ax)


def test_bars_of_one_output_are_ranked_by_it(ax):
    plots.bar(result(np.array([[[9.0, 1], [0, -2]]]), outputs=["a", "b"]), output="b", ax=ax)
    assert (ticks(ax.yaxis), [bar.get_width() for bar in ax.patches]) == (["f1", "f0"], [2, 1])


def test_the_swarm_has_a_dot_for_every_value_on_its_features_line(ax):
    e = mixed()
    x, y = dots(plots.beeswarm(e, ax=ax)).T
    for line, name in enumerate(ticks(ax.yaxis)):
        np.testing.assert_allclose(np.sort(x[abs(y - line) < 0.5]), np.sort(e[:, name].values.sum(axis=1)))
    assert {"$a$", "_b", "<c>", "missing", "category"} <= set(texts(ax))


def test_the_swarm_is_coloured_by_value(ax):
    x = np.arange(50.0)[:, None]
    [swarm] = plots.beeswarm(result(-x, x), ax=ax).collections
    lightness = swarm.get_facecolors()[np.argsort(-swarm.get_offsets()[:, 0]), 1]
    assert (np.diff(lightness) >= 0).all() and lightness[-1] - lightness[0] > 0.5


def test_dependence_is_coloured_by_the_partner_and_gives_missing_values_a_strip(ax):
    e = mixed()
    x, _ = dots(plots.dependence(e, "age", ax=ax)).T
    assert ax.figure.axes[1].get_ylabel() == "size"
    assert ticks(ax.xaxis)[-1] == "missing"
    assert (len(x), (x > e.inputs["age"].max()).sum()) == (300, 30)


def test_dependence_puts_categories_over_their_labels(ax):
    x, y = dots(plots.dependence(mixed(), "kind", color="kind", ax=ax)).T
    placed = set(zip(np.array(ticks(ax.xaxis))[np.round(x).astype(int)], y, strict=True))
    assert placed == {("$a$", 0), ("_b", 1.5), ("<c>", 3), ("missing", -1.5)}
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a$", "_b", "<c>", "missing"]


def test_dependence_shows_infinite_values(ax):
    X = np.array([[-np.inf], [0], [1], [np.inf], [np.nan]])
    drawn = dots(plots.dependence(result(np.arange(5.0)[:, None], X), color=0, ax=ax))
    assert drawn[np.argsort(drawn[:, 0]), 1].tolist() == [0, 1, 2, 3, 4]
    assert ticks(ax.xaxis)[-3:] == ["−∞", "∞", "missing"]


def test_the_waterfall_leads_from_the_base_value_to_the_prediction(ax):
    plots.waterfall(ROW, 3, ax=ax)
    assert ticks(ax.yaxis) == ["b = red", "a = 1.5", "2 other features"]
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(12.75, -3), (10.75, 2), (10, 0.75)]
    assert {"base value 10.00", "prediction 9.75"} <= set(texts(ax))


def test_forces_meet_at_the_prediction(ax):
    plots.force(ROW, ax=ax)
    tails_and_heads = [tuple(arrow.get_xy()[:2, 0]) for arrow in ax.patches]
    assert tails_and_heads == [(7, 7.25), (7.25, 7.75), (7.75, 9.75), (12.75, 9.75)]
    assert "+0.500\nc\n(no value)" in texts(ax)


@pytest.mark.parametrize("plot", [plots.waterfall, plots.force])
def test_sampled_values_get_95_percent_intervals(plot, ax):
    plot(replace(ROW, error_std=np.array([[0.1, 0.5, 0, 0]])), ax=ax)
    bars = [each for container in ax.containers if hasattr(container, "has_xerr") for each in container[2]]
    widths = [np.ptp(segment[:, 0]) for each in bars for segment in each.get_segments()]
    np.testing.assert_allclose(sorted(widths), [2 * 1.96 * 0.1, 2 * 1.96 * 0.5])
    assert any("−3.00 ± 0.98" in text for text in texts(ax))


def test_the_stacked_plot_follows_the_clusterings_order(ax):
    e = mixed(80)
    predictions = plots.stacked_force(e, ax=ax).lines[0].get_ydata()[:-1]
    np.testing.assert_allclose(predictions, 1 + e.values.sum(axis=(1, 2))[gpushap.cluster(e).order])


def test_the_stacked_plot_averages_many_rows_and_says_so(ax):
    e = mixed(700)
    edges, predictions = plots.stacked_force(e, ax=ax).lines[0].get_data()
    assert np.diff(edges) @ predictions[:-1] == pytest.approx(700 + e.values.sum())
    assert f"averaged into {len(edges) - 1} columns" in ax.get_title("right")


def test_the_heat_map_leads_with_the_strongest_pair(ax):
    e = mixed()
    cells = plots.interaction_heatmap(e, 2, ax=ax).collections[0].get_array()
    assert ticks(ax.xaxis) == ticks(ax.yaxis) == ["size", "age"]
    np.testing.assert_allclose(cells, np.abs(e.values[:, 0, 2]).mean() * (1 - np.eye(2)))


def test_a_relation_is_drawn_with_its_feature_on_the_row(ax):
    relations = gpushap.feature_relations(mixed())
    cells = plots.relations(relations, "synergy", ax=ax).collections[0].get_array()
    np.testing.assert_allclose(cells, 100 * relations.synergy.loc[ticks(ax.yaxis), ticks(ax.xaxis)])


@pytest.mark.parametrize("shape", [(2, 4), (2, 4, 3), (3, 2, 4)])
def test_each_segment_is_tinted_by_its_attribution(shape, ax):
    plots.image(ROW, np.ones(shape), [[5, 5, 6, 9], [7, 7, 6, 9]], ax=ax)
    assert ax.images[1].get_array().tolist() == [[2, 2, -3, 0.25], [0.5, 0.5, -3, 0.25]]
    assert ax.images[1].get_clim() == (-3, 3)


def test_explained_superpixels_are_tinted_where_the_model_looks(ax):
    pixels, superpixels = np.ones((2, 4, 3)), gpushap.Superpixels([[8, 8, 3, 3], [8, 8, 3, 3]], fill=0)
    e = gpushap.ExactExplainer(lambda images: images[:, 0, 0].sum(axis=1), superpixels)(pixels)
    np.testing.assert_allclose(
        plots.image(e, pixels, superpixels, ax=ax).images[1].get_array(), [[3, 3, 0, 0]] * 2, atol=1e-6
    )


def test_a_folder_is_drawn_without_loading_it(tmp_path, ax):
    mixed(40, AWKWARD).save(tmp_path / "result")
    assert len(dots(plots.beeswarm(tmp_path / "result", ax=ax))) == 160


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.waterfall(mixed()), "of one row, but there are 300"),
        (lambda: plots.force(np.ones(3)), "not a ndarray"),
        (lambda: plots.bar(ROW, 0), "max_display"),
        (lambda: plots.dependence(ROW, "e"), "no feature 'e'"),
        (lambda: plots.dependence(result(np.ones((2, 2)))), "no values of 'f0'"),
        (lambda: plots.interaction_heatmap(ROW), "no interactions"),
        (lambda: plots.relations(ROW), "result of feature_relations"),
        (lambda: plots.image(ROW, np.ones((1, 2)), [[0, 1]]), "2 segments, but there are 4"),
        (lambda: plots.image(ROW, np.ones((3, 3)), [[0, 1], [2, 3]]), r"shape \(3, 3\)"),
    ],
)
def test_misuse_is_named_and_leaves_no_figure(call, message):
    before = pyplot.get_fignums()
    with pytest.raises(gpushap.InputError, match=message):
        call()
    assert pyplot.get_fignums() == before
