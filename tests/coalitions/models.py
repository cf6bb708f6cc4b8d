"""Small games with known structure."""

import numpy as np

from gpushap.data.schema import Schema
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.trees import Tree


def three_way(X):
    """Paired sampling is exact up to two-way interactions, so a wrong weight shows only on more."""
    return X[:, 0] * X[:, 1] * X[:, 2] + np.sin(X[:, 3]) * X[:, 0] + np.maximum(X[:, 1:5].sum(axis=1), 0)


def entangled(X):
    """Every column interacts with all the others."""
    slopes = np.cos(np.arange(X.shape[1]))
    return np.tanh(X @ slopes / 2) * (1 + X[:, 0]) + X[:, 1] * X[:, 2] * X[:, 3]


def data(n_columns, n_rows=3, n_background=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_columns)), rng.normal(size=(n_background, n_columns))


def random_forest(rng, link="identity", outputs=1, n_features=5, depth=4):
    """Full trees with numeric and categorical splits, and with vector leaves if there are two outputs."""
    nodes, splits = np.arange(2 ** (depth + 1) - 1), 2**depth - 1
    left = np.where(nodes < splits, 2 * nodes + 1, -1)
    trees = [
        Tree(
            left,
            np.where(left < 0, -1, left + 1),
            rng.integers(n_features, size=len(nodes)),
            rng.normal(size=len(nodes)),
            rng.normal(size=(len(nodes), 2 if outputs == 2 else 1)) / 2,
            np.ones(len(nodes)),
            rng.random(len(nodes)) < 0.5,
            {int(rng.integers(splits)): [0, 2]},
            0 if outputs == 2 else number % outputs,
        )
        for number in range(6)
    ]
    intercept = rng.normal(size=outputs)
    return build_forest(trees, Schema(n_features), intercept, source="A random forest", link=Link(link, 0.7))
