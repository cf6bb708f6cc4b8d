"""What a result says of itself, its reasons, and its arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import gpushap
from gpushap import Explanation, InputError
from gpushap.cli.main import main
from tests.models import wrapped
from tests.models.wrapped import THREE, Y

X = wrapped.X.set_axis(pd.Index([f"loan-{k}" for k in range(400)], name="loan"))
MODEL = wrapped.xgb(xgboost.XGBClassifier).fit(X, Y > 0)
E = gpushap.explain(MODEL, X)
CLASSES = gpushap.explain(wrapped.xgb(xgboost.XGBClassifier).fit(X, THREE), X)


@pytest.mark.parametrize(
    ("model", "target", "options", "scale"),
    [
        (wrapped.XGB, Y > 0, {}, "log-odds"),
        (wrapped.XGB, Y > 0, {"method": "kernel"}, "log-odds"),
        (wrapped.XGB, Y > 0, {"model_output": "probability"}, "probability"),
        (wrapped.XGB, Y > 0, {"model_output": "log_loss", "y": [0, 1]}, "log-loss"),
        (wrapped.xgb(), Y, {}, "prediction"),
        (wrapped.xgb(), Y, {"model_output": "log_loss", "y": [0, 1]}, "squared error"),
        (wrapped.RF, np.c_[Y > 0, Y > 1], {}, "probability"),
        (wrapped.Calibrated(wrapped.XGB), Y > 0, {"method": "tree"}, "log-odds"),
        (wrapped.Calibrated(wrapped.XGB), Y > 0, {}, "probability"),
        (wrapped.Calibrated(wrapped.XGB, ensemble=False), Y > 0, {"method": "tree"}, "log-odds"),
        (wrapped.Calibrated(wrapped.LINKED["AdaBoost"][0]), Y > 0, {"method": "tree"}, "log-odds"),
        (wrapped.LINKED["stack of forests"][0], Y > 0, {"method": "tree"}, "log-odds"),
        (PoissonRegressor(), abs(Y), {}, "log"),
        (PoissonRegressor(), abs(Y), {"model_output": "response"}, "prediction"),
        (Ridge(), Y, {}, "prediction"),
        (make_pipeline(StandardScaler(), LogisticRegression()), Y > 0, {}, "log-odds"),
        (make_pipeline(StandardScaler(), LogisticRegression()), Y > 0, {"method": "exact"}, "log-odds"),
        (KNeighborsClassifier(), Y > 0, {}, "probability"),
        (KNeighborsClassifier(), Y > 0, {"link": "logit", "clip": 1e-3}, "log-odds"),
        (SVC(), Y > 0, {}, "raw"),
        (SVR(), Y, {}, "prediction"),
    ],
)
def test_a_result_states_its_scale_and_keeps_it(model, target, options, scale, tmp_path):
    e = gpushap.explain(wrapped.clone(model).fit(X, target), X[:2], X[:9], **options)
    e[1, :2].save(tmp_path / "e")
    assert e.scale == gpushap.load(tmp_path / "e").scale == scale
    assert scale in repr(e) and scale in e._repr_html_()


def test_nothing_is_claimed_of_a_function():
    assert gpushap.explain(lambda rows: rows.sum(axis=1), X[:2], X[:9]).scale is None


@pytest.mark.parametrize(
    "index",
    [
        X.index,
        pd.date_range("2025-01-01", periods=400, tz="UTC"),
        pd.RangeIndex(400)[::-1],
        pd.CategoricalIndex(list("ab") * 200),
        pd.MultiIndex.from_product([["x", None], range(200)], names=["shop", None]),
    ],
)
def test_the_index_survives_slicing_saving_and_joining(index, tmp_path, monkeypatch):
    monkeypatch.setattr("gpushap.results.folder._MOST_PART_ROWS", 64)
    e = gpushap.explain(MODEL, X.set_axis(index), groups=[["age", "debt"]])
    e.save(tmp_path / "e")
    gpushap.concat([tmp_path / "e", e[:5]], tmp_path / "both")
    for found, expected in [
        (e[10:300:7, :2].index, index[10:300:7]),
        (e[7].to_frame(index=True).index, index[[7]]),
        (gpushap.load(tmp_path / "e", rows=[399, 3]).index, index[[399, 3]]),
        (gpushap.load(tmp_path / "both").index, index.append(index[:5])),
        (pickle.loads(pickle.dumps(gpushap.concat([e[:9], e[9:]]))).index, index),
    ]:
        pd.testing.assert_frame_equal(
            found.to_frame(False), expected.to_frame(False), check_categorical=False, check_dtype=False
        )


def test_rows_without_an_index_go_by_their_numbers():
    assert list(gpushap.explain(MODEL, X.to_numpy(), first_row=5)[2:4].index) == [7, 8]
    assert list(gpushap.explain(MODEL, X.iloc[3]).index) == ["loan-3"]
    assert list(CLASSES[:2].to_frame(index=True).index) == ["loan-0"] * 3 + ["loan-1"] * 3


def test_the_summary_keeps_text_as_text():
    page = Explanation(np.ones((2, 1)), feature_names=["<script>"], scale="<b>")._repr_html_()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(("direction", "strength"), [("both", abs), ("up", float), ("down", lambda v: -v)])
def test_reasons_are_each_rows_strongest_that_way(direction, strength):
    values = np.random.default_rng(0).integers(-2, 3, (50, 4)).astype(float)
    table = Explanation(values, 0, X[:50]).reasons(3, direction)
    assert table.index.equals(X.index[:50])
    for row, line in zip(values, table.to_numpy(), strict=True):
        best = sorted(zip(X.columns, row, strict=True), key=lambda pair: -strength(pair[1]))[:3]
        expected = [cell for pair in best if direction == "both" or strength(pair[1]) > 0 for cell in pair]
        assert list(line[: len(expected)]) == expected and pd.isna(line[len(expected) :]).all()


def test_a_job_writes_the_same_reasons(tmp_path):
    MODEL.save_model(tmp_path / "model.json")
    X.to_csv(tmp_path / "rows.csv")
    job = [
        "explain",
        *(str(tmp_path / name) for name in ("model.json", "rows.csv")),
        "-o",
        str(tmp_path / "out"),
    ]
    assert "needs top_k" in CliRunner().invoke(main, [*job, "--direction", "down"]).output
    assert CliRunner().invoke(main, [*job, "--top-k", "2", "--direction", "down"]).exit_code == 0
    written = pd.read_parquet(tmp_path / "out").filter(like="reason").set_axis(X.index)
    pd.testing.assert_frame_equal(written, E.reasons(2, "down"), check_categorical=False)
    assert "direction was 'down'" in CliRunner().invoke(main, [*job, "--top-k", "2"]).output


@pytest.mark.parametrize("e", [E, CLASSES], ids=["one", "three"])
@pytest.mark.parametrize("name", ["mean", "sum", "max", "min"])
def test_reductions_are_numpys(e, name):
    for axis in (None, *range(e.values.ndim), -1):
        reduced = getattr(e.abs, name)(axis)
        assert_allclose(reduced.values, getattr(abs(e.values), name)(axis), rtol=1e-5)
        assert np.isnan(reduced.base_values).all() and reduced.scale == "log-odds"
        assert name in repr(reduced) and reduced._repr_html_()


def test_what_adds_up_keeps_its_prediction():
    margin = MODEL.predict(X, output_margin=True)
    for e, expected in [
        (E.mean(0), [margin.mean()]),
        (E.sum(1), margin),
        (E[:5] - E[5:10, ::-1], margin[:5] - margin[5:10]),
        (E[:, :2] - E[:, :2].mean(0), margin - margin.mean()),
        (-E[:3] / 2, -margin[:3] / 2),
        (sum([E[:3], np.float32(2) * E[:3]]), 3 * margin[:3]),
    ]:
        assert_allclose(e.to_frame().prediction, expected, atol=1e-5)
    assert (E + 1).to_frame().prediction.isna().all() and (E * 100).scale is None
    assert E[:, E.abs.mean(0).argsort[-1]].feature_names == ["age"]
    with pytest.raises(InputError, match="different scales: log-odds and probability"):
        E - gpushap.explain(MODEL, X, X[:5], model_output="probability")


def test_cohorts_are_given_or_found():
    given = E.cohorts((X.debt > 0)[::-1]).abs.mean(0).cohorts
    assert_allclose(given[True].values, abs(E.values[X.debt > 0]).mean(0), rtol=1e-5)
    stepped = Explanation(np.outer(X.tenure >= 0.5, [1, 0, 2, 0]), 0, X)
    found = stepped.cohorts(3).cohorts
    assert list(found) == ["tenure < 0.5", "tenure >= 0.5"]
    assert_array_equal(found["tenure >= 0.5"].index, X.index[X.tenure >= 0.5])


def test_one_is_built_by_hand():
    e = Explanation(
        values=E.values, base_values=E.base_values[0], data=X.iloc[:, ::-1], feature_names=X.columns
    )
    pd.testing.assert_frame_equal(e.to_frame(index=True), E.to_frame(index=True))
    assert_array_equal(e.data, X)
    assert Explanation(list(np.moveaxis(CLASSES.values, 2, 0)), CLASSES.base_values[0]).axes == CLASSES.axes
    shown = Explanation(E[:, "age"], display_data=X.age.round())
    assert (shown.scale, shown.axes, list(shown.data)) == (E.scale, ("row",), list(X.age.round()))
    assert Explanation(E.values[0], 0.5, X.iloc[0]).feature_names == list(X.columns)
    for arguments, cause in [
        ((E.values, [1, 2]), "base values"),
        ((E.values, 0, X[:3]), "but the data is"),
        (("a",), "numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            Explanation(*arguments)
