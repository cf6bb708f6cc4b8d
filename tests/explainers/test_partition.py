"""Owen values of tables, against every order that the hierarchy allows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.special import expit, logit
from sklearn.ensemble import GradientBoostingRegressor

import gpushap
from gpushap import InputError, ModelError, PartitionExplainer, maskers
from tests.oracles import assert_close, marginal_worth, owen_values, shapley_values, tree_of

RNG = np.random.default_rng(0)
B, X = RNG.normal(size=(7, 6)), RNG.normal(size=(5, 6))
LINKAGE = linkage(RNG.normal(size=(6, 2)), "average")
MASKER = maskers.Partition(B, clustering=LINKAGE)


def model(X):
    X = np.asarray(X)
    return X[:, 0] * X[:, 1] * X[:, 2] + np.sin(X[:, 3] * X[:, 4] + X[:, 0]) + X[:, -1]


def classes(X):
    return pd.DataFrame({"a": model(X), "b": np.asarray(X).prod(axis=1), "c": -model(X)})


def expected(function=model, rows=X):
    return owen_values(marginal_worth(lambda X: np.asarray(function(X)), rows, B), tree_of(LINKAGE))


@pytest.mark.parametrize("seed", range(6))
def test_any_hierarchy_and_weights_give_the_mean_over_its_orders(seed, device):
    rng = np.random.default_rng(seed)
    joins, weights = linkage(rng.normal(size=(6, 1)), "single"), rng.random(7)
    background, rows = B.copy(), X.copy()
    background[:, seed], rows[::2, seed] = 1, 1  # a player who cannot matter in some rows
    masker = maskers.Partition(gpushap.Background(background, weights), clustering=joins)
    e = PartitionExplainer(model, masker, device=device, precision="float64")(rows, check_additivity=True)
    worth = marginal_worth(model, rows, background, weights)
    assert_close(e.values, owen_values(worth, tree_of(joins)), 1e-12)
    assert_close(e.base_values, worth[:, 0], 1e-12)
    assert e.diagnostics["exact"].all() and e.method == "partition" and "Owen" in e.caveat


def test_owen_values_are_not_shapley_values():
    assert np.abs(expected() - shapley_values(marginal_worth(model, X, B))).max() > 0.01


def test_a_compiled_forest_and_shuffled_columns(device):
    frame = pd.DataFrame(RNG.normal(size=(200, 6)), columns=list("abcdef"))
    forest = GradientBoostingRegressor(n_estimators=10, max_depth=4).fit(frame, model(frame))
    background, rows = frame[:7][list("fedcba")], frame[7:10]
    e = gpushap.explain(forest, rows, maskers.Partition(background, clustering=LINKAGE), device=device)
    worth = marginal_worth(lambda X: forest.predict(X[list("abcdef")]), rows[list("fedcba")], background)
    assert e.feature_names == list("abcdef")
    assert_close(e.values[:, ::-1], owen_values(worth, tree_of(LINKAGE)))


def test_a_plain_background_is_clustered_by_correlation():
    e = gpushap.explain(model, X, B, "partition")
    joins = linkage(B.T, "single", "correlation")
    assert_close(e.values, owen_values(marginal_worth(model, X, B), tree_of(joins)))


@pytest.mark.parametrize("budget", [2, 3, 4, 9, 20])
def test_a_small_budget_is_kept_and_the_values_still_add_up(budget):
    seen = []
    explainer = PartitionExplainer(lambda X: seen.append(len(X)) or model(X), MASKER, precision="float64")
    seen.clear()
    e = explainer(X, max_evals=budget)
    assert sum(seen) <= budget * len(B) * len(X) and (e.diagnostics["nsamples"] <= budget).all()
    assert_close(e.values.sum(axis=1) + e.base_values, model(X), 1e-12)
    assert not e.diagnostics["exact"].any() and (e.diagnostics["unresolved"] > 0).all()


def test_the_budget_goes_where_the_values_are_largest():
    joins = linkage(np.arange(256.0)[:, None] ** 1.01, "ward")
    masker = maskers.Partition(np.zeros((1, 256)), clustering=joins)
    e = PartitionExplainer(lambda X: 5 * X[:, 77] + 1e-3 * X.sum(axis=1), masker)(np.ones(256), nsamples=700)
    assert e.values.argmax() == 77 and e.values[77] > 4.9


def test_a_row_does_not_depend_on_its_batch_and_rows_share_calls():
    calls = []
    explainer = PartitionExplainer(lambda X: calls.append(0) or model(X), MASKER, nsamples=24)
    together, count = explainer(X).values, len(calls)
    np.testing.assert_array_equal(together, [explainer(row).values for row in X])
    assert count < (len(calls) - count) / 2


def test_the_logit_link():
    e = PartitionExplainer(lambda X: expit(model(X)), MASKER, link="logit")(X)
    worth = logit(marginal_worth(lambda X: expit(model(X)), X, B))
    assert_close(e.values, owen_values(worth, tree_of(LINKAGE)))
    assert e.scale == "log-odds"


def test_outputs_are_chosen_by_name_or_by_rank():
    explainer, all_values = PartitionExplainer(classes, MASKER), expected(classes)
    assert_close(explainer(X).values, all_values)
    assert_close(explainer(X, outputs="b").values, all_values[..., 1])
    listed = explainer(X, outputs=["c"])
    assert listed.output_names == ["c"] and listed.shape == (5, 6, 1)
    order = np.argsort(-classes(X).to_numpy())
    for e, k in [
        (explainer(X, ranked_outputs=1), 1),
        (explainer(X, outputs=gpushap.Explanation.argsort.flip[:2]), 2),
    ]:
        np.testing.assert_array_equal(e.diagnostics["output_index"], order[:, :k])
        assert_close(e.values, np.take_along_axis(all_values, order[:, None, :k], 2))
        assert e.output_names == ["rank 1", "rank 2"][:k]
    assert explainer(X[0], ranked_outputs=2).output_names == ["abc"[k] for k in order[0, :2]]
    assert gpushap.Explainer(classes, MASKER, output_names="xyz")(X, outputs=["z"]).output_names == ["z"]


def test_no_rows_and_one_column():
    assert PartitionExplainer(classes, MASKER)(X[:0], ranked_outputs=2).shape == (0, 6, 2)
    assert_close(
        PartitionExplainer(lambda X: 2 * X[:, 0], B[:, :1])(X[:, :1]).values, 2 * (X - B.mean(0))[:, :1]
    )


def test_it_pickles_and_explains_a_file(tmp_path):
    assert_close(pickle.loads(pickle.dumps(PartitionExplainer(model, MASKER)))(X).values, expected())
    names = list("abcdef")
    pd.DataFrame(X, columns=names).to_parquet(tmp_path / "rows.parquet")
    forest = GradientBoostingRegressor(n_estimators=5).fit(pd.DataFrame(B, columns=names), model(B))
    background = pd.DataFrame(B, columns=names)
    gpushap.explain_file(forest, tmp_path / "rows.parquet", tmp_path / "out", background, method="partition")
    direct = gpushap.explain(forest, pd.DataFrame(X, columns=names), background, "partition")
    np.testing.assert_array_equal(gpushap.load(tmp_path / "out").values, direct.values)


def test_a_ranked_result_keeps_its_outputs_when_it_is_saved(tmp_path):
    e = PartitionExplainer(classes, MASKER)(X, ranked_outputs=2)
    e.save(tmp_path)
    np.testing.assert_array_equal(
        gpushap.load(tmp_path).diagnostics["output_index"], e.diagnostics["output_index"]
    )


def test_the_check_catches_a_model_that_answers_by_chance():
    explainer = PartitionExplainer(lambda X: model(X) + RNG.normal(size=len(X)), MASKER)
    with pytest.raises(ModelError, match="add up to"):
        explainer(X, check_additivity=True)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: PartitionExplainer(model), "needs a background"),
        (lambda: PartitionExplainer(model, maskers.Partition(B, clustering=LINKAGE[1:])), r"\(5, 4\)"),
        (lambda: PartitionExplainer(model, maskers.Partition(B, clustering=0 * LINKAGE)), "just once"),
        (lambda: maskers.Partition(B, clustering="nearness"), "cannot cluster by 'nearness'"),
        (lambda: PartitionExplainer(model, B, groups=[[0, 1]]), "takes the place of groups"),
        (lambda: PartitionExplainer(model, B, nsamples=1), "from 2"),
        (lambda: PartitionExplainer(model, B, nsamples=9, max_evals=9), "only one"),
        (lambda: PartitionExplainer(model, B)(X, fixed_context=1), "fixed_context"),
        (lambda: PartitionExplainer(model, B)(X, batch_size=4), "pass batch_size to the explainer"),
        (lambda: PartitionExplainer(classes, B)(X, ranked_outputs=4), "has 3 outputs"),
        (lambda: PartitionExplainer(classes, B)(X, outputs=["a", 0]), "different outputs"),
        (lambda: PartitionExplainer(classes, B, output_names=["a"])(X), "1 output_names"),
        (lambda: gpushap.KernelExplainer(model, MASKER), "only PartitionExplainer"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(InputError, match=words):
        attempt()
