"""Small data and models, and the means to hold a patched run to shap's own."""

import contextlib
import functools
import logging
from unittest import mock

import numpy as np
import pandas as pd
import shap

import gpushap
from gpushap.coalitions.engine import Engine

TASKS = ("regression", "binary", "multiclass")
_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(240, 5)).round(3), columns=list("abcde"))
ROWS, BACKGROUND = X[:6], X[100:112]
_score = X.a + 2 * X.b * (X.c > 0) + X.a * X.c * X.d + 0.5 * _rng.normal(size=len(X))
TARGETS = {
    "regression": _score,
    "binary": (_score > 0.3).astype(int),
    "multiclass": pd.Series(np.digitize(_score, [-1, 0.5])),
}


def estimator(library, task):
    from sklearn import ensemble, linear_model, neighbors

    kind = "Regressor" if task == "regression" else "Classifier"
    if library == "xgboost":
        import xgboost

        # Against a background, shap 0.51 gives every class the first one's intercept.
        options = {"base_score": 0.5} if task == "multiclass" else {}
        return getattr(xgboost, f"XGB{kind}")(n_estimators=8, max_depth=3, n_jobs=1, **options)
    if library == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_estimators=8, num_leaves=8, n_jobs=1, verbose=-1)
    if library == "catboost":
        import catboost

        options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{kind}")(iterations=8, depth=3, **options)
    if library == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(n_estimators=5, max_depth=4, random_state=0)
    if library == "histogram":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=6, max_depth=3)
    if library == "neighbours":
        return getattr(neighbors, f"KNeighbors{kind}")(weights="distance")
    return linear_model.Ridge() if task == "regression" else linear_model.LogisticRegression()


@functools.cache
def fitted(library, task="regression", named=True):
    return estimator(library, task).fit(X if named else X.to_numpy(), TARGETS[task])


def prediction(model):
    return getattr(model, "predict_proba", model.predict)


@contextlib.contextmanager
def handed_back():
    """Gives the list of the log lines with which gpushap leaves work to shap."""
    lines, handler, log = [], logging.Handler(), logging.getLogger("gpushap")
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    try:
        yield lines
    finally:
        log.removeHandler(handler)


@contextlib.contextmanager
def served():
    """Fails unless one of gpushap's engines ran, and nothing was left to shap."""
    entries = [(gpushap.TreeExplainer, "shap_values"), (gpushap.TreeExplainer, "shap_interaction_values")]
    with contextlib.ExitStack() as stack:
        lines = stack.enter_context(handed_back())
        spies = [
            stack.enter_context(mock.patch.object(kind, name, autospec=True, side_effect=getattr(kind, name)))
            for kind, name in [*entries, (Engine, "game")]
        ]
        yield
    assert not lines
    assert any(spy.called for spy in spies)


def patched(script, **options):
    with gpushap.patch_shap(**options), served():
        return script()


def assert_unchanged(script, tolerance=1e-6, **options):
    assert_alike(patched(script, **options), script(), tolerance)


def assert_left_to_shap(script, reason):
    np.random.seed(0)
    with gpushap.patch_shap(), handed_back() as lines:
        ours = script()
    assert len(lines) == 1 and reason in lines[0]
    np.random.seed(0)
    assert_alike(ours, script(), 1e-12)


def assert_alike(ours, theirs, tolerance):
    """The same types, shapes and dtypes all the way down, and numbers within `tolerance`."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, shap.Explanation):
        fields = "values base_values data feature_names output_names main_effects error_std clustering"
        for name in fields.split():
            assert_alike(getattr(ours, name), getattr(theirs, name), tolerance)
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=False, rtol=tolerance, atol=tolerance)
    elif isinstance(theirs, np.ndarray | np.floating | float) and np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)
