"""Nothing malformed gets past `flatten`, and routing codes send a row where the trees' definition does."""

import dataclasses

import numpy as np
import pytest

from gpushap import ModelError, Tree
from gpushap.data.schema import Schema
from gpushap.models.forest import build_forest

STUMP = Tree([1, -1, -1], [2, -1, -1], [0, 0, 0], [0.5, 0, 0], [0, 1, 2], [4, 1, 3])


def build(*trees, intercept=0, **options):
    return build_forest(trees, Schema(3), intercept, source="It", **options)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"left": []}, "tree 1 has no nodes"),
        ({"right": [-1, -1, -1]}, "node 0 of tree 1 has only one child"),
        ({"right": [3, -1, -1]}, "child outside the tree"),
        ({"right": [1, -1, -1]}, "more than one path"),
        ({"left": [1, 0, -1], "right": [2, 0, -1]}, "more than one path"),
        ({"left": [1.5, -1, -1]}, "`left` of tree 1 holds float64"),
        ({"feature": [3, 0, 0]}, "not among the model's 3"),
        ({"feature": [-1, 0, 0]}, "not among the model's 3"),
        ({"feature": [0, 0]}, r"`feature` has the shape \(2,\)"),
        ({"threshold": [np.nan, 0, 0]}, "threshold that is not a number"),
        ({"threshold": ["a", "b", "c"]}, "`threshold` of tree 1 holds"),
        ({"cover": [4, -1, 3]}, "node 1 of tree 1 has a negative"),
        ({"cover": [4, np.inf, 3]}, "non-finite cover"),
        ({"value": [0, np.nan, 2]}, "value that is not finite"),
        ({"value": np.ones((3, 2))}, r"`value` of tree 1 has the shape \(3, 2\)"),
        ({"value": [0, [1, 2], 2]}, "malformed"),
        ({"output": 1}, "adds to output 1"),
        ({"output": -1}, "adds to output -1"),
        ({"categories": {3: [0]}}, "node 3, which it does not have"),
        ({"categories": {0: [-1]}}, "not a whole number from 0"),
        ({"categories": {0: [0.5]}}, "not a whole number from 0"),
        ({"categories": {0.5: [0]}}, "malformed"),
    ],
    ids=str,
)
def test_a_malformed_tree_is_refused_with_its_fault(changes, fault):
    with pytest.raises(ModelError, match=fault):
        build(STUMP, dataclasses.replace(STUMP, **changes))


@pytest.mark.parametrize("intercept", [np.nan, [], [[0]]], ids=str)
def test_a_malformed_intercept_is_refused(intercept):
    with pytest.raises(ModelError, match="intercept"):
        build(STUMP, intercept=intercept)


def test_nodes_that_the_root_does_not_reach_are_dropped_unread():
    nan = np.nan
    tree = Tree(
        [3, 9, -1, -1], [2, 9, -1, -1], [1, 9, 9, 9], [0, nan, nan, nan], [nan, nan, 5, 7], [4, -1, 1, 3]
    )
    trees = build(tree).trees
    assert (trees.left.tolist(), trees.value[:, 0].tolist()) == ([1, -1, -1], [0, 7, 5])
    assert trees.share.tolist() == [1, 0.75, 0.25]


def test_leaves_that_no_row_reached_share_equally():
    assert build(dataclasses.replace(STUMP, cover=[0, 0, 0])).trees.share.tolist() == [1, 0.5, 0.5]


def test_a_forest_is_a_frozen_copy():
    value = np.array([0.0, 1, 2])
    forest = build(dataclasses.replace(STUMP, value=value))
    value[:] = 9
    assert forest.trees.value[:, 0].tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        forest.trees.value[1] = 9


POINTS = np.array([-np.inf, -1, -0.5, -0.0, 0, 0.1, 1, 1.5, 2, 3, 39, 40, 1e30, np.inf])


def random_tree(rng, splits=15):
    """A complete tree that mixes every kind of split, even on one feature."""
    size = 2 * splits + 1
    left = np.where(np.arange(size) < splits, 2 * np.arange(size) + 1, -1)
    sets = {node: rng.choice(41, rng.integers(30)) for node in range(splits) if rng.random() < 0.4}
    return Tree(
        left,
        np.where(left < 0, -1, left + 1),
        rng.integers(3, size=size),
        rng.choice(POINTS, size),
        rng.normal(size=size),
        np.ones(size),
        rng.random(size) < 0.5,
        sets,
        blank_is_missing=rng.random(size) < 0.3,
    )


def walk(tree, row, blank, truncates):
    node = 0
    while tree.left[node] >= 0:
        x = float(row[tree.feature[node]])
        if np.isnan(x) or (tree.blank_is_missing[node] and blank[0] <= x <= blank[1]):
            goes_left = tree.missing_left[node]
        elif node in tree.categories:
            goes_left = (np.trunc(x) if truncates else np.floor(x)) in tree.categories[node]
        else:
            goes_left = x <= tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return tree.value[node]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(6))
def test_codes_route_as_the_definition_does(seed, dtype):
    rng = np.random.default_rng(seed)
    trees, truncates = [random_tree(rng) for _ in range(5)], bool(seed % 2)
    blank = [(np.nan, np.nan), (-0.5, 0.1), (2.0, 2.0)][seed % 3]
    points = POINTS.astype(dtype)
    beside = [np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf), np.full(3, np.nan, dtype)]
    rows = rng.choice(np.concatenate(beside), (200, 3))
    forest = build(*trees, blank=blank, truncates_categories=truncates)
    expected = [sum(walk(tree, row, blank, truncates) for tree in trees) for row in rows]
    np.testing.assert_allclose(forest.raw_output(rows)[:, 0], expected, atol=1e-12)
