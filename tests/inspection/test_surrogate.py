import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

import gpushap
from tests.coalitions.models import entangled
from tests.inspection import naive
from tests.models.zoo import ZOO, numbers


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("gaps", [False, True])
def test_it_is_the_tree_that_scikit_learn_grows(outputs, gaps, device):
    def model(X):
        X = np.nan_to_num(X, nan=1.0)
        return entangled(X) if outputs == 1 else np.column_stack([entangled(X), X[:, 2]])

    X = numbers()[0].astype(np.float32)
    X[::4, 0] = np.nan if gaps else 0
    result = gpushap.surrogate_tree(model, X, max_depth=4, holdout=0, device=device)
    theirs = DecisionTreeRegressor(max_depth=4, min_samples_leaf=5).fit(X, model(X)).predict(X)
    np.testing.assert_allclose(result.predict(X), theirs, atol=1e-10)
    wanted = r2_score(model(X), theirs, multioutput="variance_weighted")
    assert result.fidelity == result.training_fidelity == pytest.approx(wanted)


def test_a_model_that_is_a_tree_is_recovered_in_words():
    def model(X):
        return np.where(X["shop"].isin(["east", "west"]), 10 + (X["staff"] > 2), X["size"].isna())

    X = naive.shops()
    X.loc[::3, "size"] = np.nan
    result = pickle.loads(pickle.dumps(gpushap.surrogate_tree(model, X)))
    assert dict(zip(result.rules["rule"], result.rules["value"], strict=True)) == {
        "shop in {$south$, north} and size is not missing": 0,
        "shop in {$south$, north} and size is missing": 1,
        "shop not in {$south$, north} and staff <= 2.5": 10,
        "shop not in {$south$, north} and staff > 2.5": 11,
    }
    assert (result.fidelity, result.n_held_out, result.rules["rows"].sum()) == (1, 40, 160)
    assert result.predict(pd.DataFrame({"staff": [1], "size": [0.0], "shop": ["new"]})).tolist() == [10]


def test_a_rule_keeps_only_its_tightest_bounds():
    X = pd.DataFrame({"x": np.arange(4.0)})
    rules = gpushap.surrogate_tree(lambda X: X["x"], X, min_rows=1, holdout=0).rules
    assert rules["rule"].tolist() == ["x <= 0.5", "x <= 1.5 and x > 0.5", "x > 1.5 and x <= 2.5", "x > 2.5"]


def test_held_out_rows_expose_a_tree_that_only_memorises():
    result = gpushap.surrogate_tree(lambda X: np.sin(1e6 * X[:, 0]), numbers()[0], max_depth=50, min_rows=1)
    assert result.training_fidelity == pytest.approx(1)
    assert result.fidelity < 0


@pytest.mark.parametrize(
    "name",
    ["catboost_one_hot", "lightgbm_integer_labels", "xgboost_sparse", "sklearn_histogram_labels_in_array"],
)
def test_it_reads_new_rows_as_it_read_its_own(name):
    case = ZOO[name]()
    result = gpushap.surrogate_tree(case.model, case.X, holdout=0)
    assert r2_score(case.raw(case.X), result.predict(case.X)) == pytest.approx(result.fidelity, abs=1e-5)
    assert result.fidelity > 0.4


def test_a_constant_model_is_one_leaf():
    result = gpushap.surrogate_tree(lambda X: np.full(len(X), 0.1), numbers()[0])
    assert (result.rules["rule"].tolist(), result.fidelity) == (["always"], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_depth": 0}, "max_depth must be"),
        ({"min_rows": 0.5}, "min_rows must be"),
        ({"holdout": 1}, "holdout must be"),
        ({"holdout": 0.001}, "too few to hold out 0.1%"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.surrogate_tree(entangled, numbers()[0], **arguments)
