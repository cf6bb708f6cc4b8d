"""The cut into clusters, and the packing of their tables."""

import numpy as np
import pytest

from gpushap import TreeExplainer
from gpushap.models.trees import Tree
from gpushap_kernels.plans.clusters import PIECE, Subtrees
from gpushap_kernels.plans.game import make_game, make_sums
from gpushap_kernels.plans.runs import WINDOW, pack_runs
from tests import oracles
from tests.treeshap.forests import as_forest, path_worth, predict, random_rows, random_tree


def full_tree(depth, feature, threshold, missing_left=False):
    node = np.arange(2 ** (depth + 1) - 1)
    left, level = np.where(node < 2**depth - 1, 2 * node + 1, -1), np.log2(node + 1).astype(int)
    tests = feature(node, level), threshold(node, level)
    return Tree(
        left, np.where(left < 0, -1, left + 1), *tests, np.sin(node), 1 + node % 3, missing_left & (node >= 0)
    )


def sizes(tree, n_features):
    forest = as_forest([tree], n_features)
    game = make_game(forest.trees, forest.routing, np.arange(n_features))
    sums = make_sums(len(game.players), 1, np.empty((0, 2), int))
    return Subtrees(game, sums, 16).cheapest_cut(1e9).size.tolist()


def test_an_oblivious_tree_is_one_cluster_with_an_entry_for_each_leaf():
    assert sizes(full_tree(6, lambda _, level: level % 6, lambda _, level: 0.0 * level), 6) == [64]


def test_thresholds_on_one_feature_make_one_case_more_than_they_are():
    assert sizes(full_tree(4, lambda node, _: 0 * node, lambda node, _: 1.0 * node), 1) == [16]


def test_chains_that_send_missing_values_both_ways_match_brute_force(device, route):
    rng = np.random.default_rng(0)
    draw = [lambda node, _, top=top: rng.integers(top, size=len(node)) for top in (3, 5)]
    trees, rows = [full_tree(5, *draw, rng.random(63) < 0.5) for _ in range(3)], random_rows(rng, 200, 3)
    values = TreeExplainer(as_forest(trees, 3), device=device).shap_values(rows)
    oracles.assert_close(values, oracles.shapley_values(path_worth(trees, rows, 1))[..., 0])


def test_thousands_of_tables_over_many_windows_add_up(device, route):
    rng = np.random.default_rng(1)
    trees, rows = (
        [random_tree(rng, 25, 8, 3, has_vectors=False) for _ in range(300)],
        random_rows(rng, 300, 25),
    )
    e = TreeExplainer(as_forest(trees, 25, 3), device=device)(rows)
    oracles.assert_close(e.values.sum(axis=1) + e.base_values, predict(trees, rows, 3))


@pytest.mark.parametrize("seed", range(3))
def test_a_run_holds_each_of_its_tables_sums_in_that_tables_place(seed):
    rng = np.random.default_rng(seed)
    sums = np.argsort(rng.random((500, 12)), axis=1)[:, :PIECE].astype(np.int32)
    sums[np.arange(PIECE) > rng.integers(PIECE, size=(500, 1))] = -1
    cluster = np.arange(500) // 2
    placed, runs = pack_runs(sums, cluster, 1)
    np.testing.assert_array_equal(np.sort(placed), np.sort(sums))
    assert sorted(runs.table) == list(range(500)) and len(runs.targets) < 300
    run = np.arange(len(runs.targets)).repeat(np.diff(runs.start))
    assert ((placed[runs.table] == runs.targets[run]) | (placed[runs.table] < 0)).all()
    np.testing.assert_array_equal(
        np.searchsorted(runs.window_start, run, "right") - 1, cluster[runs.table] // WINDOW
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_cluster_has_a_slot_for_each_player_above_or_within_it(seed):
    rng = np.random.default_rng(seed)
    forest = as_forest([random_tree(rng, 12, 9, 1, False) for _ in range(4)], 12)
    game = make_game(forest.trees, forest.routing, np.arange(12))
    paths, sums = game.paths, make_sums(len(game.players), 1, np.empty((0, 2), int))

    def above(node):
        up = paths.parent[node]
        return set() if up < 0 else {paths.player[up]} | above(up)

    def within(node):
        left = paths.left[node]
        return set() if left < 0 else {paths.player[node]} | within(left) | within(left + 1)

    cut = Subtrees(game, sums, 16).cheapest_cut(20_000)
    assert cut.n_slots.tolist() == [len(above(root) | within(root)) for root in cut.root]
