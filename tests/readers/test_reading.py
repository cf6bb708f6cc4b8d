import gzip
import unicodedata
from decimal import Decimal

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap import InputError
from gpushap.batch.sources import read_features
from tests.batch import shop

TABLE = shop.table()
ACCENTED = TABLE.assign(größe="süß")


def csv(frame=TABLE, **options):
    return frame.to_csv(**{"index": False, "float_format": "%.10g", "lineterminator": "\n"} | options)


def explained(tmp_path, content, name="data.csv", model=None, **options):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    gpushap.explain_file(model or shop.forest(), tmp_path / name, tmp_path / "out", part_rows=16, **options)
    return pd.read_parquet(tmp_path / "out")


def assert_right(result, rows=TABLE):
    assert_array_equal(result.row, np.arange(len(rows)))
    values = result[[*(f"shap_{name}" for name in shop.FEATURES), "base_value"]]
    assert_allclose(values, shop.contributions(rows), atol=1e-4)


VARIATIONS = {
    "clean": csv(),
    "semicolons": csv(sep=";"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "byte-order mark": "\ufeff" + csv(TABLE[[*shop.FEATURES, "id"]]),
    "windows": csv(lineterminator="\r\n"),
    "old mac": csv(lineterminator="\r"),
    "no last newline": csv().rstrip(),
    "blank rows": "\n" + csv().replace("\n00007", "\n\n,,,,\n  \n00007") + "\n,,,,\n",
    "title": "Sales, by region;2024\n\nsep=,\n" + csv(),
    "header spelling": csv(TABLE.set_axis(["ID", " Unit_Price", "COUNT ", "Region", "Age"], axis=1)),
    "padded": csv(sep=";").replace(";", " ; "),
    "typeset minus": csv().replace("-", "−"),
    "pandas index": csv(index=True),
    "shuffled, with a surplus": csv(TABLE.assign(note="two\nlines").iloc[:, ::-1]),
    **{f"missing as {word}": csv(na_rep=word) for word in ("N/A", "NULL", "nan", "#N/A", "\\N", "None")},
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_a_csv_file_as_people_save_it_gives_the_clean_files_result(variation, tmp_path):
    result = explained(tmp_path, VARIATIONS[variation], keep=["id"])
    assert_right(result)
    assert result.id.str.strip().tolist() == TABLE.id.tolist()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("data.csv.gz", gzip.compress(csv().encode()), {}),
        ("data.csv.zst", pa.compress(csv().encode(), "zstd", asbytes=True), {}),
        ("data.csv", csv(ACCENTED).encode("cp1252"), {"encoding": "cp1252"}),
        ("data.txt", csv(sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
        ("data.csv", csv(na_rep="?"), {"na": "?"}),
        ("data.csv", csv(TABLE.fillna({"age": -999})), {"na": "-999"}),
        ("data", TABLE.to_parquet(), {}),
    ],
    ids=["gzip", "zstd", "cp1252", "utf-16", "question marks", "a code for missing", "bare parquet"],
)
def test_other_containers_and_spellings(name, content, options, tmp_path):
    assert_right(explained(tmp_path, content, name, **options))


def test_types_and_categories_hold_across_the_readers_blocks(tmp_path):
    rows = shop.table(60_000)
    (tmp_path / "long.csv").write_text(csv(rows))
    gpushap.explain_file(shop.forest(), tmp_path / "long.csv", tmp_path / "out", part_rows=25_000)
    assert_right(pd.read_parquet(tmp_path / "out"), rows)
    assert gpushap.load(tmp_path / "out", [-1]).inputs.iloc[0, 1:3].tolist() == [2.5, "rare"]
    (tmp_path / "long.csv").write_text(csv(rows.assign(age=["1"] * 59_998 + ["ten", "1"])))
    with pytest.raises(InputError, match=r"long.csv, row 59,998 .* column 'age': 'ten' is not a number"):
        gpushap.explain_file(shop.forest(), tmp_path / "long.csv", tmp_path / "other")


HEAD = "unit price;count;region;age\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (csv(TABLE.drop(columns="age")), "missing the column 'age'; its header has 'id'"),
        (csv(header=False), "missing the columns 'unit price'"),
        (csv(TABLE.assign(Age=1, AGE=2).drop(columns="age")), "more than one column that could be 'age'"),
        (HEAD + "1;2;EU;3\n1;x;EU;3\n", r"row 1 .*column 'count': 'x' is not a number"),
        (HEAD + "1;2 kg;EU;3\n", "'2 kg' is not a number: write digits alone"),
        (HEAD + "1;2;EU;3\n1;2;EU\n", "Row #3: Expected 4 columns, got 3"),
        (HEAD + "1.234;2;EU;3\n", "'1.234' may be a fraction or a number of thousands"),
        (HEAD + "1,5;2;EU;3\n1.234;2;EU;3\n", r"row 1 .*'1.234' is not a number with the decimal mark ','"),
        (HEAD.replace(";", ",") + '"1,234",2,EU,3\n', "no thousands separator"),
        (HEAD + "1;2;0;3\n", "'region': '0' is not one of the model's categories"),
        (csv(ACCENTED).encode("cp1252"), "--encoding"),
        (csv().encode("utf-16"), "--encoding"),
        (csv(TABLE.replace({"id": {"00003": "x" * 70_000}})).encode()[:-9] + b"\xfc,1\n", "--encoding"),
    ],
    ids=lambda value: repr(value[-12:]),
)
def test_a_fault_in_a_csv_file_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        explained(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.csv", None, "there is no file or folder"),
        ("*.csv", None, "there is no data file"),
        ("data.xlsx", b"PK", "must be Parquet, or CSV"),
        ("data.parquet", TABLE.to_parquet()[:-20], "cannot read .*data.parquet"),
        ("data.csv.gz", gzip.compress(csv().encode())[:-40], "cannot read .*data.csv.gz"),
        ("data.parquet", TABLE.assign(age="old").to_parquet(), "row 0 .*'age': 'old' is not a number"),
        ("data.parquet", TABLE.assign(age=pd.Timestamp(0)).to_parquet(), "'age' has the type datetime"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_and_leaves_no_folder(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        explained(tmp_path, content, name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "content", [HEAD, HEAD.strip(), HEAD + "\n;;;\n", TABLE[:0].to_parquet()], ids=range(4)
)
def test_zero_rows_give_an_empty_result(content, tmp_path):
    assert explained(tmp_path, content, "data").shape == (0, 7)
    assert gpushap.load(tmp_path / "out").shape == (0, 4)


@pytest.mark.parametrize("pattern", ["data", "data/*.parquet"])
def test_files_of_differing_types_make_one_table(pattern, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "_SUCCESS").touch()
    first, second, third = TABLE[:7], TABLE[7:7], TABLE[7:]
    first.astype({"count": "int8", "region": object}).to_parquet(tmp_path / "data/a.parquet")
    second.to_parquet(tmp_path / "data/b.parquet")
    third = third.assign(region=third.region.cat.reorder_categories(shop.REGIONS[::-1]))
    third.iloc[:, ::-1].to_parquet(tmp_path / "data/c.parquet", row_group_size=10)
    result = explained(tmp_path, None, pattern, keep=["id", "count"])
    assert_right(result)
    assert result["count"].tolist() == TABLE["count"].tolist()


def test_files_that_disagree_are_refused_before_any_work(tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.assign(id=1).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"'id' has the type int64 in .*b.parquet, but string"):
        explained(tmp_path, None, "*.parquet", keep=["id"])
    with pytest.raises(InputError, match="lies within"):
        explained(tmp_path, None, ".")


def test_a_partitioned_folder_supplies_its_columns(tmp_path):
    rows = TABLE.assign(**{"unit price": [Decimal(str(price)) for price in TABLE["unit price"]]})
    pq.write_to_dataset(pa.Table.from_pandas(rows), tmp_path / "data", partition_cols=["region"])
    result = explained(tmp_path, None, "data", keep=["id"])
    assert_right(result, TABLE.iloc[result.id.astype(int)])
    assert len(result) == len(TABLE)


def test_blank_rows_and_a_row_of_totals_are_pointed_out(tmp_path, caplog):
    assert len(explained(tmp_path, csv(TABLE[:2]) + ",,,,\nTotal,20,9,,\n")) == 3
    assert (
        caplog.text.count("left out 1 row with") == caplog.text.count("last row (2) looks like a total") == 1
    )


def test_kept_text_is_untouched(tmp_path):
    ids = ["007", "NA", " x ", "1e5", "=1+1"]
    assert explained(tmp_path, csv(TABLE[:5].assign(id=ids)), keep=["id"]).id.tolist() == ids


def test_true_and_false_are_numbers(tmp_path):
    rows = TABLE.assign(count=TABLE["count"] > 4)
    assert_right(explained(tmp_path, csv(rows).replace("True", "TRUE")), rows)


def test_a_model_without_names_takes_columns_by_position(tmp_path):
    X, y = TABLE[["count", "age"]], shop.target(TABLE)
    model = DecisionTreeRegressor(max_depth=3).fit(X.to_numpy(), y)
    content = "A title\n" + csv(TABLE[["id", "count", "age"]], sep=";", decimal=",", index=True)
    with pytest.raises(InputError, match=r"2 features by position, .* has 3 columns .* --features"):
        explained(tmp_path, content, model=model)
    result = explained(tmp_path, content, model=model, keep=["id"])
    assert_allclose(result.prediction, model.predict(X.to_numpy()), atol=1e-4)
    gpushap.explain_file(model, tmp_path / "data.csv", tmp_path / "named", features=["count", "age"])
    assert_array_equal(gpushap.load(tmp_path / "named").values, result[["shap_count", "shap_age"]])
    with pytest.raises(InputError, match="has no header: line 1"):
        explained(tmp_path, csv(X.dropna(), header=False), model=model)


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("unused_category", [False, True])
def test_lightgbm_keeps_spaces_and_categories_and_warns_of_a_new_label(
    name, unused_category, tmp_path, caplog
):
    train = shop.table(300)
    train["region"] = train.region.cat.rename_categories({"South, East": "Süd"})
    X = train[shop.FEATURES].assign(**{"shop": pd.Categorical(["a"] * 300)} if unused_category else {})
    model = lightgbm.LGBMRegressor(n_estimators=4, min_data_per_group=5, n_jobs=1, verbose=-1)
    model.fit(X, shop.target(train))
    rows = X[:40].assign(region=X.region[:40].cat.rename_categories({"EU": "eu"}))
    decomposed = unicodedata.normalize("NFD", csv(rows))
    result = explained(tmp_path, decomposed if "csv" in name else rows.to_parquet(), name, model)
    assert_allclose(result["shap_unit price"], model.predict(rows, pred_contrib=True)[:, 0], atol=1e-4)
    assert_allclose(result.prediction, model.predict(rows), atol=1e-4)
    assert caplog.text.count("'eu' is not one of the model's categories") == 1


def test_catboost_labels_are_read_as_it_spells_them(tmp_path):
    X = pd.DataFrame({"code": ["007", "7", "NA"] * 20, "flag": [True, False] * 30, "x": np.arange(60.0)})
    y = X.code.map({"007": 0, "7": 50, "NA": 90}) + 30 * X.flag + X.x
    options = {"one_hot_max_size": 5, "depth": 3, "verbose": 0, "thread_count": 1}
    model = catboost.CatBoostRegressor(8, cat_features=[0, 1], allow_writing_files=False, **options).fit(X, y)
    assert_allclose(explained(tmp_path, csv(X), model=model).prediction, model.predict(X), atol=1e-4)


def test_the_first_rows_can_be_read_alone(tmp_path):
    (tmp_path / "data.csv").write_text(csv())
    found = read_features(tmp_path / "data.csv", shop.forest(), 3)
    pd.testing.assert_frame_equal(found.astype(object), TABLE[shop.FEATURES][:3].astype(object))


@pytest.mark.parametrize("late", ["1,NA", "true, null ", "NA,NA", ","])
def test_an_odd_line_far_down_a_file_of_plain_numbers_loses_and_repeats_no_row(tmp_path, late, monkeypatch):
    monkeypatch.setattr("gpushap.readers.csv_file.LONGEST_ROW", 256)
    X = pd.DataFrame({"a": np.arange(300.0), "b": np.arange(300.0) % 7})
    lines = csv(X).splitlines()
    (tmp_path / "data.csv").write_text("\n".join([*lines[:201], late, *lines[201:]]))
    found = read_features(tmp_path / "data.csv", DecisionTreeRegressor().fit(X, X.a))
    added = [] if late == "," else [[np.nan if late == "NA,NA" else 1, np.nan]]
    assert_array_equal(found, [*X.to_numpy()[:200], *added, *X.to_numpy()[200:]])
