"""Flights, repeated to 10 million rows, from file to file: the rate, the memory, and surviving kills."""

import filecmp
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
import timeit

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gpushap
from benchmarks import workloads
from benchmarks.processors import PROCESSORS
from benchmarks.test_trees import median_seconds
from gpushap.models.witness import Witness

# A child inherits the peak memory of the process that starts it, so a small one starts the job.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Job:
    def __init__(self, folder, rows, part_rows):
        self.folder, self.rows, self.part_rows = folder, rows, part_rows
        workloads.xgboost_model("flights", 6).save_model(folder / "model.json")
        for count in (rows // 10, rows):
            pq.write_table(pa.Table.from_pandas(self.table(count)), self.data(count))

    def table(self, rows):
        return workloads.repeated("flights", rows)

    def data(self, rows):
        return self.folder / f"{rows}.parquet"

    def command(self, result, *options, rows=None):
        paths = [self.folder / "model.json", self.data(rows or self.rows), "-o", self.folder / result]
        sizes = ["--part-rows", str(self.part_rows)] if self.part_rows else []
        return [sys.executable, "-m", "gpushap", "explain", *paths, "--device", "cpu", "-q", *sizes, *options]

    def parts(self, result):
        return len(list((self.folder / result).glob("part-*")))

    def wait_for(self, process, result, parts):
        while self.parts(result) < parts:
            assert process.poll() is None or self.parts(result) >= parts, "the job ended early"
            time.sleep(0.002)

    def differing_files(self, result):
        """How many files of the result are missing, surplus or not those of the unbroken run."""
        one, other = self.folder / result, self.folder / "unbroken"
        names = {path.relative_to(top) for top in (one, other) for path in top.rglob("part-*")}
        same, _, _ = filecmp.cmpfiles(one, other, names, shallow=False)
        assert len(gpushap.load(one, features=[0])) == self.rows
        shutil.rmtree(one)
        return len(names) - len(same)


@pytest.fixture(scope="module")
def job(tmp_path_factory, smoke):
    folder = tmp_path_factory.mktemp("streaming")
    yield Job(folder, 20_000, 200) if smoke else Job(folder, 10_000_000, None)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def unbroken(job):
    """The seconds that the whole command takes."""
    started = time.perf_counter()
    subprocess.run(job.command("unbroken"), check=True)
    seconds = time.perf_counter() - started
    rows = pd.read_parquet(job.folder / "unbroken", columns=["row", "prediction"])
    expected = workloads.xgboost_model("flights", 6).predict(workloads.flights()[0])
    np.testing.assert_array_equal(rows.row, np.arange(job.rows))
    np.testing.assert_allclose(rows.prediction, np.resize(expected, job.rows), atol=2e-3)
    return seconds


def test_rate(job, unbroken, timed, record):
    model, X, runs = workloads.xgboost_model("flights", 6), job.table(job.rows), itertools.count()
    options = {"device": "cpu", "progress": False}
    in_memory = median_seconds(lambda: gpushap.explain(model, X, **options))
    _, streamed = timed(
        lambda: gpushap.explain_file(model, job.data(job.rows), job.folder / f"timed{next(runs)}", **options)
    )
    record.figure("Streaming, Parquet to Parquet", job.rows / streamed, "rows/s")
    record.figure("Streaming against the in-memory rate", 100 * in_memory / streamed, "%", at_least=70)
    record.figure("Streaming, the whole command with its start-up", unbroken, "s")


def test_cost_of_checking_real_rows(job, monkeypatch, record):
    model, spent, check = workloads.xgboost_model("flights", 6), [], Witness.check
    monkeypatch.setattr(
        Witness, "check", lambda *arguments: spent.append(timeit.timeit(lambda: check(*arguments), number=1))
    )
    options, runs, X = {"device": "cpu", "progress": False}, itertools.count(), workloads.flights()[0]
    for name, work in {
        "flights in memory": lambda: gpushap.explain(model, X, **options),
        "a file job": lambda: gpushap.explain_file(
            model, job.data(job.rows), job.folder / f"checked{next(runs)}", **options
        ),
    }.items():
        work()
        spent.clear()
        seconds = timeit.timeit(work, number=1)
        assert spent
        record.figure(f"Checks of real rows, {name}", 100 * sum(spent) / seconds, "% of the time", at_most=2)


def test_csv_rate(tmp_path, smoke, record):
    model, X = (
        workloads.xgboost_model("flights", 6),
        workloads.repeated("flights", 2000 if smoke else 3_000_000),
    )
    pyarrow.csv.write_csv(pa.Table.from_pandas(X), data := tmp_path / "flights.csv")
    options, runs = {"device": "cpu", "progress": False}, itertools.count()
    works = (
        lambda: pyarrow.csv.read_csv(data),
        lambda: gpushap.explain(model, X, **options),
        lambda: gpushap.explain_file(model, data, tmp_path / str(next(runs)), **options),
    )
    turns = [[timeit.timeit(work, number=1) for work in works] for _ in range(2 if smoke else 4)]
    parsing, in_memory, streamed = np.median(turns[1:], axis=0)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "0").prediction, model.predict(X), atol=2e-3)
    record.figure("pyarrow.csv alone", len(X) / parsing, "rows/s")
    record.figure("Streaming, CSV to Parquet", len(X) / streamed, "rows/s")
    share = 100 * max(parsing, in_memory) / streamed
    record.figure("Streaming CSV against the slower of pyarrow.csv and the engine", share, "%", at_least=50)


@pytest.mark.parametrize(
    "where", [*PROCESSORS, pytest.param("GPU", marks=[pytest.mark.gpu, pytest.mark.gpu_only])]
)
def test_the_command_on_the_flights_file(where, tmp_path, pytestconfig, record):
    if pytestconfig.getoption("--host-build"):
        pytest.skip("another process cannot use the host build")
    model, X = workloads.xgboost_model("flights", 6), workloads.flights()[0]
    model.save_model(tmp_path / "model.json")
    X.to_parquet(tmp_path / "flights.parquet")
    command = [
        sys.executable,
        "-m",
        "gpushap",
        "explain",
        "model.json",
        "flights.parquet",
        "-q",
        "--device",
        "cuda" if where == "GPU" else "cpu",
    ]
    runs, environment = itertools.count(), os.environ | PROCESSORS.get(where, {})
    seconds = median_seconds(
        lambda: subprocess.run([*command, "-o", str(next(runs))], cwd=tmp_path, env=environment, check=True)
    )
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "0").prediction, model.predict(X), atol=2e-3)
    record.figure(f"`gpushap explain` on the flights file, {where}", seconds, "s")


@pytest.mark.skipif(os.name != "posix", reason="peak memory comes from getrusage")
def test_peak_memory(job, record):
    def peak(rows):
        command = [sys.executable, "-c", PEAK, *job.command("measured", rows=rows)]
        megabytes = int(subprocess.run(command, check=True, capture_output=True).stdout) / 1e6
        shutil.rmtree(job.folder / "measured")
        return megabytes

    peak(job.rows // 10)  # fills the disk cache of compiled code
    small, large = peak(job.rows // 10), peak(job.rows)
    record.figure(f"Streaming: peak memory for {job.rows // 10:,} rows", small, "MB")
    record.figure(f"Streaming: peak memory for {job.rows:,} rows", large, "MB", at_most=1500)
    record.figure("Streaming: growth of the peak", 100 * (large / small - 1), "%", at_most=20)


def test_kills(job, unbroken, smoke, record):
    """One kill in four falls in the start-up. The others fall within two parts' time of a new part."""
    rng, kills = random.Random(0), 2 if smoke else 20
    for kill in range(kills):
        with subprocess.Popen(job.command("killed")) as process:
            if kill % 4:
                job.wait_for(process, "killed", job.parts("killed") + 1)
            time.sleep(rng.uniform(0, 2 * unbroken / job.parts("unbroken") * (not smoke) if kill % 4 else 2))
            process.kill()
        assert smoke or process.returncode != 0, "the job ended before it was killed"
    subprocess.run(job.command("killed"), check=True)
    record.figure(f"Files that differ after {kills} kills", job.differing_files("killed"), at_most=0)


def test_a_killed_worker(job, unbroken, record):
    with subprocess.Popen(job.command("cluster", "--workers", "2")) as process:
        job.wait_for(process, "cluster", job.parts("unbroken") // 4)
        workers = [
            child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())
        ]
        assert len(workers) == 2
        workers[0].kill()
    assert process.returncode == 0
    record.figure(
        "Files that differ after a Dask worker is killed", job.differing_files("cluster"), at_most=0
    )
