"""What TreeExplainer takes, gives and refuses."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import scipy.sparse
from sklearn.tree import DecisionTreeRegressor

from gpushap import InputError, TreeExplainer
from gpushap.data.background import Background
from gpushap_kernels.cpu import trees as cpu_trees
from gpushap_kernels.cuda import runtime
from tests import oracles
from tests.models.zoo import ZOO, numbers, xgb
from tests.oracles import assert_close
from tests.treeshap.forests import as_forest, chain


@pytest.fixture
def case():
    return ZOO["xgboost_regressor"]()


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, polars.from_pandas, pyarrow.Table.from_pandas]
)
def test_every_kind_of_table_gives_the_same_values(device, case, convert):
    explainer = TreeExplainer(case.model, device=device)
    np.testing.assert_array_equal(explainer.shap_values(convert(case.rows)), explainer.shap_values(case.rows))


def test_values_follow_the_columns_as_they_were_passed(device, case):
    order = [2, 0, 3, 1]
    explainer = TreeExplainer(case.model, case.background.iloc[:, ::-1], device=device)
    explanation = explainer(case.rows.iloc[:, order], interactions=True)
    expected = oracles.interaction_values(oracles.marginal_worth(case.raw, case.rows, case.background))
    assert explanation.feature_names == list(case.rows.columns[order])
    assert_close(explanation.values, expected[:, order][:, :, order])


def test_nullable_columns_are_missing_where_the_model_sees_them_so(device):
    X, y = numbers()
    X = pd.DataFrame(np.round(3 * X), columns=list("abcd")).astype({"a": "Int64", "b": "Float64"})
    X.loc[::4, "a"] = pd.NA
    case = xgb(X, y)
    expected = oracles.shapley_values(oracles.marginal_worth(case.raw, case.rows, case.background))
    assert_close(TreeExplainer(case.model, case.background, device=device).shap_values(case.rows), expected)


def test_the_whole_of_a_large_background_is_used(device, case):
    background = pd.DataFrame(np.random.default_rng(5).normal(size=(20_000, 4)), columns=case.X.columns)
    worth = oracles.marginal_worth(case.raw, case.rows[:2], background)
    explanation = TreeExplainer(case.model, background, device=device)(case.rows[:2])
    assert_close(explanation.values, oracles.shapley_values(worth))
    np.testing.assert_allclose(explanation.base_values, worth[:, 0], atol=1e-6)  # XGBoost sums in float32


@pytest.mark.parametrize("name", ["lightgbm_multiclass", "xgboost_vector_leaves", "lightgbm_no_splits"])
def test_a_background_read_in_parts_has_its_mean_as_base_value(name, monkeypatch):
    monkeypatch.setattr("gpushap.treeshap.baseline._CELLS", 32 * 70)
    case = ZOO[name]()
    assert_close(TreeExplainer(case.model, case.X).expected_value, case.raw(case.X).mean(axis=0))


def test_one_background_row_explains_the_difference_between_two_rows(device, case):
    explanation = TreeExplainer(case.model, case.X.iloc[20], device=device)(case.X.iloc[3])
    assert explanation.shape == (4,)
    assert_close(
        [explanation.base_values, explanation.values.sum() + explanation.base_values],
        case.raw(case.X)[[20, 3]],
    )


def test_a_group_plays_as_one_and_is_not_the_sum_of_its_columns(device, case):
    groups = {"body": ["weight", "height"]}
    explanation = TreeExplainer(case.model, case.background, groups=groups, device=device)(case.rows)
    worth = oracles.marginal_worth(case.raw, case.rows, case.background, player_of_column=[0, 1, 2, 2])
    assert explanation.feature_names == ["age", "net income", "body"]
    assert_close(explanation.values, oracles.shapley_values(worth))
    summed = TreeExplainer(case.model, case.background).shap_values(case.rows)[:, 2:].sum(axis=1)
    assert abs(summed - explanation.values[:, 2]).max() > 0.01


def test_the_strongest_pairs_are_those_of_the_whole_matrix(device, case, monkeypatch):
    monkeypatch.setattr("gpushap.treeshap.solver._RANKING_CELLS", 1000)
    explainer = TreeExplainer(case.model, device=device)
    matrix, (i, j) = explainer.shap_interaction_values(case.X), np.triu_indices(4, 1)
    best = np.argsort(-abs(matrix[:, i, j]).mean(axis=0))[:3]
    explanation = explainer(case.X, interactions=3)
    assert explanation.pairs == list(zip(case.X.columns[i[best]], case.X.columns[j[best]], strict=True))
    assert_close(explanation.pair_values, matrix[:, i[best], j[best]])
    assert_close(explanation.values, matrix.sum(axis=2))


def test_a_pair_that_shares_no_path_is_zero(device):
    explainer, rows = TreeExplainer(as_forest([chain(2, 0.5)], 4), device=device), np.zeros((1, 4))
    assert explainer.interacting_pairs(rows).tolist() == [[0, 1]]
    assert_close(explainer(rows, interactions=[(3, 0), (1, 0), (2, 3)]).pair_values, [[0, 0.125, 0]])
    assert len(explainer(rows, interactions=5).pairs) == 1


@pytest.mark.parametrize("interactions", [False, True, 2])
def test_zero_rows_give_an_empty_result(device, interactions):
    case = ZOO["lightgbm_multiclass"]()
    for explainer in (
        TreeExplainer(case.model, device=device),
        TreeExplainer(case.model, case.background, "probability", device=device),
    ):
        explanation = explainer(case.X[:0], interactions=interactions)
        assert explanation.shape == ((0, 4, 4, 3) if interactions is True else (0, 4, 3))
        assert explanation.base_values.shape == (0, 3)


@pytest.mark.parametrize("engine", ["cpu", "cuda"])
def test_device_arrays_give_device_arrays(cuda, case, engine):
    rows, background = (runtime.to_device(part.to_numpy()) for part in (case.rows, case.background))
    explanation = TreeExplainer(case.model, background, device=engine)(rows, interactions=2)
    expected = TreeExplainer(case.model, case.background, device="cpu")(case.rows, interactions=2)
    for name in ("values", "base_values", "pair_values"):
        assert runtime.is_device_array(getattr(explanation, name))
        assert_close(runtime.to_host(getattr(explanation, name)), getattr(expected, name))


def test_a_used_explainer_can_be_pickled_and_shared_between_threads(case):
    explainer = TreeExplainer(case.model, case.background)
    tables = [case.X, case.X.iloc[:, ::-1]] * 4
    expected = [explainer.shap_values(table) for table in tables]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(pickle.loads(pickle.dumps(explainer)).shap_values, tables)), expected
        )


def test_ctrl_c_stops_the_work_and_leaves_the_explainer_usable(case, monkeypatch):
    explainer, rows, calls = TreeExplainer(case.model, device="cpu", n_jobs=2), np.zeros((400_000, 4)), []
    monkeypatch.setattr(cpu_trees, "_TASK_CYCLES", 1)
    real = cpu_trees.read_out

    def interrupt_once(*arguments):
        calls.append(None)
        if calls == [None] * 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        real(*arguments)

    monkeypatch.setattr(cpu_trees, "read_out", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        explainer.shap_values(rows)
    assert len(calls) < 20
    assert_close(explainer.shap_values(case.rows).sum(axis=1) + explainer.expected_value, case.raw(case.rows))


def test_progress_is_drawn_when_asked_for(case, capsys):
    TreeExplainer(case.model).shap_values(case.X)
    assert not capsys.readouterr().err
    TreeExplainer(case.model, progress=True).shap_values(case.X)
    assert "100%" in capsys.readouterr().err


def test_a_result_too_large_for_memory_is_refused_with_its_size():
    rows = scipy.sparse.csr_matrix((1_000_000, 5000))
    with pytest.raises(InputError, match=r"100,000\.0 GB.*strongest pairs"):
        TreeExplainer(as_forest([chain(2, 0.5)], 5000)).shap_interaction_values(rows)


def test_a_background_lends_its_names_to_a_model_that_has_none():
    X, y = numbers()
    model, frame = DecisionTreeRegressor(max_depth=4).fit(X, y), pd.DataFrame(X, columns=list("abcd"))
    explainer = TreeExplainer(model, frame[:30])
    assert_close(explainer.shap_values(frame[list("dcba")])[:, ::-1], explainer.shap_values(X))
    with pytest.raises(InputError, match="'d'"):
        explainer.shap_values(frame.rename(columns={"d": "e"}))


def test_feature_names_label_the_result(case):
    explainer = TreeExplainer(case.model, feature_names=list("abcd"))
    assert explainer(case.rows.iloc[:, ::-1]).feature_names == list("dcba")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.empty((0, 4))}, "background is empty"),
        ({"data": np.ones((3, 5))}, "in the background.*5"),
        ({"data": Background(np.ones((2, 4)), [1, -1])}, "not negative"),
        ({"groups": [["age", "height"], ["height"]]}, "overlap"),
        ({"groups": [["age", "size"]]}, "no feature 'size'"),
        ({"feature_perturbation": "interventional"}, "needs a background"),
        ({"feature_perturbation": "tree_path_dependent", "data": np.ones((2, 4))}, "uses no background"),
        ({"feature_names": ["a"]}, "4 features"),
        ({"precision": "half"}, "precision"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_refused_at_once(case, options, message):
    with pytest.raises(InputError, match=message):
        TreeExplainer(case.model, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": 0}, "count from 1"),
        ({"interactions": ("age", "height")}, "list of pairs"),
        ({"interactions": [("age", 0)]}, "'age' twice"),
        ({"interactions": [("age", "size")]}, "no feature 'size'"),
        ({"offset": np.ones(3)}, "12 rows"),
        ({"offset": [np.inf] * 12}, "infinite"),
    ],
)
def test_bad_calls_are_refused(case, options, message):
    with pytest.raises(InputError, match=message):
        TreeExplainer(case.model)(case.rows, **options)
