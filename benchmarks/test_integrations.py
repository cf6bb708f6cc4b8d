"""A real consumer's whole workflow, unchanged, with and without `patch_shap`."""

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
