"""KernelSHAP beside shap's, with 100 background rows and as many model evaluations."""

import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.test_trees import median_seconds
from gpushap import ExactExplainer, KernelExplainer, PermutationExplainer, SamplingExplainer, TreeExplainer

FIRST_UNSEEN = 150_000


def workload(name, n_rows, smoke):
    """A model, a background, and rows that it was not trained on, as arrays."""
    if name == "MLP":
        model, X = workloads.mlp_model()
    else:
        model, X = workloads.xgboost_model(name, 6), workloads.dataset(name)[0].to_numpy()
    return model, X[: 3 if smoke else 100], X[FIRST_UNSEEN:][: 2 if smoke else n_rows]


def exact_values(name, model, background, rows):
    kind = ExactExplainer if name == "MLP" else TreeExplainer
    return kind(model, background, device="cpu", precision="float64").shap_values(rows)


def shap_values(model, background, rows):
    import shap

    np.random.seed(0)
    explainer = shap.KernelExplainer(lambda X: model.predict(X), background)
    return explainer.shap_values(rows, l1_reg=False, silent=True)


@pytest.mark.parametrize(("name", "limit"), [("flights", 0.1), ("MLP", 0.3), ("wide", 0.85)])
def test_accuracy(name, limit, settings, smoke, record):
    model, background, rows = workload(name, 24, smoke)
    exact = exact_values(name, model, background, rows)
    # shap draws anew for each row. Rows numbered far apart do here too.
    explainer = KernelExplainer(model.predict, background, device=settings.device)
    ours = np.array([explainer(row, first_row=1000 * i).values for i, row in enumerate(rows)])
    ratio = np.linalg.norm(ours - exact) / np.linalg.norm(shap_values(model, background, rows) - exact)
    record.figure(f"KernelSHAP's RMS error over shap's, {name}", ratio, at_most=limit)


@pytest.mark.parametrize("name", ["flights", "wide"])
@pytest.mark.parametrize("kind", [KernelExplainer, PermutationExplainer, SamplingExplainer])
def test_coverage(name, kind, settings, smoke, record):
    model, background, rows = workload(name, 40 if kind is SamplingExplainer else 200, smoke)
    covered = []
    for seed, part in enumerate(np.array_split(rows, 1 if smoke else 10)):
        result = kind(model.predict, background, device=settings.device, seed=seed, precision="float64")(part)
        error = np.abs(result.values - exact_values(name, model, background, part))
        covered.append(np.mean(error <= 1.96 * result.error_std + 1e-12))
    label = f"Coverage of {kind.__name__}'s 95% intervals, {name}"
    record.figure(label, 100 * np.mean(covered), "%", at_least=90)
    record.figure(label, 100 * np.mean(covered), "%", at_most=99)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "least"), [("flights", 20), ("MLP", 4)])
def test_speed(name, least, settings, smoke, timed, record):
    on_gpu = settings.device == "cuda"
    model, background, rows = workload(name, 4096 if on_gpu else 64, smoke)
    values, seconds = timed(
        lambda: KernelExplainer(model.predict, background, device=settings.device).shap_values(rows)
    )
    few = rows[:8]
    theirs = median_seconds(lambda: shap_values(model, background, few), 1 if smoke else 3) / len(few)
    np.testing.assert_allclose(values[:8], exact_values(name, model, background, few), atol=0.1)
    least = 1000 if on_gpu else least
    record.figure(f"KernelSHAP, {name}", len(rows) / seconds, "rows/s")
    record.figure(f"KernelSHAP against shap, {name}", theirs * len(rows) / seconds, "×", at_least=least)


@pytest.mark.parametrize("name", ["flights", "MLP"])
def test_share_of_time_inside_an_opaque_model(name, settings, smoke, record):
    model, background, rows = workload(name, 32, smoke)
    inside = []

    def opaque(X):
        start = time.perf_counter()
        outputs = model.predict(X)
        inside.append(time.perf_counter() - start)
        return outputs

    KernelExplainer(opaque, background, device=settings.device)(rows[:1])
    inside.clear()
    start = time.perf_counter()
    KernelExplainer(opaque, background, device=settings.device)(rows)
    share = sum(inside) / (time.perf_counter() - start)
    record.figure(f"Time inside an opaque model, {name}", 100 * share, "%", at_least=90)


LARGE_BACKGROUND = """
import sys
import numpy as np
import gpushap

rng = np.random.default_rng(0)
background, slopes = rng.normal(size=(int(sys.argv[1]), 180)), rng.normal(size=180)
values = gpushap.KernelExplainer(lambda X: X @ slopes, background, device="cpu").shap_values(np.ones(180))
np.testing.assert_allclose(values, slopes * (1 - background.mean(axis=0)), atol=1e-5)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_with_a_large_background(smoke, record):
    command = [sys.executable, "-c", LARGE_BACKGROUND, "20" if smoke else "10000"]
    kilobytes = int(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    record.figure(
        "Peak memory of KernelSHAP, background 10,000 × 180", kilobytes * 1024 / 1e6, "MB", at_most=1000
    )
