"""How near the table kernel comes to the rate at which one core can add float32 numbers."""

import timeit

import numba
import numpy as np

from benchmarks import workloads
from gpushap.models.importing import import_forest
from gpushap_kernels.cpu import patterns, tables
from gpushap_kernels.cpu.lanes import HAS_AVX512, load, store
from gpushap_kernels.cpu.routing import encode_blocks
from gpushap_kernels.plans.game import make_game, make_sums
from gpushap_kernels.plans.table_values import plan_tables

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


def test_share_of_the_peak(record):
    forest, X = import_forest(workloads.xgboost_model("flights", 6)), workloads.flights()[0][:ROWS].to_numpy()
    game, columns = make_game(forest.trees, forest.routing, np.arange(X.shape[1])), forest.routing.columns
    sums = make_sums(len(game.players), 1, np.empty((0, 2), int))
    plan = plan_tables(game, sums, np.arange(len(game.parts)), np.dtype(np.float32), None, 1)
    lookups, codes = tables.arrange(plan, columns, sums.size), encode_blocks(columns, X, patterns.LANES)
    out, numbers = np.zeros((len(codes), sums.size, patterns.LANES)), np.zeros(WIDTH, np.float32)

    def seconds(lookups):
        return least_seconds(lambda: tables.run_tables(lookups, forest.routing.sets, codes, ROWS, out))

    peak = WIDTH * ROUNDS / least_seconds(lambda: keep_adding(numbers, np.float32(1)))
    whole, tracing = seconds(lookups), seconds(lookups._replace(runs=lookups.runs[:0]))
    record.figure("One core's peak", peak / 1e9, "billion additions a second")
    record.figure("The table kernel", 100 * len(plan.target) * ROWS / whole / peak, "% of that peak")
    record.figure("Tracing patterns", 100 * tracing / whole, "% of the kernel's time")
