"""Every method gives the same answer whatever kind of table holds the rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpushap
from tests.inspection import naive

X = naive.shops(40)
Y = naive.sales(X)
METHODS = {
    "dependence": lambda model, X, **more: (
        gpushap.partial_dependence(model, X, ["shop", "size"], 4, **more).average
    ),
    "ale": lambda model, X, **more: gpushap.ale(model, X, "shop", **more).effect,
    "h": lambda model, X, **more: gpushap.h_statistic(model, X, ["size", "shop"], **more).overall,
    "importance": lambda model, X, **more: gpushap.permutation_importance(model, X, Y, **more).repeats,
    "surrogate": lambda model, X, **more: gpushap.surrogate_tree(model, X, max_depth=1, **more).predict(X),
}


@pytest.fixture(scope="module")
def pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(X, Y)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_kinds_of_table(method, pipeline):
    wanted = method(pipeline, X)
    for table in (
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
        X.to_dict("list"),
        X.to_numpy(object),
        X[["staff", "size", "shop"]].set_axis(X.index[::-1]),
        X.astype({"shop": "category", "staff": "Int64"}),
    ):
        np.testing.assert_allclose(method(pipeline, table), wanted, atol=1e-9)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_background_or_an_empty_table_is_refused(method, pipeline):
    with pytest.raises(gpushap.InputError, match="not a Background"):
        method(pipeline, gpushap.Background(X))
    with pytest.raises(gpushap.InputError, match="no rows"):
        method(pipeline, X[:0])


@pytest.mark.parametrize("name", ["dependence", "ale", "h", "importance"])
def test_the_progress_bar_ends_full(name, pipeline, capsys):
    METHODS[name](pipeline, X, progress=True)
    assert "100%" in capsys.readouterr().err


def test_dates_flags_and_missing_labels_reach_the_model_as_they_were():
    days = pd.to_datetime(["2020-03-01", "2020-01-01", "2020-02-01", None] * 5)
    rows = pd.DataFrame({"day": days, "open": [True, False] * 10})

    def model(X):
        return X["day"].dt.month.fillna(0) + 10 * ~X["open"]

    assert gpushap.partial_dependence(model, rows, "open").average.tolist() == pytest.approx([11.5, 1.5])
    result = gpushap.ale(model, rows, "day")
    assert [day.month for day in result.grid] == [1, 2, 3]
    assert result.effect.tolist() == pytest.approx([-1, 0, 1])
    tree = gpushap.surrogate_tree(model, rows, holdout=0)
    np.testing.assert_allclose(tree.predict(rows), model(rows))


def test_a_torch_module():
    torch = pytest.importorskip("torch")
    module, rows = torch.nn.Linear(3, 1), torch.arange(30.0).reshape(10, 3)
    slope = module.weight[0, 1].item()
    result = gpushap.partial_dependence(module, rows, 1, [0, 2], centered=True)
    assert result.average.tolist() == pytest.approx([0, 2 * slope], abs=1e-5)
