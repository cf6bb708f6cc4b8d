"""Everyday shap code, with gpushap in its place."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap as original
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import gpushap
from tests.models.wrapped import THREE, XGB, X, Y, clone
from tests.oracles import assert_close

MODEL, CLASSES, RIDGE = clone(XGB).fit(X, Y > 0), clone(XGB).fit(X, THREE), Ridge().fit(X.to_numpy(), Y)


def names_for(shap):
    explainer = shap.TreeExplainer(MODEL)
    arrays = {
        "v": explainer.shap_values(X),
        "pairs": explainer.shap_interaction_values(X),
        "base": explainer.expected_value,
    }
    return (
        globals()
        | arrays
        | {"shap": shap, "explainer": explainer, "e": explainer(X), "three": shap.Explainer(CLASSES)(X)}
    )


@pytest.fixture(scope="module")
def ours():
    return names_for(gpushap)


@pytest.fixture(scope="module")
def theirs():
    return names_for(original)


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: calls.append(1))
    yield (calls := [])
    plt.close("all")


@pytest.mark.parametrize(
    "code",
    [
        "shap.Explainer(MODEL, X[:50])(X[:5], check_additivity=False)",
        "shap.Explainer(MODEL, masker=shap.maskers.Independent(X, max_samples=30), algorithm='tree')(X[:5])",
        "shap.Explainer(RIDGE, X[:50].to_numpy())(X[:5].to_numpy(), silent=True)",
        "shap.Explainer(RIDGE.predict, X[:20].to_numpy(), seed=1)(X[:2].to_numpy(), max_evals=500, batch_size='auto')",
        "shap.explainers.Exact(RIDGE.predict, masker=X[:20].to_numpy())(X[:2].to_numpy(), silent=True)",
        "shap.PermutationExplainer(RIDGE.predict, X[:20].to_numpy())(X[:2].to_numpy(), max_evals=100)",
        "shap.KernelExplainer(RIDGE.predict, shap.sample(X, 9).to_numpy()).shap_values(X[:2].to_numpy(), silent=True)",
        "shap.LinearExplainer(RIDGE, X[:50].to_numpy(), feature_perturbation='interventional').shap_values(X[:5].to_numpy())",
        "explainer.shap_values(X[:5], approximate=False, tree_limit=None)",
        "shap.utils.sample(X.to_numpy(), 7, random_state=3)",
        "e.abs.max(0)",
        "e.percentile(90, axis=0)",
        "e.abs.mean(0).argsort.flip",
        "e.sample(9)",
        "(e[:5] - e[5:10]) * 2",
        "e[X.age.to_numpy() > 0, 'debt']",
        "three[:, :, 1].sum(1)",
        "three.abs.mean(0)",
        "e.cohorts(['a', 'b'] * 200).abs.mean(0).cohorts['b']",
        "shap.Explanation(v[0], base, X.iloc[0].to_numpy(), feature_names=list(X))['age']",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_it_computes_what_shap_does(code, ours, theirs):
    own, other = (getattr(found := eval(code, names), "values", found) for names in (ours, theirs))
    assert_close(own, other, 1e-4)


PLOTS = [
    "shap.summary_plot(v, X, max_display=3, plot_size=(7, 4), alpha=0.5, cmap='coolwarm', color_bar_label='x')",
    "shap.summary_plot(v, feature_names=X.columns, plot_type='bar', color='teal', title='$a$', sort=False)",
    "shap.summary_plot(e, plot_type='layered_violin', color='coolwarm', plot_size=0.4)",
    "shap.summary_plot(list(np.moveaxis(three.values, 2, 0)), X, class_names=['a', 'b', 'c'], class_inds=[0, 2])",
    "shap.summary_plot(pairs, X)",
    "shap.dependence_plot('rank(1)', v, X, interaction_index=None, x_jitter=0.5, xmax='percentile(99)', dot_size=4)",
    "shap.dependence_plot(0, v, X.to_numpy(), feature_names=list(X), display_features=X.round(), interaction_index='debt')",
    "shap.dependence_plot(('debt', 'net income'), pairs, X)",
    "shap.force_plot(base, v[0], X.iloc[0], matplotlib=True, link='logit', text_rotation=15, figsize=(12, 3))",
    "shap.force_plot(base, v[:50], X[:50], out_names='risk', link='logit')",
    "shap.force_plot(e[0], contribution_threshold=0.2)",
    "shap.decision_plot(base, v[:3], X[:3], link='logit', highlight=[1], legend_labels=list('abc'), xlim=(-3, 3))",
    "shap.decision_plot(base, v[0], X.iloc[0], feature_order=[3, 2, 1, 0], feature_display_range=slice(-1, -3, -1))",
    "shap.partial_dependence_plot('age', MODEL, X[:50], ice=False, model_expected_value=True, feature_expected_value=True, shap_values=e[3:4])",
    "shap.waterfall_plot(three[0, :, 1], max_display=3)",
    "shap.bar_plot(v[0], X.iloc[0])",
    "shap.plots.bar(e.abs.max(0), show=True)",
    "shap.plots.bar({'young': e[X.age < 0], 'old': e[X.age >= 0]}, show=True)",
    "shap.plots.beeswarm(e.abs, color='red', order=e.abs.max(0), log_scale=True, s=4, show=True)",
    "shap.plots.force(base, v[0], X.iloc[0], show=True)",
    "shap.plots.scatter(e[:, 'age'], color=e, hist=False)",
    "shap.plots.scatter(e[:, 'age'], color=X.debt, ylabel='effect', ymin=-1)",
    "shap.plots.scatter(e[:, ['age', 'debt']], color='#123456')",
    "shap.plots.heatmap(e, instance_order=e.sum(1), feature_values=e.abs.max(0), max_display=3)",
    "shap.plots.violin(v, features=X, color_bar=False)",
]


@pytest.mark.parametrize("code", PLOTS)
def test_it_draws_and_shows_once(code, ours, shown):
    for ax in np.ravel(eval(code, ours)):
        ax.figure.canvas.draw()
        assert ax.has_data()
    assert shown == [1]


def test_released_plots_wait_to_be_shown_and_name_the_scale(ours, shown):
    e, plots = ours["e"], gpushap.plots
    drawn = [draw(e) for draw in (plots.bar, plots.beeswarm, plots.dependence, plots.stacked_force)]
    drawn += [
        plots.waterfall(e[0]),
        plots.force(e[0]),
        plots.partial_dependence(gpushap.partial_dependence(MODEL, X, "age")),
    ]
    drawn += [plots.cohorts(gpushap.importance(e, by=X.age > 0)), plots.drift(gpushap.drift(e[:99], e[99:]))]
    assert all("(log-odds)" in ax.get_xlabel() + ax.get_ylabel() for ax in drawn) and not shown


def test_the_marks_stand_where_the_values_say(ours):
    e, v, margin = ours["e"][:30], ours["v"][:30], MODEL.predict(X[:30], output_margin=True)
    (lines,) = gpushap.decision_plot(ours["base"], v, X[:30]).collections
    ends = np.array([line[[0, -1], 0] for line in lines.get_segments()])
    assert_allclose(np.sort(ends, axis=0), np.c_[e.base_values, np.sort(margin)], atol=1e-5)
    cells = gpushap.plots.heatmap(e, instance_order=e.sum(1), feature_order=range(4)).images[0].get_array()
    assert_array_equal(np.sort(cells, axis=1), np.sort(v.T, axis=1))
    assert_allclose(cells.sum(axis=0), np.sort(v.sum(axis=1))[::-1], atol=1e-5)
    dots = gpushap.dependence_plot(("debt", "age"), ours["pairs"][:30], X[:30]).collections[0].get_offsets()
    assert_allclose(
        dots[np.argsort(dots[:, 0])],
        np.c_[X.debt[:30], 2 * ours["pairs"][:30, 1, 0]][np.argsort(X.debt[:30])],
    )
    widths = [bar.get_width() for bar in gpushap.plots.bar(e.mean(0)).patches]
    assert_allclose(widths, sorted(v.mean(axis=0), key=abs, reverse=True), atol=1e-6)


def test_shaps_own_results_are_welcome(ours, theirs, tmp_path):
    e = theirs["e"]
    assert_close(gpushap.importance(theirs["three"]), gpushap.importance(ours["three"]))
    assert_array_equal(gpushap.cluster(e, 2).labels, gpushap.cluster(ours["e"], 2).labels)
    assert gpushap.plots.waterfall(e[0]).has_data() and gpushap.plots.scatter(e[:, "age"], color=e).has_data()
    assert gpushap.plots.bar(e.cohorts(2).abs.mean(0)).has_data()
    assert len(gpushap.concat([e, e])) == 800
    assert (
        "does not record the scale"
        in gpushap.write_report(e, tmp_path / "page.html", before=e[:99]).read_text()
    )


def test_a_masker_keeps_all_its_rows_unless_asked():
    assert len(gpushap.maskers.Independent(X).data) == len(X)
    assert gpushap.approximate_interactions("net income", gpushap.explain(MODEL, X).values, X)[0] in (0, 1)


@pytest.mark.parametrize(
    "code",
    [
        "shap.AdditiveExplainer",
        "shap.datasets",
        "shap.plots.embedding",
        "shap.maskers.Impute",
        "shap.utils.hclust",
        "shap.explainers.Additive",
        "e.hclust",
        "shap.plots.bar(e, clustering=np.ones(3))",
        "explainer.shap_values(X, approximate=True)",
        "shap.Explainer(MODEL, X, algorithm='additive')",
    ],
)
def test_what_gpushap_lacks_points_to_the_page(code, ours):
    with pytest.raises((AttributeError, gpushap.InputError), match="Coming from shap"):
        eval(code, ours)
