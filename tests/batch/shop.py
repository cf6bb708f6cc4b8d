"""A small table with a category and missing values, and models of it."""

import functools

import numpy as np
import pandas as pd
import xgboost

from gpushap.models.importing import import_forest

FEATURES = ["unit price", "count", "region", "age"]
REGIONS = ["EU", "NA", "South, East", "rare"]


def table(rows=50):
    """`count` is whole until the last row, and the region "rare" starts late."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"{row:05d}" for row in range(rows)],
            "unit price": rng.normal(10, 5, rows).round(2),
            "count": np.append(rng.integers(0, 9, rows - 1), 2.5),
            "region": pd.Categorical.from_codes(rng.integers(-1, 3, rows), REGIONS),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(18, 90, rows)),
        }
    )
    frame.loc[rows - 5 :, "region"] = "rare"
    return frame


def target(frame):
    return frame["unit price"] * frame["count"] + 20 * frame.region.cat.codes * (frame.age.fillna(0) < 40)


@functools.cache
def booster(classes=0):
    frame, options = table(300), {"n_estimators": 5, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
    if classes:
        return xgboost.XGBClassifier(**options).fit(
            frame[FEATURES], pd.qcut(target(frame), classes, labels=False)
        )
    return xgboost.XGBRegressor(**options).fit(frame[FEATURES], target(frame))


@functools.cache
def forest(classes=0):
    return import_forest(booster(classes))


def contributions(frame, classes=0, **options):
    """XGBoost's own values, with the base value last."""
    rows = xgboost.DMatrix(frame[FEATURES], enable_categorical=True, base_margin=options.pop("offset", None))
    return booster(classes).get_booster().predict(rows, **(options or {"pred_contribs": True}))


def files_of(folder):
    """The bytes of every part."""
    return {path.name: path.read_bytes() for path in folder.rglob("part-*")}
