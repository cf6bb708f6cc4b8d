"""The definitions, computed slowly through a model's own predictions, and the data that tests share."""

import itertools

import numpy as np
import pandas as pd


def with_values(X, columns, values):
    X = X.copy()
    for column, value in zip(columns, values, strict=True):
        if not isinstance(X, pd.DataFrame):
            X[:, column] = value
        elif X.dtypes.iloc[column] == "category":
            X.isetitem(column, pd.Categorical([value] * len(X), dtype=X.dtypes.iloc[column]))
        else:
            X.isetitem(column, np.full(len(X), value))
    return X


def curves(predict, X, columns, grids):
    """(rows, grid..., outputs)"""
    outputs = np.stack(
        [predict(with_values(X, columns, point)) for point in itertools.product(*grids)], axis=1
    )
    return outputs.reshape(len(X), *map(len, grids), *outputs.shape[2:])


def centred_dependence(predict, X, columns):
    means = np.array([predict(with_values(X, columns, row[columns])).mean(axis=0) for row in X])
    return means - means.mean(axis=0)


def h_squared(predict, X, first, second):
    """Between two lists of columns; and the strength."""
    joint, a, b = (centred_dependence(predict, X, columns) for columns in (first + second, first, second))
    return np.sum((joint - a - b) ** 2) / np.sum(joint**2), np.sqrt(np.mean((joint - a - b) ** 2))


def shops(rows=200):
    rng = np.random.default_rng(0)
    shop = rng.choice(["north", "east", "$south$", "west"], rows)
    return pd.DataFrame({"size": rng.normal(size=rows), "shop": shop, "staff": rng.integers(1, 6, rows)})


BONUS = {"north": 3.0, "east": 0.0, "$south$": 5.0, "west": 1.0}


def sales(X):
    return (2 * X["size"] + X["shop"].map(BONUS).astype(float) + X["staff"] * (X["size"] > 0)).to_numpy()
