import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap import InputError
from tests.batch import shop

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(23, 7)), columns=list("abcdefg"))
SAMPLED = {"background": ROWS[:3], "nsamples": 48, "device": "cpu"}


def three_way(X):
    X = np.asarray(X)
    return X[:, 0] * X[:, 1] * X[:, 2] + np.sin(X[:, 2:].sum(axis=1))


@pytest.fixture
def data(tmp_path):
    ROWS.assign(surplus="x").to_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


@pytest.mark.parametrize("method", ["kernel", "permutation", "sampling"])
def test_a_sampled_job_resumes_to_the_values_of_one_call(method, data, tmp_path):
    folder, options = tmp_path / "out", SAMPLED | {"method": method, "seed": 7}
    gpushap.explain_file(three_way, data, folder, part_rows=5, **options)
    unbroken = shop.files_of(folder)
    for number in (3, 4):
        (folder / f"part-0000000{number}.parquet").unlink()
    gpushap.explain_file(three_way, data, folder, part_rows=5, **options)
    assert shop.files_of(folder) == unbroken
    found, expected = gpushap.load(folder), gpushap.explain(three_way, ROWS, **options)
    assert expected.error_std.any()
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.error_std, expected.error_std)
    with pytest.raises(InputError, match="seed was 7 and is now 8"):
        gpushap.explain_file(three_way, data, folder, part_rows=5, **options | {"seed": 8})
    with pytest.raises(InputError, match="the model has changed"):
        gpushap.explain_file(lambda X: 2 * three_way(X), data, folder, part_rows=5, **options)


def test_interactions_choose_a_method_that_has_them(data, tmp_path):
    gpushap.explain_file(three_way, data, tmp_path / "out", ROWS[:1] * 0, interactions=True)
    pairs = pd.read_parquet(tmp_path / "out")["interaction_a:b"]
    assert_allclose(pairs, ROWS.a * ROWS.b * ROWS.c / 4, atol=1e-5)
    with pytest.raises(InputError, match="interactions does not apply"):
        gpushap.explain_file(three_way, data, tmp_path / "other", ROWS[:1], "kernel", interactions=True)


def test_a_linear_model_gets_its_closed_form(data, tmp_path):
    model = Ridge().fit(ROWS, three_way(ROWS))
    gpushap.explain_file(model, data, tmp_path / "out", data)
    assert_allclose(gpushap.load(tmp_path / "out").values, model.coef_ * (ROWS - ROWS.mean()), atol=1e-6)


@pytest.mark.parametrize(("last", "background"), [(SVR(), True), (DecisionTreeRegressor(max_depth=4), False)])
def test_a_pipeline_gets_text_and_numbers_from_a_csv_file(last, background, tmp_path):
    X = pd.DataFrame({"town": ["Rome", "Oslo"] * 6, "zip": ["007", "010", "100"] * 4, "x": [*range(11), 0.5]})
    encode = make_column_transformer((OneHotEncoder(), ["town", "zip"]), remainder="passthrough")
    model = make_pipeline(encode, last).fit(X, X.x * (X.town == "Rome") + 5 * (X.zip == "007"))
    X.to_csv(tmp_path / "rows.csv", index=False, float_format="%g")
    X[:4].to_csv(tmp_path / "few.csv", index=False, float_format="%g")

    def run(folder, **options):
        given = tmp_path / "few.csv" if background else None
        gpushap.explain_file(model, tmp_path / "rows.csv", tmp_path / folder, given, part_rows=5, **options)

    run("out")
    assert_allclose(pd.read_parquet(tmp_path / "out").prediction, model.predict(X), atol=1e-5)
    assert gpushap.load(tmp_path / "out").data.tolist() == X.to_numpy().tolist()
    X.assign(x=[1] * 11 + ["1O"]).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=r"row 11 .*'x': '1O' is not a number"):
        run("typo", text=["zip"])


def test_a_function_takes_digits_as_text_if_told_to(tmp_path, caplog):
    def model(rows):
        return rows.zip == "007"

    (data := tmp_path / "rows.csv").write_text("zip,x\n007,1\n010,2\n")
    gpushap.explain_file(model, data, tmp_path / "text", data, text=["zip"])
    assert pd.read_parquet(tmp_path / "text").prediction.tolist() == [1, 0] and not caplog.text
    gpushap.explain_file(model, data, tmp_path / "numbers", data)
    assert "'zip' has leading zeros" in caplog.text
