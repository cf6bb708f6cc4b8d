"""One row of a large model, beside shap. The kernels are already compiled."""

import importlib
import statistics
import sys
import time

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.processors import PROCESSORS, Worker
from benchmarks.test_resources import peak_megabytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
MODELS = {
    "LightGBM, 1,023 leaves": lambda: (
        workloads.large_lightgbm_model(),
        workloads.flights()[0].tail(200).to_numpy(),
    ),
    "Forest of 40 classes": lambda: (
        workloads.forty_class_forest(),
        workloads.flights()[0].tail(200).to_numpy(),
    ),
    "8,609 categories": workloads.many_categories_model,
}


def calls(library, name, has_background, repeat):
    """The median seconds to build, to answer a first row and to answer a later one; and some values."""
    model, X = MODELS[name]()
    make, rounds = importlib.import_module(library).TreeExplainer, []
    options = {"device": "cpu"} if library == "gpushap" else {}
    for _ in range(repeat):
        times = [time.perf_counter()]
        explainer = make(model, X[100:] if has_background else None, **options)
        times.append(time.perf_counter())
        for row in range(10):
            values = explainer.shap_values(X[row : row + 1])
            times.append(time.perf_counter())
        build, first, *later = np.diff(times)
        rounds.append((build, first, statistics.median(later)))
        del explainer
    return *np.median(rounds, axis=0), values


def memory(name, has_background):
    from gpushap import TreeExplainer

    model, X = MODELS[name]()

    def job():
        explainer = TreeExplainer(model, X[100:] if has_background else None, device="cpu")
        for row in range(100):
            explainer.shap_values(X[row : row + 1])

    return peak_megabytes(job)


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_one_row_beside_shap(name, has_background, workers, smoke, record):
    label, repeat, native = (
        f"{name}{', background of 100' * has_background}",
        1 if smoke else 3,
        next(iter(workers.values())),
    )
    try:
        *theirs, expected = native(calls, "shap", name, has_background, repeat)
    except NotImplementedError:  # shap takes no background with categorical splits
        theirs = None
    for processor, environment in PROCESSORS.items():
        workers[processor](calls, "gpushap", name, has_background, 1)
        build, first, later, values = workers[processor](calls, "gpushap", name, has_background, repeat)
        own = f"{label}, {processor}"
        for part, seconds in {"building": build, "the first call": first, "a later call": later}.items():
            record.figure(f"{own}: {part}", 1000 * seconds, "ms")
        if theirs:
            np.testing.assert_allclose(values, expected, atol=1e-4 * abs(expected).max())
            record.figure(
                f"{own}: building and the first call",
                (build + first) / sum(theirs[:2]),
                "of shap's time",
                at_most=5,
            )
            record.figure(f"{own}: the first call alone", first / theirs[1], "of shap's time", at_most=5)
            record.figure(f"{own}: later calls", later / theirs[2], "of shap's time", at_most=1)
        fresh = Worker(environment)
        record.figure(f"{own}: memory", fresh(memory, name, has_background), "MB", at_most=300)
        fresh.close()
