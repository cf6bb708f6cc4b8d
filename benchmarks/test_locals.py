"""LIME beside the lime package, and the rates of the other local methods, on the flights model of depth 6."""

import contextlib
import timeit

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.processors import worker_at
from benchmarks.test_trees import median_seconds
from gpushap import AnchorExplainer, BreakDownExplainer, KernelExplainer, LimeExplainer

SAMPLES = 5000


@pytest.fixture
def model(settings):
    return workloads.xgboost_model("flights", 6).set_params(n_jobs=settings.threads)


@pytest.fixture
def tables(smoke):
    """Training rows, and others."""
    X = workloads.flights()[0]
    return X[: 2000 if smoke else workloads.TRAINING.stop], X[workloads.TRAINING.stop :]


def test_lime_beside_the_lime_package(model, tables, settings, smoke, timed, record):
    """Each builds its explainer on the training rows, and keeps 10 features from 5,000 samples a row."""
    lime_tabular = pytest.importorskip("lime.lime_tabular")
    training, rows = tables[0], tables[1][: 8 if smoke else 1000]
    few = rows.to_numpy()[: 4 if smoke else 100]  # the package takes one row at a time, so its cost is linear

    def build():
        return lime_tabular.LimeTabularExplainer(training.to_numpy(), mode="regression", random_state=0)

    def explain(explainer):
        values = np.zeros(few.shape)
        for line, row in zip(values, few, strict=True):
            found = explainer.explain_instance(row, model.predict, num_features=10, num_samples=SAMPLES)
            for feature, weight in found.local_exp[1]:
                line[feature] = weight
        return values

    options, built = {"num_features": 10, "nsamples": SAMPLES, "device": settings.device}, build()
    e, ours = timed(lambda: LimeExplainer(model, training, **options)(rows))
    theirs = median_seconds(build) + median_seconds(lambda: explain(built)) * len(rows) / len(few)
    # Within a bin the package draws from a truncated normal, not from the data, so weights are only alike.
    agreement = np.corrcoef(e.values[: len(few)].ravel(), explain(built).ravel())[0, 1]
    assert agreement > 0.9
    record.figure("LIME: correlation with the lime package's weights", agreement, "")
    record.figure("LIME", len(rows) / ours, "rows a second")
    record.figure("LIME: against the lime package", theirs / ours, "times as fast", at_least=5)


def test_break_down(model, tables, settings, smoke, timed, record):
    background, rows = tables[0][:100], tables[1][: 2 if smoke else 500]
    e, seconds = timed(lambda: BreakDownExplainer(model, background, device=settings.device)(rows))
    np.testing.assert_allclose(e.values.sum(axis=1) + e.base_values, model.predict(rows), atol=2e-3)
    record.figure("Break-down, 100 background rows", len(rows) / seconds, "rows a second")


def conditional(model, background, rows, device):
    options = {"feature_perturbation": "conditional", "categorical_features": ["carrier", "origin", "dest"]}
    return KernelExplainer(model, background, device=device, **options)(rows)


def conditional_seconds(*arguments):
    return timeit.timeit(lambda: conditional(*arguments), number=1)


def test_conditional_kernel_shap(model, tables, settings, smoke, record, tmp_path):
    """Beside the first release, which predicted each sample by itself. They take turns."""
    rows = tables[1][: 1 if smoke else 10]
    job = model, tables[0][:100], rows, settings.device
    e = conditional(*job)
    np.testing.assert_allclose(e.values.sum(axis=1) + e.base_values, model.predict(rows), atol=2e-3)
    if smoke:
        return
    with contextlib.closing(worker_at("4a39647", tmp_path)) as released:
        turns = [(conditional_seconds(*job), released(conditional_seconds, *job)) for _ in range(4)]
    ours, theirs = np.median(turns[1:], axis=0)
    record.figure("Conditional KernelSHAP, 100 background rows", len(rows) / ours, "rows a second")
    record.figure("Conditional KernelSHAP, against 4a39647", theirs / ours, "times as fast", at_least=10)


def test_anchors(tables, settings, smoke, timed, record):
    from xgboost import XGBClassifier

    training, rows = tables[0], tables[1][: 2 if smoke else 50]
    late = workloads.flights()[1][: len(training)] > 15
    model = XGBClassifier(n_estimators=100, learning_rate=0.1, max_depth=6).fit(training, late)
    options = {"categorical_features": ["carrier", "origin", "dest"], "device": settings.device}
    anchors, seconds = timed(lambda: AnchorExplainer(model, training, **options)(rows))
    found = anchors.to_frame()
    assert found["predicted"].tolist() == model.predict(rows).tolist()
    record.figure("Anchors", len(rows) / seconds, "rows a second")
    record.figure("Anchors: reaching 95% precision", 100 * found["converged"].mean(), "% of rows")
    record.figure("Anchors: median coverage", 100 * found["coverage"].median(), "% of the background")

    fresh = tables[1][-5000 if smoke else -100_000 :]
    classes, precisions = model.predict(fresh), []
    for anchor in anchors:
        meets = fresh.eval(anchor.rule.replace(" AND ", " and ").replace(" = ", " == ")).to_numpy()
        if anchor.converged and meets.sum() >= 500:  # fewer would say little
            precisions.append(100 * np.mean(classes[meets] == anchor.predicted))
    record.figure("Anchors: lowest precision on unseen flights", min(precisions), "%", at_least=95)
