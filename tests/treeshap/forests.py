"""Random forests as plain arrays, and their games worked out by recursion. The oracles call no engine."""

import numpy as np

from gpushap.data.schema import Schema
from gpushap.models.forest import build_forest
from gpushap.models.trees import Tree
from tests.oracles import all_coalitions

LEVELS = 6  # rows hold whole numbers below this, so that many sit on a threshold


def random_tree(rng, n_features, depth, n_outputs, has_vectors):
    left, right, cover, level, categories = [-1], [-1], [1.0], [0], {}
    for node in range(200):
        if node >= len(left):
            break
        if level[node] < depth and rng.random() < (0.85 if level[node] < 3 else 0.55):
            share = rng.choice([0, 1e-4, 1, rng.random()], p=[0.04, 0.04, 0.04, 0.88])
            left[node], right[node] = len(left), len(left) + 1
            left, right, level = [*left, -1, -1], [*right, -1, -1], level + [level[node] + 1] * 2
            cover += [share, 1 - share]
            if rng.random() < 0.25:
                categories[node] = np.flatnonzero(rng.random(LEVELS) < 0.5)
    size = len(left)
    return Tree(
        np.array(left),
        np.array(right),
        feature=rng.integers(n_features, size=size),
        threshold=rng.integers(LEVELS, size=size).astype(float),
        value=rng.normal(size=(size, n_outputs) if has_vectors else size),
        cover=np.array(cover),
        missing_left=rng.random(size) < 0.5,
        categories=categories,
        output=0 if has_vectors else int(rng.integers(n_outputs)),
    )


def random_rows(rng, n_rows, n_features):
    rows = rng.integers(LEVELS, size=(n_rows, n_features)).astype(float)
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


def as_forest(trees, n_features, n_outputs=1, **options):
    return build_forest(trees, Schema(n_features), np.zeros(n_outputs), source="a test's forest", **options)


def path_worth(trees, rows, n_outputs, owner=None):
    """(rows, coalitions, outputs): a present feature leads, and an absent one follows the covers."""
    owner = np.arange(rows.shape[1]) if owner is None else np.asarray(owner)
    return _expect(trees, rows, all_coalitions(owner.max() + 1)[:, owner], n_outputs)


def predict(trees, rows, n_outputs):
    return _expect(trees, rows, np.ones((1, rows.shape[1]), bool), n_outputs)[:, 0]


def _expect(trees, rows, present, n_outputs):
    def below(tree, node):
        a, b = tree.left[node], tree.right[node]
        if a < 0:
            value = tree.value[node]
            return value if np.ndim(value) else value * np.eye(n_outputs)[tree.output]
        x = rows[:, tree.feature[node]]
        goes_left = (
            np.isin(x, tree.categories[node]) if node in tree.categories else x <= tree.threshold[node]
        )
        goes_left = np.where(np.isnan(x), tree.missing_left[node], goes_left)
        share = tree.cover[a] / (tree.cover[a] + tree.cover[b])
        chance = np.where(present[:, tree.feature[node]], goes_left[:, None], share)[..., None]
        return chance * below(tree, a) + (1 - chance) * below(tree, b)

    return sum((below(tree, 0) for tree in trees), np.zeros((len(rows), len(present), n_outputs)))


def chain(n_features, share):
    """Is 1 if every feature is at most 0, as `share` of the rows are at each split, and otherwise 0."""
    size = 2 * n_features + 1
    node = np.arange(size)
    splits = (node % 2 == 0) & (node < size - 1)
    return Tree(
        np.where(splits, node + 2, -1),
        np.where(splits, node + 1, -1),
        feature=np.minimum(node // 2, n_features - 1),
        threshold=np.zeros(size),
        value=(node == size - 1).astype(float),
        cover=np.where(node % 2 == 0, share, 1 - share),
    )
