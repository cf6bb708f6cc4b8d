"""Importing a model, with its check at load, counts in every ratio to a peer."""

import statistics
import timeit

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
def test_100_trees_import_within_30_ms(library):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 14))
    model = MODELS[library].fit(X, X[:, 0] * X[:, 1] + rng.normal(size=len(X)))
    nodes = len(import_forest(model).trees.left)
    seconds = statistics.median(timeit.repeat(lambda: import_forest(model), number=1, repeat=9))
    print(f"\n{library}: {nodes:,} nodes imported and checked in {1000 * seconds:.1f} ms")
    assert seconds < 0.03
