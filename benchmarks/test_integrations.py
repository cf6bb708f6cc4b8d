"""Unchanged code that calls shap, with and without `patch_shap`."""

import numpy as np
import pandas as pd
import pytest

import gpushap
from benchmarks.test_trees import median_seconds
from benchmarks.workloads import flights


def test_probatus_eliminates_features_sooner(settings, smoke, timed, record):
    """Which of 14 features tell whether a flight is late? Fitting the models is counted too."""
    elimination = pytest.importorskip("probatus.feature_elimination")
    from lightgbm import LGBMClassifier

    rows, trees = (300, 5) if smoke else (5_000, 100)
    X, delay = flights()
    X, late = X[:rows], pd.Series(delay[:rows] > 15).astype(int)
    model = LGBMClassifier(n_estimators=trees, n_jobs=settings.threads, random_state=0, verbose=-1)

    def workflow():
        search = elimination.ShapRFECV(
            model, step=4, min_features_to_select=6, cv=3, n_jobs=1, random_state=0
        )
        # shap's own walk misroutes rows that lie on a threshold, and its check would then end the run.
        return search.fit_compute(X, late, check_additivity=False)

    with gpushap.patch_shap(device=settings.device, n_jobs=settings.threads):
        ours, our_seconds = timed(workflow)
    reports = []
    their_seconds = median_seconds(lambda: reports.append(workflow()))

    assert [set(kept) for kept in ours.features_set] == [set(kept) for kept in reports[-1].features_set]
    name = f"probatus ShapRFECV, LightGBM, {rows:,} flights"
    record.figure(f"{name}: with shap", their_seconds, "s")
    record.figure(f"{name}: with patch_shap", our_seconds, "s")
    record.figure(f"{name}: speed-up", their_seconds / our_seconds, "times", at_least=1)


@pytest.mark.parametrize("name", ["Kernel", "Permutation", "Exact", "Partition"])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_evaluations_on_indicator_columns(name, share, settings, record):
    """`share` of the cells are 1. Building the explainer is counted."""
    import shap

    rng, counts = np.random.default_rng(0), []
    X = (rng.random((110, 10 if name == "Exact" else 30)) < share).astype(float)
    slopes = rng.normal(size=X.shape[1])

    def model(X):
        counts[-1] += len(X)
        return np.tanh(X @ slopes)

    def explain():
        counts.append(0)
        getattr(shap, f"{name}Explainer")(model, X[10:])(X[:10], silent=True)

    explain()
    with gpushap.patch_shap(device=settings.device):
        explain()
    label = f"Patched shap's model evaluations, {name}, indicators with {share:.0%} ones"
    record.figure(label, counts[1] / counts[0], "of plain shap's", at_most=1)
