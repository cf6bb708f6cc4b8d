"""Start-up time, peak memory, and how both time and memory grow. Each figure comes from a new process."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.test_trees import make_task, median_seconds
from gpushap.comparison.contenders import explain_with_gpushap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(task, rows, with_time):
    X = np.resize(task.X.to_numpy(), (rows, task.X.shape[1]))
    before = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    output = explain_with_gpushap(task, X).nbytes + 16 * rows  # with the base values and the row numbers
    megabytes = (resident_bytes("VmHWM") - before - output) / 1e6
    return megabytes, median_seconds(lambda: explain_with_gpushap(task, X)) if with_time else None


def in_new_process(task, rows, with_time=False):
    explain_with_gpushap(task, task.X.head(100))  # fills the disk cache of compiled code
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, task, rows, with_time).result()


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("XGBoost, depth 6", 500),
        ("XGBoost, depth 6, wide", 500),
        ("LightGBM", 500),
        ("Background of 100, depth 12", 2000),
        ("Background of 100, forest", 2000),
    ],
)
def test_memory(name, limit, settings, smoke, record):
    task = make_task(name, settings, smoke)
    megabytes, _ = in_new_process(task, len(task.X))
    record.figure(f"{name}: memory beyond input and output", megabytes, "MB", at_most=limit)


def test_scaling(settings, smoke, record):
    task = make_task("XGBoost, depth 6", settings, smoke)
    counts = sorted({settings.threads, *(2**i for i in range(settings.threads.bit_length()))})
    for threads in counts:
        for rows in [1, 100] if smoke else [1, 100, 10_000, 100_000, 1_000_000, 10_000_000]:
            megabytes, seconds = in_new_process(replace(task, threads=threads), rows, with_time=True)
            record.scaling.append(
                {"rows": rows, "threads": threads, "seconds": seconds, "megabytes": megabytes}
            )
    longest = {point["threads"]: point["seconds"] for point in record.scaling}
    if 2 in longest:
        record.figure("Two threads against one", longest[1] / longest[2], "times as fast", at_least=1.7)


FIRST_CALL = """
import sys, time, numpy, {library}, gpushap
gpushap.explain({library}.Booster(model_file=sys.argv[1]), numpy.load(sys.argv[2]), device="cpu")
print(time.time())
"""


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_start_up(library, tmp_path, record):
    """From a process's launch to its first result, with Python's start and all imports."""
    model = tmp_path / "model.json"
    if library == "xgboost":
        workloads.xgboost_model("flights", 6).save_model(model)
    else:
        workloads.lightgbm_model().booster_.save_model(model)
    np.save(tmp_path / "rows.npy", workloads.flights()[0].head(1000))
    command = [sys.executable, "-c", FIRST_CALL.format(library=library), model, tmp_path / "rows.npy"]

    def seconds():
        start = time.time()
        return (
            float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}))
            - start
        )

    record.figure(f"{library}: the first process after installing", seconds(), "s", at_most=15)
    record.figure(f"{library}: a later process", np.median([seconds() for _ in range(3)]), "s", at_most=3)
