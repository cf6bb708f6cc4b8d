"""Tree values beside each installed peer, with building the explainer counted."""

import functools
import statistics
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.processors import PROCESSORS, hold, time_held
from gpushap import TreeExplainer
from gpushap.comparison.contenders import Contender, Task, explain_with_gpushap, peers_for
from gpushap.comparison.results import judge
from gpushap.comparison.trial import Timing, run_trial
from gpushap.models.importing import import_forest
from gpushap_kernels.cuda import runtime

FASTEST = "the fastest peer"


class Workload(NamedTuple):
    model: Callable
    targets: dict  # with AVX-512: the least ratio of each peer's time to gpushap's
    data: str = "flights"
    rows: int = 200_000
    background: int = 0
    interactions: bool = False
    without: tuple = ()  # peers that another workload times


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
# On the largest models woodelf, the fastest peer, outlasts a trial's limit. So it takes a tenth of the trees.
WHOLE, TENTH = {"without": ("woodelf", "shapiq")}, {"without": ("xgboost", "shap")}
WORKLOADS = {
    "XGBoost, depth 6": Workload(xgboost(6), DEPTH_6),
    "XGBoost, depth 6, wide": Workload(xgboost(6, "wide"), DEPTH_6, "wide"),
    "XGBoost, depth 8": Workload(xgboost(8), {FASTEST: 25}),
    "XGBoost, depth 12": Workload(xgboost(12), {FASTEST: 25}, **WHOLE),
    "XGBoost, 7 classes": Workload(workloads.seven_class_model, {FASTEST: 25}, **WHOLE),
    "LightGBM": Workload(workloads.lightgbm_model, {FASTEST: 20, "lightgbm": 40, "woodelf": 10}),
    "CatBoost": Workload(workloads.catboost_model, {"catboost": 5}),
    "XGBoost, depth 6, movies": Workload(xgboost(6, "movies"), {FASTEST: 25}, "movies"),
    "Unpruned forest": Workload(workloads.forest_model, {FASTEST: 20}, **WHOLE),
    "Depth 12, a tenth of the trees": Workload(tenth_of_depth_12, {FASTEST: 25}, **TENTH),
    "Forest, a tenth of the trees": Workload(tenth_of_the_forest, {FASTEST: 20}, rows=100_000, **TENTH),
    "7 classes, a tenth of the trees": Workload(tenth_of_seven_classes, {FASTEST: 25}, **TENTH),
    "Background of 10,000": Workload(xgboost(6), AGAINST, background=10_000),
    "Background of 10,000, wide": Workload(xgboost(6, "wide"), AGAINST, "wide", background=10_000),
    "Background of 100, depth 12": Workload(xgboost(12), {"shap": 5}, rows=20_000, background=100),
    "Background of 100, forest": Workload(workloads.forest_model, {"shap": 5}, rows=20_000, background=100),
    "Interactions": Workload(xgboost(6), AGAINST | {"xgboost": 50}, rows=100_000, interactions=True),
    "XGBoost, depth 6, 2 million rows": Workload(xgboost(6), {}, rows=2_000_000),
}
WITHOUT_AVX512 = {  # the least ratio to the fastest peer
    **dict.fromkeys(
        ["XGBoost, depth 6", "XGBoost, depth 6, movies", "LightGBM", "Background of 10,000", "Interactions"],
        25,
    ),
    **dict.fromkeys(["XGBoost, depth 6, wide", "XGBoost, depth 8"], 15),
}
MARKS = {
    **{name: [pytest.mark.gpu] for name in ("XGBoost, depth 6", "Background of 10,000", "Interactions")},
    "XGBoost, depth 6, 2 million rows": [pytest.mark.gpu, pytest.mark.gpu_only],
}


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


def time_in_turns(task, workers, rounds):
    """Each worker's `Timing`. They take turns, so that a busy spell of the machine slows them alike."""
    for worker in workers.values():
        worker(hold, task)
    runs = [{name: worker(time_held) for name, worker in workers.items()} for _ in range(rounds)]
    while rounds > 1 and len(runs) < 11 and sum(seconds for run in runs for seconds, _ in run.values()) < 8:
        runs.append({name: worker(time_held) for name, worker in workers.items()})
    return {
        name: Timing(statistics.median(run[name][0] for run in runs), len(task.X), runs[0][name][1])
        for name in workers
    }


def targets_of(name, processor):
    if processor == "AVX-512":
        return WORKLOADS[name].targets
    return {FASTEST: 5 if processor == "GPU" else WITHOUT_AVX512.get(name)}


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in WORKLOADS])
def test_beside_the_peers(name, settings, smoke, request, earlier, record):
    task, named = make_task(name, settings, smoke), request.config.getoption("--peers")
    chosen = [peer for peer in peers_for(task) if named is None or peer.name in named.split(",")]
    here = {"GPU": lambda function, *arguments: function(*arguments)}
    workers = here if settings.device == "cuda" else request.getfixturevalue("workers")
    timings = time_in_turns(task, workers | ({"earlier": earlier} if earlier else {}), 1 if smoke else 3)
    ours, gpushap = timings[next(iter(workers))], Contender("gpushap", "gpushap", explain_with_gpushap)
    peers = [
        judge(peer, run_trial(peer, task), ours)
        for peer in chosen
        if peer.name not in WORKLOADS[name].without
    ]
    record.comparisons[name] = len(task.X), [judge(gpushap, ours, ours), *peers]
    assert all(judge(gpushap, timing, ours).fault is None for timing in timings.values())
    if earlier:
        record.figure(
            f"{name}: against the earlier commit",
            ours.seconds / timings["earlier"].seconds,
            "of its time",
            at_most=1,
        )

    # A peer whose values differ still counts for time, so that a fault of its own never helps a ratio.
    seconds = {peer.name: peer.seconds for peer in peers if peer.seconds is not None}
    if seconds:
        seconds[FASTEST] = min(seconds.values())
        assert any(peer.fault is None for peer in peers), f"no peer agrees: {peers}"
    for processor in workers:
        own = timings[processor].seconds
        record.figure(f"{name}, {processor}", len(task.X) / own, "rows a second")
        for peer, target in targets_of(name, processor).items():
            if peer in seconds:
                record.figure(
                    f"{name}, {processor}: against {peer}",
                    seconds[peer] / own,
                    "times as fast",
                    at_least=target,
                )


def ratio_in_turns(ours, theirs, repeat):
    """The median of our seconds, and that over the median of theirs."""
    times = [[timeit.timeit(each, number=1) for each in (ours, theirs)] for _ in range(repeat + 1)]
    own, other = np.median(times[1:], axis=0)
    return own, own / other


def beside_predict(task):
    task.model.set_params(n_jobs=task.threads)
    explanation = TreeExplainer(task.model, device="cpu")(task.X)
    np.testing.assert_allclose(
        explanation.values.sum(1) + explanation.base_values, task.model.predict(task.X), atol=2e-3
    )
    return ratio_in_turns(
        lambda: TreeExplainer(task.model, device="cpu")(task.X), lambda: task.model.predict(task.X), 7
    )[1]


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", ["XGBoost, depth 6", "XGBoost, depth 6, wide"])
def test_against_plain_prediction(name, processor, settings, smoke, workers, record):
    ratio = workers[processor](beside_predict, make_task(name, settings, smoke))
    target = 1.5 if processor == "AVX-512" or "wide" not in name else None
    record.figure(f"{name}, {processor}: against XGBoost's predict", ratio, "of its time", at_most=target)


def beside_the_library(task):
    explainer, library = TreeExplainer(task.model, device="cpu"), peers_for(task)[0]
    row = task.X.head(1).to_numpy()  # the libraries are slow to read a data frame, so this is the harder test
    theirs = functools.partial(library.explain, task, row)
    if library.name == "xgboost":
        from xgboost import DMatrix

        def theirs():
            return task.model.get_booster().predict(DMatrix(row), pred_contribs=True, validate_features=False)

    ours = median_seconds(lambda: explainer.shap_values(row), repeat=101)
    return ours, ours / median_seconds(theirs, repeat=101)


@pytest.mark.parametrize("name", list(WORKLOADS)[:7])
def test_one_row(name, settings, workers, record):
    for processor, worker in workers.items():
        seconds, ratio = worker(beside_the_library, make_task(name, settings, smoke=True))
        record.figure(f"{name}, {processor}: one row", seconds * 1e3, "ms")
        record.figure(f"{name}, {processor}: one row, against the library", ratio, "of its time", at_most=1)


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
