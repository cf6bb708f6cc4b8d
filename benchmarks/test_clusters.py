"""Past one process: Spark beside a UDF around shap, and what a Dask job leaves to its client."""

import json
import shutil
import statistics
import subprocess
import sys
import timeit

import distributed
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

import gpushap
from benchmarks import workloads
from benchmarks.test_streaming import PEAK
from benchmarks.test_trees import median_seconds

CLIENT = """
import sys, time, gpushap
gpushap.explain_file(*sys.argv[1:4], scheduler=sys.argv[4], device="cpu", progress=False)
print(time.process_time())
"""


def lake(folder, rows, file_rows):
    folder.mkdir()
    table = workloads.repeated("flights", file_rows)
    for number in range(rows // file_rows):
        table.to_parquet(folder / f"{number:04d}.parquet", index=False)
    return str(folder)


def test_spark(tmp_path, smoke, record):
    """shap takes a twentieth of the rows. Its time for a few is taken off before the rest is scaled up."""
    pytest.importorskip("pyspark")
    import shap
    from pyspark.sql.functions import pandas_udf, struct

    from tests.spark.cluster import two_executors

    model, rows = workloads.xgboost_model("flights", 6).set_params(n_jobs=1), 6000 if smoke else 3_000_000
    X, out = workloads.repeated("flights", rows), str(tmp_path / "out")
    engine = median_seconds(lambda: gpushap.explain(model, X, device="cpu", n_jobs=2))

    def write(frame):
        frame.write.parquet(out, mode="overwrite")

    with two_executors() as spark:
        frame, some, few = (
            spark.read.parquet(lake(tmp_path / str(count), count, count // 6))
            for count in (rows, rows // 20, 6)
        )
        write(result := gpushap.explain(model, frame, device="cpu"))
        np.testing.assert_allclose(
            np.sort(pd.read_parquet(out).prediction),
            np.sort(model.predict(X[: rows // 6])).repeat(6),
            atol=2e-3,
        )
        names, noise = result.columns, np.random.default_rng(0).random(2**17, np.float32)
        types = result.limit(0).toArrow().schema.types

        def identity(batches):
            """With numbers that compress no better than attributions."""
            for number, batch in enumerate(batches):
                size = len(batch)
                columns = [
                    noise[(977 * number + 4099 * j) % 2**16 :][:size] + number for j in range(len(names))
                ]
                columns[:2] = np.arange(size) + number * size, np.zeros(size)
                yield pa.record_batch(
                    [pa.array(each).cast(t) for each, t in zip(columns, types, strict=True)], names
                )

        @pandas_udf(", ".join(f"shap_{name} float" for name in X))
        def by_shap(table: pd.DataFrame) -> pd.DataFrame:
            values = shap.TreeExplainer(model).shap_values(table, check_additivity=False)
            return pd.DataFrame(values, columns=[f"shap_{name}" for name in table])

        def theirs(part):
            return timeit.timeit(
                lambda: write(part.select(by_shap(struct("*")).alias("e")).select("e.*")), number=1
            )

        works = (
            lambda: write(gpushap.explain(model, frame, device="cpu")),
            lambda: write(frame.mapInArrow(identity, result.schema)),
        )
        ours, bare = np.median(
            [[timeit.timeit(work, number=1) for work in works] for _ in range(4)][1:], axis=0
        )
        fixed = statistics.median(theirs(few) for _ in range(3))
        udf = fixed + 20 * (theirs(some) - fixed)
    record.figure("Spark, Parquet to Parquet", rows / ours, "rows/s")
    record.figure("Spark, an identity mapInArrow", rows / bare, "rows/s")
    record.figure("Spark, the engine alone", rows / engine, "rows/s")
    record.figure("Spark against a pandas UDF around shap", udf / ours, "×", at_least=25)
    record.figure("Spark against the slower of those two", 100 * max(bare, engine) / ours, "%", at_least=50)


def test_a_dask_jobs_client(tmp_path, smoke, record):
    """The client's time is its whole process's, with its imports. The scheduler's counts for neither side."""
    workloads.xgboost_model("flights", 6).save_model(tmp_path / "model.json")
    small, local = 2000 if smoke else 3_000_000, {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]

        def spent():
            return sum(sum(worker.cpu_times()[:2]) for worker in workers)

        def run(name, rows):
            paths = tmp_path / "model.json", lake(tmp_path / name, rows, small // 2), tmp_path / f"{name}-why"
            command = [
                sys.executable,
                "-c",
                PEAK,
                sys.executable,
                "-c",
                CLIENT,
                *paths,
                cluster.scheduler_address,
            ]
            before, started = spent(), timeit.default_timer()
            own, peak = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
            seconds = timeit.default_timer() - started
            assert json.loads((paths[2] / "_manifest.json").read_text())["rows"] == rows
            size = sum(file.stat().st_size for file in paths[2].rglob("part-*"))
            shutil.rmtree(paths[2])
            return peak / 1e6, 100 * own / (own + spent() - before), rows / seconds, size / rows

        run("warm", small)
        (before, *_), (after, share, rate, size) = run("small", small), run("large", 10 * small)
    record.figure(f"Dask, two workers, {10 * small:,} rows", rate, "rows/s")
    record.figure("Dask: the result", size, "bytes a row")
    record.figure("Dask: the client's peak memory", after, "MB")
    record.figure("Dask: its growth at ten times the rows", 100 * (after / before - 1), "%", at_most=20)
    record.figure("Dask: the client's share of the CPU time", share, "%", at_most=5)
