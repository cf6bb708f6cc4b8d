import numpy as np
import pytest
from probatus.feature_elimination import ShapRFECV
from probatus.interpret import ShapModelInterpreter
from shap_select import shap_select

from tests.integrations.samples import TARGETS, TASKS, X, assert_unchanged, estimator, fitted

# Rounded values land on LightGBM's thresholds, and there shap fails its own additivity check.
UNROUNDED = X + np.random.default_rng(0).normal(0, 0.01, X.shape)


@pytest.mark.parametrize("library", ["lightgbm", "linear"])
def test_probatus_eliminates_the_same_features(library):
    def script():
        search = ShapRFECV(estimator(library, "binary"), step=1, cv=2, n_jobs=1, random_state=0)
        report = search.fit_compute(UNROUNDED, TARGETS["binary"])
        assert len(report) == 5
        return report

    assert_unchanged(script)


def test_probatus_gives_the_same_importances():
    def script():
        y, interpreter = TARGETS["binary"], ShapModelInterpreter(fitted("lightgbm", "binary"), random_state=0)
        return interpreter.fit_compute(X[:120], X[120:], y[:120], y[120:])

    assert_unchanged(script)


@pytest.mark.parametrize("task", TASKS)
def test_shap_select_selects_the_same_features(task):
    model = fitted("lightgbm", task)
    assert_unchanged(lambda: shap_select(model, X, TARGETS[task], task=task), 1e-5)
