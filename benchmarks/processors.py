"""Runs gpushap in other processes: as on a processor without AVX-512, or as it was at another commit."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from gpushap.comparison.contenders import explain_with_gpushap
from gpushap_kernels.cpu.lanes import HAS_AVX512

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+lzcnt,+sse4.2",
}
# Each processor that this machine can stand for, with the environment that makes it so. Its own comes first.
PROCESSORS = {"AVX-512": {}, "AVX2": AVX2} if HAS_AVX512 else {"no AVX-512": {}}
_held = {}


class Worker:
    """A process of its own. `paths` come first in its search for modules."""

    def __init__(self, environment, paths=()):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, environment), mock.patch.object(sys, "path", [*paths, *sys.path]):
            self(os.getpid)

    def __call__(self, function, *arguments):
        return self._pool.submit(function, *arguments).result()

    def close(self):
        self._pool.shutdown()


def worker_at(commit, folder):
    archive = subprocess.check_output(
        ["git", "archive", commit, "gpushap", "kernels"], cwd=Path(__file__).parents[1]
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Worker({}, [str(folder), str(folder / "kernels")])


def hold(task):
    """Keeps a task in this process, and compiles what it needs."""
    _held["task"] = task
    explain_with_gpushap(task, task.X[:2000])


def time_held():
    """The seconds for the task, and its first values."""
    task, start = _held["task"], time.perf_counter()
    values = explain_with_gpushap(task, task.X)
    return time.perf_counter() - start, values[:1000].copy()
