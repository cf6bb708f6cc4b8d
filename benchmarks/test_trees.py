"""Tree values beside each installed peer, with building the explainer counted."""

import functools
import statistics
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks import workloads
from gpushap import TreeExplainer
from gpushap.comparison.contenders import Contender, Task, explain_with_gpushap, peers_for
from gpushap.comparison.results import judge
from gpushap.comparison.trial import Timing, run_trial
from gpushap.models.importing import import_forest
from gpushap_kernels.cuda import runtime

FASTEST = "the fastest peer"


class Workload(NamedTuple):
    model: Callable
    targets: dict  # on the CPU: the least ratio of each peer's time to gpushap's
    data: str = "flights"
    rows: int = 200_000
    background: int = 0
    interactions: bool = False


def xgboost(depth, data="flights"):
    return functools.partial(workloads.xgboost_model, data, depth)


def tenth_of_depth_12():
    return workloads.xgboost_model("flights", 12).get_booster()[::10]


def tenth_of_seven_classes():
    return workloads.seven_class_model().get_booster()[:110:10]


def tenth_of_the_forest():
    forest = workloads.forest_model().set_params(n_estimators=1)
    del forest.estimators_[1:]
    return forest


DEPTH_6, AGAINST = {FASTEST: 25, "xgboost": 60, "woodelf": 15}, {FASTEST: 15, "woodelf": 10}
WORKLOADS = {
    "XGBoost, depth 6": Workload(xgboost(6), DEPTH_6),
    "XGBoost, depth 6, wide": Workload(xgboost(6, "wide"), DEPTH_6, "wide"),
    "XGBoost, depth 8": Workload(xgboost(8), {FASTEST: 25}),
    "XGBoost, depth 12": Workload(xgboost(12), {FASTEST: 25}),
    "XGBoost, 7 classes": Workload(workloads.seven_class_model, {FASTEST: 25}),
    "LightGBM": Workload(workloads.lightgbm_model, {FASTEST: 20, "lightgbm": 40, "woodelf": 10}),
    "CatBoost": Workload(workloads.catboost_model, {"catboost": 5}),
    "Unpruned forest": Workload(workloads.forest_model, {FASTEST: 20}),
    # woodelf outlasts a trial's limit on these three models, yet is their fastest peer.
    "Depth 12, a tenth of the trees": Workload(tenth_of_depth_12, {FASTEST: 25}),
    "Forest, a tenth of the trees": Workload(tenth_of_the_forest, {FASTEST: 20}, rows=100_000),
    "7 classes, a tenth of the trees": Workload(tenth_of_seven_classes, {FASTEST: 25}),
    "Background of 10,000": Workload(xgboost(6), AGAINST, background=10_000),
    "Background of 10,000, wide": Workload(xgboost(6, "wide"), AGAINST, "wide", background=10_000),
    "Background of 100, depth 12": Workload(xgboost(12), {"shap": 5}, rows=20_000, background=100),
    "Background of 100, forest": Workload(workloads.forest_model, {"shap": 5}, rows=20_000, background=100),
    "XGBoost, depth 6, 2 million rows": Workload(xgboost(6), {}, rows=2_000_000),
    "Interactions": Workload(xgboost(6), AGAINST | {"xgboost": 50}, rows=100_000, interactions=True),
}
ON_A_GPU = ["XGBoost, depth 6", "XGBoost, depth 6, 2 million rows", "Background of 10,000", "Interactions"]


def make_task(name, settings, smoke):
    workload = WORKLOADS[name]
    model, (X, _) = workload.model(), workloads.dataset(workload.data)
    background = X.tail(20 if smoke else workload.background) if workload.background else None
    rows, outputs = (
        workloads.repeated(workload.data, 40 if smoke else workload.rows),
        import_forest(model).n_outputs,
    )
    return Task(model, rows, outputs, settings.threads, settings.device, background, workload.interactions)


def median_seconds(function, repeat=3):
    function()
    return statistics.median(timeit.repeat(function, number=1, repeat=repeat))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.gpu] * (name in ON_A_GPU)) for name in WORKLOADS]
)
def test_beside_the_peers(name, settings, smoke, timed, record, pytestconfig):
    task, named = make_task(name, settings, smoke), pytestconfig.getoption("--peers")
    chosen = [peer for peer in peers_for(task) if named is None or peer.name in named.split(",")]
    values, seconds = timed(lambda: explain_with_gpushap(task, task.X))
    ours = Timing(seconds, len(task.X), values[:1000].copy())
    del values
    peers = [judge(peer, run_trial(peer, task), ours) for peer in chosen]
    us = judge(Contender("gpushap", "gpushap", explain_with_gpushap), ours, ours)
    record.comparisons[name] = len(task.X), [us, *peers]

    # A peer whose values differ still counts for time, so that a fault of its own never helps a ratio.
    ratios = {peer.name: peer.ratio for peer in peers if peer.ratio is not None}
    if ratios:
        ratios[FASTEST] = min(ratios.values())
        assert any(peer.fault is None for peer in peers), f"no peer agrees: {peers}"
    for peer, target in (WORKLOADS[name].targets if settings.device == "cpu" else {FASTEST: 5}).items():
        if peer in ratios:
            record.figure(f"{name}: against {peer}", ratios[peer], "times as fast", at_least=target)


@pytest.mark.parametrize("name", ["XGBoost, depth 6", "XGBoost, depth 6, wide"])
def test_against_plain_prediction(name, settings, smoke, timed, record):
    task = make_task(name, settings, smoke)
    task.model.set_params(n_jobs=task.threads)
    theirs = median_seconds(lambda: task.model.predict(task.X))
    explanation, ours = timed(lambda: TreeExplainer(task.model, device="cpu")(task.X))
    np.testing.assert_allclose(
        explanation.values.sum(1) + explanation.base_values, task.model.predict(task.X), atol=2e-3
    )
    record.figure(f"{name}: against XGBoost's predict", ours / theirs, "of its time", at_most=1.5)


@pytest.mark.parametrize("name", list(WORKLOADS)[:7])
def test_one_row(name, settings, smoke, record):
    task = make_task(name, settings, smoke)
    explainer, library, row = TreeExplainer(task.model, device="cpu"), peers_for(task)[0], task.X.head(1)
    # The libraries are slow to read a data frame, so a NumPy row is the harder test.
    row = row.to_numpy()
    if library.name == "xgboost":
        from xgboost import DMatrix

        booster = task.model.get_booster()
        theirs = median_seconds(
            lambda: booster.predict(DMatrix(row), pred_contribs=True, validate_features=False), repeat=101
        )
    else:
        theirs = median_seconds(lambda: library.explain(task, row), repeat=101)
    ours = median_seconds(lambda: explainer.shap_values(row), repeat=101)
    record.figure(f"{name}: one row", ours * 1e3, "ms")
    record.figure(f"{name}: one row, against {library.name}", ours / theirs, "of its time", at_most=1)


def test_a_large_background(settings, smoke, record):
    task, X = make_task("XGBoost, depth 6", settings, smoke), workloads.flights()[0]
    small, large = (
        median_seconds(lambda size=size: TreeExplainer(task.model, X.tail(size), device="cpu")(task.X))
        for size in (100, 100_000)
    )
    record.figure("A background of 100,000 against one of 100", large / small, "times the time", at_most=2)


@pytest.mark.gpu
@pytest.mark.gpu_only
@pytest.mark.parametrize(("side", "target"), [("device", 40_000_000), ("host", 15_000_000)])
def test_rate_on_a_gpu(side, target, settings, smoke, timed, record):
    model, X = (
        workloads.xgboost_model("flights", 6),
        workloads.repeated("flights", 40 if smoke else 10_000_000),
    )
    rows = runtime.to_device(X.to_numpy()) if side == "device" else X
    explanation, seconds = timed(lambda: TreeExplainer(model, device="cuda", progress=False)(rows))
    total = runtime.to_host(explanation.values[-1000:].sum(1) + explanation.base_values[-1000:])
    np.testing.assert_allclose(total, model.predict(X[-1000:]), atol=2e-3)
    record.figure(f"XGBoost, depth 6, data on the {side}", len(X) / seconds, "rows a second", at_least=target)
