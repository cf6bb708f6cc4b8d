"""Rows that try a forest where importers go wrong: on and beside thresholds, missing, and in categories."""

import numpy as np

from gpushap.models.forest import Forest
from gpushap_kernels.arrays import Array

_ROWS, _FEWEST_ROWS, _CELLS = 256, 8, 2**20  # a wide model gets fewer rows
_SPLITS = 2**14  # at most this many splits supply the values that no path sets
_LEVELS = 64
_LARGE = 1e30  # finite in float32, even when a library sums a column to look for infinities


def probe_rows(forest: Forest) -> Array:
    """A matrix in the schema's terms that the library accepts. The same forest gives the same rows."""
    trees, schema = forest.trees, forest.schema
    rng = np.random.default_rng(0)
    n_rows = int(np.clip(_CELLS // max(schema.n_features, 1), _FEWEST_ROWS, _ROWS))
    rows = np.zeros((n_rows, schema.n_features), schema.dtype)
    splits = np.flatnonzero(trees.left >= 0)
    if not len(splits):
        return rows
    if len(splits) > _SPLITS:
        splits = rng.choice(splits, _SPLITS)
    splits = splits[np.argsort(trees.feature[splits], kind="stable")]
    used, first, count = np.unique(trees.feature[splits], return_index=True, return_counts=True)
    nodes = splits[first + rng.integers(count, size=(n_rows, len(used)))]
    rows[:, used] = _beside(forest, nodes, rng.random(nodes.shape) < 0.5, rng)
    _follow_paths(forest, rows, rng)

    unusual = [0, -0.5, 0.5, -1, _LARGE, -_LARGE] + [np.nan] * 4 * schema.allows_nan
    unusual += [bound for bound in trees.blank if np.isfinite(bound)]
    row, column = np.nonzero(rng.random((n_rows // 2, len(used))) < 0.25)
    rows[row, used[column]] = rng.choice(unusual, len(row))
    for feature, categories in schema.categories.items():
        codes = rows[:, feature]
        known = len(categories.labels) + (categories.unseen == "other")
        invalid = ~(np.isin(codes, np.arange(known)) | np.isnan(codes) & (categories.hashes is None))
        codes[invalid] = rng.integers(max(known, 1), size=invalid.sum())
    return rows


def _follow_paths(forest: Forest, rows: Array, rng: np.random.Generator) -> None:
    """Sends each row down a random path of one tree, as deep splits are seldom met on their thresholds."""
    trees = forest.trees
    row = np.arange(len(rows))
    node = trees.tree_start[np.resize(rng.permutation(trees.n_trees), len(rows))]
    for _ in range(_LEVELS):
        at_split = trees.left[node] >= 0
        if not at_split.any():
            break
        row, node = row[at_split], node[at_split]
        right = rng.random(len(row)) < 0.5
        rows[row, trees.feature[node]] = _beside(forest, node, right, rng)
        node = trees.left[node] + right


def _beside(forest: Forest, nodes: Array, right: Array, rng: np.random.Generator) -> Array:
    """The last value to go left at each split or the first to go right; or a listed category or the next."""
    trees = forest.trees
    threshold = np.clip(trees.threshold[nodes], -_LARGE, _LARGE)
    last = threshold.astype(forest.schema.dtype)
    last = np.where(last > threshold, np.nextafter(last, -np.inf), last)
    values = np.where(right, np.nextafter(last, np.inf), last)
    size = trees.set_start[nodes + 1] - trees.set_start[nodes]
    listed = size > 0
    values[listed] = (
        trees.set_codes[trees.set_start[nodes[listed]] + rng.integers(size[listed])] + right[listed]
    )
    return values
