"""How near the table kernel comes to the rate at which one core can add float32 numbers."""

import timeit

import numba
import numpy as np

from benchmarks import workloads
from gpushap import TreeExplainer
from gpushap_kernels.cpu.lanes import HAS_AVX512, load, store
from gpushap_kernels.cpu.patterns import run_patterns
from gpushap_kernels.cpu.routing import encode_blocks
from gpushap_kernels.cpu.tables import run_tables
from gpushap_kernels.cpu.tracing import LANES
from gpushap_kernels.plans.runs import Runs

WIDTH = 128 if HAS_AVX512 else 64  # eight registers, which hide an addition's latency
ROWS, ROUNDS = 2048, 1_000_000


@numba.njit
def keep_adding(numbers, step):
    total = load(numbers, 0, WIDTH)
    for _ in range(ROUNDS):
        total = total + step
    store(numbers, 0, total)


def least_seconds(function):
    return min(timeit.repeat(function, number=1, repeat=50))


def share_of_the_peak():
    """The peak, the kernel's additions as a share of it, and the share of its time that goes to tracing."""
    model, X = workloads.xgboost_model("flights", 6), workloads.flights()[0][:ROWS]
    explainer = TreeExplainer(model, device="cpu")
    explainer(X)
    schedule = explainer._route._latest[1]._plain[0]
    plan, routing = schedule.sections[0].plan(), schedule.game.routing
    codes = encode_blocks(routing.columns, X.to_numpy(), LANES)
    out, numbers = np.zeros((len(codes), schedule.sums.size + 1, LANES)), np.zeros(WIDTH, np.float32)
    if isinstance(plan.order, Runs):
        run, idle = run_tables, plan.order._replace(window_start=0 * plan.order.window_start)
    else:
        run, idle = run_patterns, plan.order._replace(stretches=plan.order.stretches * [1, 0])

    def seconds(order):
        return least_seconds(lambda: run(plan, order, routing.sets, codes, ROWS, out))

    peak = WIDTH * ROUNDS / least_seconds(lambda: keep_adding(numbers, np.float32(1)))
    whole, additions = seconds(plan.order), (plan.targets < schedule.sums.size).sum()
    return peak, additions, additions * ROWS / whole / peak, seconds(idle) / whole


def test_share_of_the_peak(workers, record):
    for processor, worker in workers.items():
        peak, additions, share, tracing = worker(share_of_the_peak)
        record.figure(f"One core's peak, {processor}", peak / 1e9, "billion additions a second")
        record.figure(f"The table kernel, {processor}", additions, "additions a row")
        record.figure(f"The table kernel, {processor}", 100 * share, "% of that peak")
        record.figure(f"Tracing, {processor}", 100 * tracing, "% of the kernel's time")
