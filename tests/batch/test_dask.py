"""Every scheduler and worker here is started by the test, on loopback."""

import os
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import dask.dataframe as dd
import distributed
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import gpushap
from gpushap import InputError
from gpushap.batch.cluster import worker_specs
from gpushap.readers.parquet_file import ParquetFile
from gpushap.results.folder import Folder
from gpushap.results.manifest import read_manifest
from gpushap.runtime.storage import Place
from tests.batch import shop

TABLE = shop.table(200)
X = TABLE[shop.FEATURES].set_axis(np.arange(200) * 3)


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def run(tmp_path):
    TABLE.to_parquet(tmp_path / "data.parquet")

    def run(folder, model=None, data="data.parquet", **options):
        options = {"part_rows": 10, "keep": ["id"], "device": "cpu"} | options
        gpushap.explain_file(model or shop.forest(), tmp_path / data, tmp_path / folder, **options)
        return shop.files_of(tmp_path / folder)

    return run


def counted_model(log):
    """A function that notes each process that unpickles it. Defined here, it is pickled by value."""

    def arrive():
        with Path(log).open("a") as file:
            print(os.getpid(), file=file)
        return Model()

    class Model:
        def __call__(self, rows):
            return (rows["unit price"] * rows["count"] * (rows["region"] == "EU")).to_numpy()

        def __reduce__(self):
            return arrive, ()

    return Model()


def arrivals(client, log):
    found = log.read_text().split()
    return [found.count(str(pid)) for pid in client.run(os.getpid).values()]


def test_the_model_travels_once_to_each_worker(client, run, tmp_path):
    model, options = (
        counted_model(tmp_path / "log"),
        {"background": X[:3], "method": "sampling", "nsamples": 20},
    )
    assert run("out", model, scheduler=client.scheduler.address, **options) == run("here", model, **options)
    assert arrivals(client, tmp_path / "log") == [1, 1]


def test_a_workers_error_is_the_jobs(client, run, tmp_path):
    TABLE.assign(region=["EU"] * 77 + ["Mars"] * 123).to_parquet(tmp_path / "new.parquet")
    with pytest.raises(InputError, match=r"row 77 .*'Mars'"):
        run("out", data="new.parquet", scheduler=client.scheduler.address)


def test_a_lazy_frame_sends_the_model_once_and_numbers_rows_throughout(client, tmp_path):
    model, options = (
        counted_model(tmp_path / "log"),
        {"background": X[:3], "method": "sampling", "nsamples": 20},
    )
    frame = dd.from_pandas(X, npartitions=6)
    lazy = gpushap.explain(model, frame[frame["count"] > 2], **options)
    expected = gpushap.explain(model, X[X["count"] > 2], **options).to_frame()
    pd.testing.assert_frame_equal(lazy.compute(scheduler=client).reset_index(drop=True), expected)
    assert max(arrivals(client, tmp_path / "log")) == 1


def fatal_model(log):
    """Kills the first worker that has called it 12 times."""

    def model(rows, calls=[], parent=os.getpid()):  # noqa: B006, B008 (each worker has a copy)
        calls.append(len(rows))
        if os.getpid() != parent and len(calls) == 12 and not log.exists():
            log.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return (rows["unit price"] * rows["count"]).to_numpy()

    return model


@pytest.mark.parametrize("data", ["data.parquet", "data.csv"])
def test_a_job_survives_a_killed_worker(data, client, run, tmp_path):
    TABLE.to_csv(tmp_path / "data.csv", index=False)
    model, options = fatal_model(tmp_path / "log"), {"background": X[:3], "data": data, "part_rows": 5}
    assert run("out", model, scheduler=client.scheduler.address, **options) == run("here", model, **options)
    assert int((tmp_path / "log").read_text()) not in client.run(os.getpid).values()


@pytest.fixture
def lake(tmp_path):
    """Files and row groups that end within parts and at their edges, and empty files."""
    (tmp_path / "lake").mkdir()
    for number, (start, stop) in enumerate(pairwise([0, 0, 7, 30, 30, 31, 120, 197, 197])):
        TABLE[start:stop].to_parquet(tmp_path / f"lake/{number}.parquet", row_group_size=13)
    return "lake"


@pytest.mark.parametrize("part_rows", [3, 10, 1000])
def test_workers_read_and_write_the_parts_of_one_machine(part_rows, client, run, lake, tmp_path, monkeypatch):
    options = {"data": lake, "part_rows": part_rows, "top_k": 2}
    expected = run("here", **options)
    for owner, name in ((Folder, "write_part"), (Folder, "is_whole"), (ParquetFile, "survey")):
        monkeypatch.delattr(owner, name)  # in the client alone
    assert run("out", scheduler=client.scheduler.address, **options) == expected
    parts = sorted((tmp_path / "out").glob("part-*"))
    parts[0].write_bytes(b"damaged")
    for part in parts[2::3]:
        part.unlink()
    untouched = {part: part.stat().st_mtime_ns for part in parts[1::3]}
    assert run("out", scheduler=client.scheduler.address, **options) == expected
    assert untouched == {part: part.stat().st_mtime_ns for part in untouched}
    assert len(gpushap.load(tmp_path / "out")) == 197 and not list(tmp_path.rglob("_pending*"))


def test_workers_write_a_result_of_no_rows(client, run, lake):
    options = {"data": "lake/0.parquet"}
    assert run("out", scheduler=client.scheduler.address, **options) == run("here", **options)


@pytest.mark.parametrize(
    ("hidden", "cause"), [("data.parquet", "the data"), ("_pending", "the result folder")]
)
def test_rows_pass_through_the_client_if_a_worker_cannot_see_the_storage(hidden, cause, client, run, caplog):
    def blind():
        Place.sees = Place.info
        Place.info = lambda place: (place / "elsewhere" if hidden in place.path else place).sees()

    one = [min(client.nthreads())]
    client.run(blind, workers=one)
    try:
        with caplog.at_level("INFO", "gpushap"):
            assert run("out", scheduler=client.scheduler.address) == run("here")
    finally:
        client.run(lambda: setattr(Place, "info", Place.sees), workers=one)
    assert f"a worker does not see {cause}" in caplog.text


def test_workers_count_each_unseen_label_once(client, run, tmp_path, caplog):
    model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, shop.target(X))
    TABLE.assign(region=["EU", "Mars"] * 100).to_parquet(tmp_path / "new.parquet")
    run("out", model, data="new.parquet", scheduler=client.scheduler.address)
    assert "100 of the 200 rows" in caplog.text


def test_a_killed_clients_job_resumes(client, run, tmp_path):
    shop.booster().save_model(tmp_path / "model.json")
    options = ["--scheduler", client.scheduler.address, "--part-rows", "1", "--keep", "id", "--device", "cpu"]
    command = [
        sys.executable,
        "-m",
        "gpushap",
        "explain",
        "model.json",
        "data.parquet",
        "-o",
        "out",
        *options,
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not list(tmp_path.glob("out/part-*")):
            time.sleep(0.005)
        job.kill()
    assert not read_manifest(tmp_path / "out").complete
    options = {"model": tmp_path / "model.json", "part_rows": 1}
    assert run("out", scheduler=client.scheduler.address, **options) == run("here", **options)


def test_a_job_can_start_its_own_cluster(run):
    assert run("out", workers=1) == run("here")


def test_each_worker_sees_one_gpu():
    specs = worker_specs(3, ["4", "7"]).values()
    assert [spec["options"]["env"] for spec in specs] == [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in "474"]


def test_a_dask_frame_is_not_read_until_it_is_computed():
    reads = []

    def note(rows):
        reads.append(len(rows))
        return rows

    lazy = gpushap.explain(shop.forest(3), dd.from_pandas(X, npartitions=4).map_partitions(note, meta=X[:0]))
    assert not reads and lazy.npartitions == 4
    result = lazy.compute(scheduler="sync")
    assert reads == [50] * 4 and result.dtypes.equals(lazy.dtypes)
    assert_array_equal(result.index, X.index.repeat(3))
    assert_array_equal(result.row, np.arange(200).repeat(3))
    assert_allclose(result.filter(like="shap_"), shop.contributions(X, 3)[..., :-1].reshape(-1, 4), atol=1e-5)


def test_a_lazy_frame_takes_interactions_and_offsets():
    frame = dd.from_pandas(X, npartitions=3)
    result = gpushap.explain(shop.forest(), frame, interactions=True, offset=frame["count"]).compute(
        scheduler="sync"
    )
    expected = shop.contributions(X, offset=X["count"], pred_interactions=True)
    assert_allclose(result["interaction_unit price:count"], expected[:, 0, 1], atol=1e-4)
    assert_allclose(result.prediction, expected.sum(axis=(1, 2)), atol=1e-3)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (shop.FEATURES[1:], {}, "missing the model's column"),
        (shop.FEATURES, {"interactions": 2}, "rank them on a sample"),
        (shop.FEATURES, {"offset": np.zeros(200)}, "partitions of X"),
        ("age", {}, "only a DataFrame"),
    ],
)
def test_a_lazy_frame_is_checked_at_once(columns, options, message):
    with pytest.raises(InputError, match=message):
        gpushap.explain(shop.forest(), dd.from_pandas(X, npartitions=2)[columns], **options)


def test_a_lazy_frame_keeps_step_with_a_column_that_dask_reads_in_other_partitions(tmp_path):
    table = shop.table(60).drop(columns="region").assign(margin=np.arange(60.0))
    for number in range(6):
        table[10 * number : 10 * number + 10].to_parquet(tmp_path / f"{number}.parquet")
    names, frame = ["unit price", "count", "age"], dd.read_parquet(tmp_path)
    model = xgboost.XGBRegressor(n_estimators=3).fit(table[names], table["count"])
    lazy = gpushap.explain(model, frame[names].fillna(0), offset=frame.margin).compute(scheduler="sync")
    expected = model.predict(table[names].fillna(0), base_margin=table.margin)
    np.testing.assert_allclose(lazy.prediction, expected, atol=1e-4)
