"""Importing a model, with its check at load, counts in every ratio to a peer."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost

from gpushap.models.importing import import_forest

MODELS = {
    "XGBoost": xgboost.XGBRegressor(n_estimators=100, max_depth=6),
    "LightGBM": lightgbm.LGBMRegressor(n_estimators=100, verbose=-1),
    "CatBoost": catboost.CatBoostRegressor(iterations=100, depth=6, verbose=0, allow_writing_files=False),
}


@pytest.mark.parametrize("library", MODELS)
def test_import(library, timed, record):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 14))
    model = MODELS[library].fit(X, X[:, 0] * X[:, 1] + rng.normal(size=len(X)))
    _, seconds = timed(lambda: import_forest(model))
    record.figure(f"Importing and checking 100 trees of {library}", 1000 * seconds, "ms", at_most=30)
