"""No file gives a shorter result than it has rows, and no cell is read as something else."""

import datetime
import os
import shlex
from decimal import Decimal

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import gpushap
from gpushap import InputError
from tests.oracles import assert_close

X = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 3)), columns=list("abc"))
Y, SMALL = X.a * X.b + X.c, {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
MODEL = xgboost.XGBRegressor(**SMALL).fit(X, Y)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predictions(model, data, **options):
    gpushap.explain_file(model, data, "result", progress=False, **options)
    return pd.read_parquet("result").prediction


def with_notes(notes, place=3, separator=",", ending="\n"):
    with open("rows.csv", "w", newline="") as file:
        for row, cells in enumerate([list(X), *X.astype(str).to_numpy().tolist()], -1):
            cells.insert(place, notes.get(row, "note"))
            file.write(separator.join(cells) + ending)
    return "rows.csv"


def labelled(labels):
    codes = np.arange(len(X)) % len(labels)
    return X.assign(kind=pd.Series(labels)[codes].to_numpy()), Y + 10 * codes


@pytest.mark.parametrize(("separator", "ending"), [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.parametrize("closed_at", [101, 200, None])
def test_a_quote_that_swallows_rows_is_named_by_its_line(closed_at, place, separator, ending):
    data = with_notes(
        {7: '"two\nlines"', 100: '"see the letter', closed_at: 'a 27"'}, place, separator, ending
    )
    with pytest.raises(InputError, match=r"rows.csv, line 103 opens a quote"):
        predictions(MODEL, data)


@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.parametrize(
    "note",
    [
        '"Flat 2, 7 High St, Leeds, UK\nring 1, 2, or 3, times\n\n""really"""',
        'a 27" screen',
        "x" * 140_000,
        '"' + "x,\n" * 50_000 + '"',
    ],
    ids=["address", "inches", "long", "long and quoted"],
)
def test_honest_cells_keep_every_row(note, place):
    assert_close(predictions(MODEL, with_notes({0: note, 150: note}, place)), MODEL.predict(X))


@pytest.mark.parametrize("row", [0, 100])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_of_megabytes_is_named_by_its_line(row, quote):
    with pytest.raises(InputError, match=f"line {row + 2} has a cell that is too long"):
        predictions(MODEL, with_notes({row: quote + "x" * 3_000_000}))


@pytest.mark.parametrize("pattern", ["data", "data/*.parquet", "data/**"])
def test_a_broken_link_is_no_missing_file(pattern):
    os.mkdir("data")
    X.to_parquet("data/a.parquet")
    os.symlink("../moved.parquet", "data/b.parquet")
    with pytest.raises(InputError, match=r"b.parquet is a link to a file that is gone"):
        predictions(MODEL, pattern)


def test_a_folder_that_cannot_be_listed_is_an_error(monkeypatch):
    os.makedirs("data/late")
    X.to_parquet("data/a.parquet")
    scan = os.scandir

    def refusing(path):
        if str(path).endswith("late"):
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(InputError, match=r"Permission denied.*late"):
        predictions(MODEL, "data")


@pytest.mark.parametrize("kinds", [[pa.decimal128(10, 2)] * 2, [pa.decimal256(40, 9), pa.float64()]])
def test_decimals_become_their_nearest_floats(kinds):
    cents = np.arange(2000)
    frame = pd.DataFrame({"price": cents / 100})
    model = HistGradientBoostingRegressor(max_iter=10).fit(frame[::10], np.sin(cents[::10]))
    exact = pa.array([Decimal(int(cent)) / 100 for cent in cents], kinds[0])
    pq.write_table(pa.table({"price": exact[:1500]}), "a.parquet")
    pq.write_table(
        pa.table({"price": exact[1500:] if kinds[1] == kinds[0] else frame.price[1500:]}), "b.parquet"
    )
    assert_close(predictions(model, "*.parquet"), model.predict(frame))
    np.testing.assert_array_equal(gpushap.load("result").data, frame)


def encoded(encoder, last):
    return make_pipeline(make_column_transformer((encoder, ["kind"]), remainder="passthrough"), last)


TAKERS = {
    "one-hot": lambda: encoded(OneHotEncoder(handle_unknown="ignore"), xgboost.XGBRegressor(**SMALL)),
    "imputed, linear": lambda: encoded(
        make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder()), Ridge()
    ),
    "catboost": lambda: catboost.CatBoostRegressor(10, cat_features=["kind"], **QUIET),
    "catboost in a pipeline": lambda: make_pipeline(
        "passthrough", catboost.CatBoostRegressor(10, cat_features=["kind"], **QUIET)
    ),
}


@pytest.mark.parametrize(
    "labels", [["EU", "NA", "None"], ["007", "7", "07", "1.0"]], ids=["missing", "numbers"]
)
@pytest.mark.parametrize("name", TAKERS)
def test_what_a_model_takes_as_a_category_stays_text(name, labels):
    frame, target = labelled(labels)
    model = TAKERS[name]().fit(frame, target)
    frame[:12].to_csv("rows.csv", index=False)
    background = None if name in ("one-hot", "catboost") else "rows.csv"
    assert_close(predictions(model, "rows.csv", background=background), model.predict(frame[:12]))


def test_catboosts_true_and_false_keep_their_statistics():
    frame, target = labelled([True, False])
    model = catboost.CatBoostRegressor(10, cat_features=["kind"], one_hot_max_size=1, **QUIET).fit(
        frame, target
    )
    frame.to_csv("rows.csv", index=False)
    assert_close(predictions(model, "rows.csv"), model.predict(frame))


def boosted(frame, target):
    frame = frame.astype({"kind": "category"})
    return lightgbm.LGBMRegressor(**SMALL, verbose=-1, min_data_per_group=5).fit(frame, target), frame


def test_text_that_is_stored_as_bytes_is_text():
    model, frame = boosted(*labelled(["north", "Süd"]))
    frame.assign(kind=frame.kind.astype(object).map(str.encode)).to_parquet("rows.parquet")
    assert_close(predictions(model, "rows.parquet"), model.predict(frame))


def test_whole_numbers_beyond_a_float_stay_apart():
    model, frame = boosted(*labelled([2**53 + i for i in range(4)]))
    frame.loc[5, "kind"] = np.nan
    frame.to_csv("rows.csv", index=False)
    assert_close(predictions(model, "rows.csv"), model.predict(frame))


@pytest.mark.parametrize("shops", [3, 5])
def test_lightgbms_labels_are_not_given_to_another_column(shops):
    grade = pd.Categorical.from_codes(np.arange(len(X)) // 7 % 3, [10, 20, 30], ordered=True)
    frame = X.assign(shop=np.arange(len(X)) % shops, grade=grade)
    model = lightgbm.LGBMRegressor(**SMALL, verbose=-1, min_data_per_group=5)
    model.fit(frame, 9 * (frame.shop % 2) + 9 * grade.codes, categorical_feature=["shop"])
    frame.to_csv("rows.csv", index=False)
    with pytest.raises(InputError, match="categor"):
        predictions(model, "rows.csv")


@pytest.mark.parametrize(("labels", "new"), [([11, 12, 13], 99), (["x", "y", "z"], "Y")])
@pytest.mark.parametrize("name", ["lightgbm", "one-hot"])
def test_unseen_labels_are_counted(name, labels, new, caplog):
    frame, target = labelled(labels)
    model = boosted(frame, target)[0] if name == "lightgbm" else TAKERS[name]().fit(frame, target)
    frame.assign(kind=frame.kind.where(X.index % 8 > 0, new)).to_csv("rows.csv", index=False)
    predictions(model, "rows.csv", part_rows=100)
    assert "column 'kind': 30 of the 240 rows read have a label that the model never saw" in caplog.text


DAYS = [datetime.date(2024, month, 1) for month in (1, 2, 3)]
DATES = {"stamps": pd.to_datetime(DAYS), "dates": DAYS, "text": list(map(str, DAYS))}


@pytest.mark.parametrize("stored", [*DATES, "csv"])
@pytest.mark.parametrize("learnt", DATES)
def test_a_date_is_one_category_however_it_is_held(learnt, stored):
    frame, target = labelled(DATES[learnt])
    frame = frame.astype({"kind": "category"})
    model = HistGradientBoostingRegressor(max_iter=5).fit(frame, target)
    frame.to_csv("rows", index=False) if stored == "csv" else labelled(DATES[stored])[0].to_parquet("rows")
    assert_close(predictions(model, "rows"), model.predict(frame))


def test_a_date_that_could_be_another_is_refused():
    frame, target = labelled(DATES["stamps"])
    model = HistGradientBoostingRegressor(max_iter=2).fit(frame.astype({"kind": "category"}), target)
    frame.to_csv("rows.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(InputError, match="'01/01/2024' is not a date as year-month-day"):
        predictions(model, "rows.csv")


@pytest.mark.parametrize("word", ["−", "-", "?", "\\n/a", "n.d.", "it's blank", "İ"])
def test_the_hint_for_a_missing_value_works_in_a_shell(word):
    rows = X.mask((X.index == 3)[:, None] & (X.columns == "b"))
    rows.to_csv("rows.csv", index=False, na_rep=word)
    with pytest.raises(InputError, match="--na") as caught:
        predictions(MODEL, "rows.csv")
    assert_close(
        predictions(MODEL, "rows.csv", na=shlex.split(str(caught.value).partition("--na")[2])),
        MODEL.predict(rows),
    )


def test_parquet_gets_no_hint_that_is_only_for_csv():
    X.assign(b="?").to_parquet("rows.parquet")
    with pytest.raises(InputError, match="store the column as numbers"):
        predictions(MODEL, "rows.parquet")


def test_a_partitioned_folders_files_may_be_listed_one_by_one(tmp_path):
    model, frame = boosted(*labelled(["north", "south"]))
    frame.assign(id=X.index, year=2024).to_parquet("data", partition_cols=["year", "kind"])
    found = predictions(model, sorted(tmp_path.glob("data/*/*/*")), keep=["id", "year"])
    assert_close(found, model.predict(frame)[pd.read_parquet("result").id])
