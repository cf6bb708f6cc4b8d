"""Times one contender in a process of its own, so that a crash or a runaway costs only its own line."""

import contextlib
import ctypes
import io
import multiprocessing
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from gpushap.comparison.contenders import Contender, Task
from gpushap.runtime.memory import free_memory
from gpushap_kernels.arrays import Array

RUN_SECONDS = 90.0  # the longest that one call may take
_WHOLE_SECONDS = 15.0  # a contender that is quicker than this takes all the rows
_SAMPLE_SECONDS = 1.5  # a slower one takes enough rows to last this long beyond its fixed cost
_FIRST_ROWS, _COMPARED_ROWS = 4, 1000


@dataclass(frozen=True)
class Timing:
    seconds: float  # for all the task's rows, building the explainer included: the median of three
    rows: int  # that were run. If these are fewer than the task's, the cost of a row was scaled up.
    values: Array  # of the first rows


def run_trial(contender: Contender, task: Task, run_seconds: float = RUN_SECONDS) -> Timing | str:
    """The timing, or why there is none."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(contender, task, sender))
    memory_limit = free_memory() / 2
    child.start()
    sender.close()
    process = psutil.Process(child.pid)
    try:
        deadline = time.monotonic() + run_seconds
        while True:
            if receiver.poll(0.25):
                if (outcome := receiver.recv()) is not None:
                    return outcome
                deadline = time.monotonic() + run_seconds
            elif time.monotonic() > deadline:
                return f"one call took more than {run_seconds:.0f} s"
            elif process.memory_info().rss > memory_limit:
                return f"took more than {memory_limit / 1e9:.0f} GB of memory"
    except (EOFError, psutil.NoSuchProcess):
        child.join()
        return f"crashed, with the exit status {child.exitcode}"
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        child.join()


def _serve(contender: Contender, task: Task, sender: Connection) -> None:
    """Sends None after each call, to show that it is alive, and then the outcome."""

    def call(rows: int) -> Timing:
        X, start = task.X[:rows], time.perf_counter()
        values = contender.explain(task, X)
        seconds = time.perf_counter() - start
        sender.send(None)
        return Timing(seconds, len(X), np.array(values[:_COMPARED_ROWS]))

    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            call(_FIRST_ROWS)  # imports and compiles
            if contender.device == "cuda" and not _has_used_a_gpu():
                sender.send("fell back to the CPU")
                return
            with threadpool_limits(task.threads):
                n_rows = len(task.X)
                sender.send(_measure(call, n_rows, _FIRST_ROWS if contender.is_linear else n_rows))
    except Exception as error:
        sender.send(f"raised {type(error).__name__}: {' '.join(str(error).split())[:120]}")


def _measure(call: Callable[[int], Timing], n_rows: int, first_rows: int = _FIRST_ROWS) -> Timing:
    first = last = call(first_rows)
    enough = max(_SAMPLE_SECONDS, first.seconds / 2)
    while last.rows < n_rows and (spent := last.seconds - first.seconds) < enough:
        last = call(int(last.rows * np.clip(1.5 * enough / max(spent, 1e-9), 2, 30)))

    def for_all(seconds: float, rows: int) -> float:
        if rows == n_rows:
            return seconds
        return first.seconds + (seconds - first.seconds) * (n_rows - first.rows) / (rows - first.rows)

    if last.rows < n_rows and for_all(last.seconds, last.rows) < _WHOLE_SECONDS:
        last = call(n_rows)
    median = statistics.median([last.seconds, call(last.rows).seconds, call(last.rows).seconds])
    return Timing(for_all(median, last.rows), last.rows, last.values)


def _has_used_a_gpu() -> bool:
    """Asks the driver whether this process has a context on any GPU, as all that use CUDA's runtime do."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if psutil.WINDOWS else "libcuda.so.1")
    except OSError:
        return False
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    return any(
        driver.cuDevicePrimaryCtxGetState(gpu, ctypes.byref(flags), ctypes.byref(active)) == 0
        and active.value
        for gpu in range(count.value)
    )
