"""Lazy Spark frames, on two executors."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from pyspark import TaskContext
from pyspark.sql import functions
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpushap
from gpushap import InputError
from gpushap.batch import spark as engine
from tests.batch import shop
from tests.spark.cluster import collected, frame_of

TABLE = shop.table(200).assign(late=np.arange(200) % 2, margin=np.linspace(-1, 1, 200))
X = TABLE[shop.FEATURES]


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, TABLE[TABLE.columns[::-1]]).cache()


def assert_same(result, e):
    """Bit for bit, but for the rows' numbers."""
    expected = e.to_frame().drop(columns="row")
    for name, cells in expected.items():
        assert_array_equal(result[name], cells, name)


@pytest.mark.parametrize(("count", "partitions"), [(200, 1), (200, 7), (3, 6)])
def test_exact_values_are_xgboosts_however_the_frame_is_partitioned(frame, count, partitions):
    rows = frame.where(frame.id < f"{count:05d}").repartition(partitions)
    result = collected(gpushap.explain(shop.booster(), rows, keep=["id"]))
    assert len(result) == count and result.row.is_unique
    assert_allclose(result.filter(like="shap_"), shop.contributions(X[: len(result)])[:, :-1], atol=1e-4)
    assert_same(result, gpushap.explain(shop.booster(), X[: len(result)]))


@pytest.mark.parametrize(
    "options",
    [
        {"background": X[:20], "model_output": "probability", "top_k": 2, "direction": "up"},
        {"groups": {"basket": ["unit price", "count"]}, "interactions": True, "precision": "float64"},
        {"interactions": [("age", "count")], "top_k": 1},
        {"background": X[:3], "method": "exact"},
    ],
)
def test_the_columns_are_a_result_folders(frame, options, tmp_path):
    TABLE.to_parquet(tmp_path / "data.parquet")
    options |= {"keep": ["id", "age"]}
    gpushap.explain_file(shop.booster(3), tmp_path / "data.parquet", tmp_path / "out", **options)
    expected = pd.read_parquet(tmp_path / "out")
    expected = expected.astype(dict.fromkeys(expected.select_dtypes("category"), object))
    result = collected(gpushap.explain(shop.booster(3), frame, **options))
    assert_frame_equal(result.drop(columns="row"), expected.drop(columns="row"), check_dtype=False)


def test_targets_offsets_and_a_background_in_spark(frame):
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(X, TABLE.late)
    background = frame.where(frame.id < "00010").orderBy("id")
    result = collected(
        gpushap.explain(model, frame, background, keep="id", model_output="log_loss", y="late")
    )
    assert_same(result, gpushap.explain(model, X, X[:10], model_output="log_loss", y=TABLE.late))
    result = collected(gpushap.explain(model, frame, keep="id", offset="margin"))
    assert_allclose(
        result.prediction, model.predict(X, output_margin=True, base_margin=TABLE.margin), atol=1e-5
    )


def test_other_libraries_read_their_labels(frame):
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    rows, target = X.assign(region=X.region.astype(object).fillna("EU")), shop.target(X)
    pipeline = make_pipeline(encoder, RandomForestRegressor(3, max_depth=3)).fit(rows, target)
    result = collected(gpushap.explain(pipeline, frame.fillna("EU"), keep="id"))
    assert_allclose(result.prediction, pipeline.predict(rows), rtol=1e-4)
    model = lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=2, verbose=-1).fit(X, target)
    assert_allclose(
        collected(gpushap.explain(model, frame, keep="id")).prediction, model.predict(X), rtol=1e-4
    )


def test_odd_names_and_nested_columns_come_through(spark):
    table = pd.DataFrame({"a.b": [1.0, 2, 3], "c `d": [3, 1, 2], "id": [0, 1, 2]})
    model = RandomForestRegressor(2).fit(table.to_numpy()[:, :2], table.id)
    rows = frame_of(spark, table).withColumns(
        {"tags": functions.create_map(functions.lit("k"), "id"), "at": functions.timestamp_seconds("id")}
    )
    result = gpushap.explain(model, rows, keep=["id", "tags", "at"], features=["a.b", "c `d"])
    assert sorted(result.select("id", "tags", "at").collect()) == sorted(
        rows.select("id", "tags", "at").collect()
    )
    expected = gpushap.explain(model, table.iloc[:, :2])
    assert_same(collected(result), expected)
    assert_series_equal(gpushap.importance(result), gpushap.importance(expected))


def test_sampled_values_repeat_for_one_partitioning_and_have_errors(frame):
    def model(rows):
        return (rows["unit price"] * rows["count"] * rows.age.fillna(0) * (rows.region == "EU")).to_numpy()

    lazy = gpushap.explain(model, frame, X[:5], "sampling", keep="id", nsamples=400)
    result, exact = collected(lazy), gpushap.explain(model, X, X[:5]).values
    assert_frame_equal(result, collected(lazy))
    errors = result.filter(like="stderr_").to_numpy()
    assert (abs(result.filter(like="shap_").to_numpy() - exact) <= 3 * errors + 1e-3).mean() > 0.95


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop("age"), {}, "missing the column 'age'"),
        (lambda f: f.select("*", "age"), {}, "more than one column"),
        (lambda f: f.withColumn("age", f.age.cast("string")), {}, "'age' .* takes a number"),
        (lambda f: f.withColumn("age", functions.array(f.age)), {}, "'age' .* takes a number"),
        (lambda f: f.withColumn("age", functions.current_timestamp()), {}, "'age' .* takes a number"),
        (lambda f: f.withColumn("Prediction", f.age), {"keep": "Prediction"}, "letter case"),
        (lambda f: f.age, {}, "only a pyspark.sql.DataFrame"),
        (lambda f: f, {"keep": ["nobody"]}, "missing the column 'nobody'"),
        (lambda f: f, {"interactions": 2}, "rank them on a sample"),
        (lambda f: f, {"offset": np.zeros(200)}, "names its columns"),
        (lambda f: f, {"top_k": 9}, "only 4 features"),
        (lambda f: f, {"direction": "up"}, "needs top_k"),
        (lambda f: f, {"first_row": 3}, "first_row"),
    ],
)
def test_a_frame_is_checked_on_the_driver(frame, change, options, message):
    with pytest.raises(InputError, match=message):
        gpushap.explain(shop.booster(), change(frame), **options)


def test_nothing_runs_until_an_action_and_a_bad_cell_is_named(spark, frame):
    spark.sparkContext.setJobGroup("lazy", "")
    rows = frame.orderBy("id").coalesce(1).replace("rare", "Mars")
    lazy = gpushap.explain(shop.booster(), rows)
    assert not spark.sparkContext.statusTracker().getJobIdsForGroup("lazy")
    with pytest.raises(Exception, match=r"partition 0 of the frame, row 195 .*'Mars'"):
        lazy.collect()
    assert spark.sparkContext.statusTracker().getJobIdsForGroup("lazy")


def test_a_process_builds_once_and_a_killed_executor_loses_nothing(frame, tmp_path):
    log, grave, driver = tmp_path / "log", tmp_path / "grave", os.getpid()

    def arrive():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Model()

    class Model:
        def __call__(self, rows):
            if os.getpid() != driver and TaskContext.get().partitionId() == 5 and not grave.exists():
                executor = next(each for each in psutil.Process().parents() if each.name() == "java")
                assert "CoarseGrainedExecutorBackend" in " ".join(executor.cmdline())
                grave.touch()
                executor.send_signal(signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
            return (rows["unit price"] * rows["count"]).to_numpy()

        def __reduce__(self):
            return arrive, ()

    result = collected(gpushap.explain(Model(), frame.repartition(12), X[:3], keep="id"))
    assert_same(result, gpushap.explain(Model(), X, X[:3]))
    builders = log.read_text().split()
    assert grave.exists() and len(set(builders)) == len(builders) < 8


@pytest.mark.parametrize(("addresses", "device"), [(["1"], "cuda"), ([], "cpu")])
def test_a_task_keeps_to_its_cores_and_its_gpu(frame, addresses, device, host_gpu, monkeypatch):
    host_gpu.n_devices = 2
    monkeypatch.setattr(type(frame), "mapInArrow", lambda rows, task, schema: (rows.toArrow(), task))
    context = SimpleNamespace(
        cpus=lambda: 3, partitionId=int, resources=lambda: {"gpu": SimpleNamespace(addresses=addresses)}
    )
    monkeypatch.setattr(TaskContext, "get", lambda: context)
    rows, task = gpushap.explain(shop.booster(), frame.orderBy("id"))
    result = pa.Table.from_batches(task(rows.to_batches())).to_pandas()
    assert_allclose(result.filter(like="shap_"), shop.contributions(X)[:, :-1], atol=1e-4)
    settings = engine._built(task.parcel, 3, 1 if addresses else None)[1].settings
    assert (settings.device, settings.threads) == (device, 3)
    assert {launch.device for launch in host_gpu.launches} == set(map(int, addresses))


@pytest.mark.parametrize("classes", [0, 3])
def test_importance_and_drift_equal_those_in_memory(spark, frame, classes, tmp_path):
    model, output = shop.booster(classes), "2" if classes else None
    gpushap.explain(model, frame, keep=["id", "region"]).write.parquet(str(tmp_path / "out"))
    result, e = spark.read.parquet(str(tmp_path / "out")), gpushap.explain(model, X)
    assert_frame_equal(pd.DataFrame(gpushap.importance(result)), pd.DataFrame(gpushap.importance(e)))
    ours, theirs = gpushap.importance(result, by="region"), gpushap.importance(e, by=X.region.astype(object))
    assert_allclose(ours, theirs)
    assert ours.attrs == theirs.attrs
    expected = gpushap.drift(e[:120], e[120:], output=output)
    for before in (result.where(result.id < "00120"), e[:120]):
        table = gpushap.drift(before, result.where(result.id >= "00120"), output=output)
        assert_frame_equal(table, expected, atol=1e-5)
        assert [table.attrs[name] for name in ("rows", "scale")] == [(120, 80), e.scale]
    e.save(tmp_path / "folder")
    assert_allclose(gpushap.importance(spark.read.parquet(str(tmp_path / "folder"))), gpushap.importance(e))


def test_the_manuals_example_runs(spark, frame, tmp_path):
    frame.withColumnRenamed("id", "loan_id").write.parquet(f"{tmp_path}/loans")
    gpushap.explain(shop.booster(), frame).write.parquet(f"{tmp_path}/why-last-month")
    page = (Path(__file__).parents[2] / "docs/spark.md").read_text(encoding="utf-8")
    code = page.split("```python")[1].split("```")[0].replace('parquet("', f'parquet("{tmp_path}/')
    exec(code, names := {"gpushap": gpushap, "spark": spark, "model": shop.booster()})
    assert names["why"].select("loan_id", "reason_3").dropna().count() == 200


def test_what_is_no_result_is_refused(frame):
    result = gpushap.explain(shop.booster(3), frame)
    for call, message in (
        (lambda: gpushap.importance(frame), "not a result"),
        (lambda: gpushap.importance(result.limit(0)), "no rows"),
        (lambda: gpushap.importance(result, by="age"), "lacks the column 'age'"),
        (
            lambda: gpushap.importance(result.withColumn("shap_age", functions.lit(None))),
            "'age' is not a finite",
        ),
        (lambda: gpushap.drift(result, result), "choose one with output="),
        (lambda: gpushap.cluster(result), "only importance and drift"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_it_works_over_spark_connect(spark):
    """In a process of its own, as sessions of the two kinds cannot share one."""
    address = f"sc://127.0.0.1:{spark.sparkContext.getConf().get('spark.connect.grpc.binding.port')}"
    command = [sys.executable, "-m", "tests.spark.over_connect", address]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
