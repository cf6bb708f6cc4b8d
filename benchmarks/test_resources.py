"""Start-up time, peak memory, and how both time and memory grow. Each figure comes from a new process."""

import multiprocessing
import os
import re
import subprocess
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.processors import PROCESSORS
from benchmarks.test_trees import make_task, median_seconds
from gpushap.comparison.contenders import explain_with_gpushap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_megabytes(function):
    """How far a call raises this process's memory."""
    before = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    function()
    return (resident_bytes("VmHWM") - before) / 1e6


def measure(task, rows, with_time):
    X = np.resize(task.X.to_numpy(), (rows, task.X.shape[1]))
    output = rows * (4 * X.shape[1] * task.n_outputs + 16)  # with the base values and the row numbers
    megabytes = peak_megabytes(lambda: explain_with_gpushap(task, X)) - output / 1e6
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


SCRIPT = """
import sys, numpy, {library}, {explainer}
{explainer}.TreeExplainer({library}.Booster(model_file=sys.argv[1]))(numpy.load(sys.argv[2]))
"""


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_start_up(library, processor, tmp_path, smoke, record):
    """From a process's launch to its exit, for 100 rows. A first run finds no compiled kernel."""
    model = tmp_path / "model.json"
    if library == "xgboost":
        workloads.xgboost_model("flights", 6).save_model(model)
    else:
        workloads.lightgbm_model().booster_.save_model(model)
    np.save(tmp_path / "rows.npy", workloads.flights()[0].head(100))

    def seconds(explainer, cache):
        command = [
            sys.executable,
            "-c",
            SCRIPT.format(library=library, explainer=explainer),
            model,
            tmp_path / "rows.npy",
        ]
        own = PROCESSORS[processor] | {
            "NUMBA_CACHE_DIR": str(tmp_path / str(cache)),
            "CUDA_VISIBLE_DEVICES": "",
        }
        return timeit.timeit(lambda: subprocess.run(command, env=os.environ | own, check=True), number=1)

    rounds = [
        [seconds(each, cache) for each in ("gpushap", "gpushap", "shap")]
        for cache in range(1 if smoke else 3)
    ]
    (first, later, theirs), name = np.median(rounds, axis=0), f"{library}, {processor}"
    record.figure(f"{name}: the first process after installing", first, "s", at_most=15)
    record.figure(f"{name}: a later process", later, "s", at_most=3)
    record.figure(f"{name}: the first process, against shap", first / theirs, "of its time", at_most=2.5)
    record.figure(f"{name}: a later process, against shap", later / theirs, "of its time", at_most=1)
