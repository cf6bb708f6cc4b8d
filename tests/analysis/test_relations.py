import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap.analysis import interaction_stream
from gpushap_kernels.cuda import runtime
from tests.analysis.results import result


def by_definition(interactions):
    """(synergy, redundancy, independence) off the diagonal, from whole vectors."""

    def project(vector, on):
        return on * (vector @ on) / (on @ on) if on @ on > 1e-20 else 0 * on

    p = interactions.sum(axis=2).T
    shares = np.zeros((3, len(p), len(p)))
    for i, j in itertools.permutations(range(len(p)), 2):
        synergy = project(p[i], interactions[:, i, j])
        autonomy = p[i] - synergy
        redundancy = project(autonomy, p[j] - project(p[j], interactions[:, j, i]))
        shares[:, i, j] = [v @ v / (p[i] @ p[i]) for v in (synergy, redundancy, autonomy - redundancy)]
    return shares


def off_diagonal(relations):
    shares = np.stack([relations.synergy, relations.redundancy, relations.independence])
    return shares * (1 - np.eye(shares.shape[1]))


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True, as_frame=True)
    return RandomForestClassifier(20, random_state=0).fit(X, y), X


@pytest.mark.parametrize("output", [0, 2])
def test_wine_matches_the_definition_on_shaps_interaction_values(wine, output, device, monkeypatch):
    shap = pytest.importorskip("shap")
    model, X = wine
    monkeypatch.setattr(interaction_stream, "_BLOCK_CELLS", 6000)
    relations = gpushap.feature_relations(model, X, output, device=device)
    expected = by_definition(shap.TreeExplainer(model).shap_interaction_values(X)[..., output])
    np.testing.assert_allclose(off_diagonal(relations), expected, atol=1e-4)
    assert list(relations.synergy.index) == list(relations.synergy.columns) == list(X)
    assert relations.n_rows == len(X)


def test_a_background_an_explainer_and_reordered_columns_agree_with_the_definition(wine):
    model, X = wine
    X = X.iloc[::3, ::-1]
    explainer = gpushap.TreeExplainer(model, X[::4], precision="float64")
    expected = by_definition(explainer.shap_interaction_values(X)[..., 1])
    np.testing.assert_allclose(
        off_diagonal(gpushap.feature_relations(explainer, X, "1")), expected, atol=1e-9
    )
    relations = gpushap.feature_relations(model, X, 1, background=X[::4], precision="float64")
    np.testing.assert_allclose(off_diagonal(relations), expected, atol=1e-9)


def test_only_the_sums_leave_the_device(wine, host_gpu, monkeypatch):
    model, X = wine
    downloads, download = [], host_gpu.download
    explainer = gpushap.TreeExplainer(model, device="cuda")
    explainer(X, interactions=True)  # the first batch is also checked on the host
    monkeypatch.setattr(host_gpu, "download", lambda a, *rest: downloads.append(a.size) or download(a, *rest))
    gpushap.feature_relations(explainer, pd.concat([X] * 3))
    assert 0 < sum(downloads) < 3 * X.size


@pytest.mark.parametrize("seed", range(10))
def test_any_symmetric_matrix_gives_the_definitions_shares_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(3, 40), 4, 4)) + rng.normal(size=(4, 4))
    values += values.swapaxes(1, 2)
    relations = gpushap.feature_relations(result(values * 10.0 ** rng.integers(-30, 30)))
    np.testing.assert_allclose(off_diagonal(relations), by_definition(values), atol=1e-9)
    np.testing.assert_allclose(relations.synergy + relations.redundancy + relations.independence, 1)


def test_an_xor_pair_is_all_synergy_and_an_unused_feature_is_independent():
    X = np.array(list(itertools.product([0.0, 1], [0, 1], [7])) * 5)
    relations = gpushap.feature_relations(DecisionTreeRegressor().fit(X, X[:, 0] != X[:, 1]), X)
    np.testing.assert_allclose(relations.synergy, [[0, 1, 0], [1, 0, 0], [0, 0, 0]], atol=1e-9)
    np.testing.assert_allclose(relations.redundancy, np.diag([1, 1, 0]), atol=1e-9)
    np.testing.assert_allclose(relations.independence, [[0, 0, 1], [0, 0, 1], [1, 1, 1]], atol=1e-9)


def test_any_callable_will_do_with_a_background(monkeypatch):
    X = np.array(list(itertools.product([-1.0, 1], repeat=3)))
    monkeypatch.setattr(interaction_stream, "_BLOCK_CELLS", 27)
    relations = gpushap.feature_relations(lambda X: X[:, 0] * (1 + X[:, 1]) + X[:, 2], X, background=X)
    # p_0 = x_0 + x_0 x_1 / 2, whose second term is p_01 and all of p_1.
    np.testing.assert_allclose(relations.synergy, [[0, 0.2, 0], [1, 0, 0], [0, 0, 0]], atol=1e-6)


def test_rounding_noise_in_an_additive_tree_is_not_synergy():
    X = np.array(list(itertools.product([0.0, 1, 1], repeat=3)))
    model = DecisionTreeRegressor().fit(X, X @ [0.7, 1.3, 0.31])
    assert gpushap.feature_relations(model, X).synergy.to_numpy().max() == 0


def test_a_model_with_no_interacting_pairs_still_has_redundancy():
    x = np.linspace(0, 1, 50)
    X = np.column_stack([x, x])
    model = RandomForestRegressor(20, max_depth=1, max_features=1, random_state=0).fit(X, x > 0.5)
    relations = gpushap.feature_relations(model, X)
    assert relations.synergy.iloc[0, 1] == 0
    assert relations.redundancy.iloc[0, 1] > 0.9


def test_a_stored_result_gives_its_pairs_and_nan_for_the_others(wine, tmp_path):
    model, X = wine
    gpushap.TreeExplainer(model)(X, interactions=[("proline", "alcohol")]).save(tmp_path / "result")
    stored, whole = gpushap.feature_relations(tmp_path / "result"), gpushap.feature_relations(model, X)
    pair = (["alcohol", "proline"],) * 2
    np.testing.assert_allclose(stored.synergy.loc[pair], whole.synergy.loc[pair], atol=1e-5)
    np.testing.assert_allclose(stored.redundancy.loc[pair], whole.redundancy.loc[pair], atol=1e-5)
    assert stored.independence.notna().to_numpy().sum() == 2 + X.shape[1]
    with pytest.raises(gpushap.InputError, match="all pairs"):
        gpushap.select_features(stored)


def test_a_result_on_the_device_is_summed_there(cuda):
    values = np.random.default_rng(0).normal(size=(20, 3, 3))
    values += values.swapaxes(1, 2)
    relations = gpushap.feature_relations(result(runtime.to_device(values)))
    np.testing.assert_allclose(off_diagonal(relations), by_definition(values), atol=1e-9)


def test_a_bad_cell_is_reported_with_its_row_in_the_whole_table(wine, monkeypatch):
    model, X = wine
    monkeypatch.setattr(interaction_stream, "_BLOCK_CELLS", 3000)
    with pytest.raises(gpushap.InputError, match=r"row 150 .*'ash'"):
        gpushap.feature_relations(model, X.assign(ash=X["ash"].mask(X.index == 150, np.inf)))


def test_matrices_that_cannot_fit_are_refused_at_once():
    e = result(np.ones((1, 500_000)), pairs=[("f0", "f1")], pair_values=np.ones((1, 1)))
    with pytest.raises(gpushap.InputError, match="GB of memory is free"):
        gpushap.feature_relations(e)


def test_misuse_is_named(wine):
    model, X = wine
    for call, message in [
        (lambda: gpushap.feature_relations(model), "pass the rows X"),
        (lambda: gpushap.feature_relations(model, X[:0]), "no rows"),
        (lambda: gpushap.feature_relations(model, X, output=3), "no output 3"),
        (lambda: gpushap.feature_relations(result(np.ones((2, 2)))), "no interactions"),
        (lambda: gpushap.feature_relations(result(np.ones((2, 2, 2))), X), "takes no X"),
        (lambda: gpushap.feature_relations(gpushap.TreeExplainer(model), X, background=X), "already has"),
        (lambda: gpushap.feature_relations(gpushap.KernelExplainer(model, X[:2]), X), "does not give"),
    ]:
        with pytest.raises(gpushap.InputError, match=message):
            call()
