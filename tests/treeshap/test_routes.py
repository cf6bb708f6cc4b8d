"""Every route, on every back end, against the definition."""

import functools
import math
import os
import re
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numba
import numpy as np
import pytest

from gpushap import TreeExplainer
from gpushap.data.background import Background
from gpushap.models.trees import Tree
from gpushap_kernels.cpu import tables
from tests import oracles
from tests.oracles import assert_close
from tests.treeshap.forests import as_forest, chain, path_worth, predict, random_rows, random_tree

TOLERANCE = {"float32": 1e-5, "float64": 1e-10}
precisions = pytest.mark.parametrize("precision", TOLERANCE)


def squeezed(array):
    return array[..., 0] if array.shape[-1] == 1 else array


@functools.cache
def problem(seed, has_background):
    rng = np.random.default_rng(seed)
    p, k, depth = (3, 5, 7)[seed % 3], (1, 3)[seed % 2], (2, 6, 12)[seed % 3]
    trees = [random_tree(rng, p, depth, k, has_vectors=seed % 4 == 1) for _ in range(4)]
    rows, groups, owner = random_rows(rng, 19, p), None, None
    if seed >= 6 and p > 3:
        groups, owner = [[0, 3], [1, 2]], [0, 1, 1, 0, *range(2, p - 2)]
    background, worth = None, path_worth(trees, rows, k, owner)
    if has_background:
        background = Background(random_rows(rng, 9, p), rng.integers(0, 4, 9))
        model = functools.partial(predict, trees, n_outputs=k)
        worth = oracles.marginal_worth(model, rows, background.data, background.weights, owner)
    expected = worth[0, 0], oracles.shapley_values(worth), oracles.interaction_values(worth)
    return as_forest(trees, p, k), rows, background, groups, expected


@precisions
@pytest.mark.parametrize("has_background", [False, True])
def test_random_forests_match_brute_force(device, route, has_background, precision):
    for seed in range(9):
        forest, rows, background, groups, (base, values, pairs) = problem(seed, has_background)
        explainer = TreeExplainer(forest, background, device=device, precision=precision, groups=groups)
        assert_close(explainer.expected_value, squeezed(base), 1e-12)
        assert_close(explainer.shap_values(rows), squeezed(values), TOLERANCE[precision])
        assert_close(explainer.shap_interaction_values(rows), squeezed(pairs), TOLERANCE[precision])
        chosen = explainer(rows, interactions=[(2, 0), (1, 2)])
        assert chosen.values.dtype == precision
        both = np.concatenate([chosen.values, chosen.pair_values], axis=1)
        assert_close(both, squeezed(np.hstack([values, pairs[:, [2, 1], [0, 2]]])), TOLERANCE[precision])


@precisions
@pytest.mark.parametrize("depth", [4, 5, 6, 7, 8, 9, 11])
def test_tables_of_every_width_match_a_closed_form(device, route, depth, precision):
    assert_chain_is_right(depth, Fraction(3, 5), device, precision)


@precisions
@pytest.mark.parametrize("share", [Fraction(1, 2), Fraction(199, 200)])
def test_a_path_of_150_features_matches_a_closed_form(device, share, precision):
    assert_chain_is_right(150, share, device, precision)


def assert_chain_is_right(p, z, device, precision):
    # A row that passes all splits gives the players equal shares. If it fails the first, that player loses
    # the integral of z (t + z (1 - t))**(p - 1), and the others share what is left.
    lost = z * (1 - z**p) / (p * (1 - z))
    fails = np.arange(70) % 3 // 2
    rows = np.zeros((70, p))
    rows[:, 0] = fails
    values = TreeExplainer(as_forest([chain(p, float(z))], p), device=device, precision=precision)(
        rows
    ).values
    expected = [[(1 - z**p) / p] * p, [-lost] + [(lost - z**p) / (p - 1)] * (p - 1)]
    assert_close(values, np.array(expected, float)[fails], TOLERANCE[precision])


def test_a_path_of_150_features_against_a_background_matches_a_closed_form(device):
    p, a, b = 150, 140, 2  # a players must be present and b absent
    row, other = np.zeros((2, p))
    other[:a] = row[a : a + b] = 1
    explainer = TreeExplainer(as_forest([chain(p, 0.5)], p), other, device=device, precision="float64")
    total = 1 / math.comb(a + b, a)
    expected = [total / a] * a + [-total / b] * b + [0] * (p - a - b)
    assert_close(explainer.shap_values(row), expected, 1e-9)


@pytest.mark.parametrize("levels", [254, 255, 700, 66_000])
def test_codes_of_every_width_route_exactly(device, route, levels):
    rng = np.random.default_rng(levels)
    stump = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, int)

    def tree(threshold, categories):
        return Tree(
            *stump, np.full(3, threshold), rng.normal(size=3), np.ones(3), np.zeros(3, bool), categories
        )

    # The first tree makes `levels` cuts, and the second splits above the last of them.
    trees = [
        tree(0, {0: np.arange(levels - 1)}),
        tree(np.nextafter(levels - 1, 0), {}),
        tree(0, {0: [1, levels - 3]}),
    ]
    rows = np.append(rng.integers(levels, size=300), [np.nan, 0, levels - 3, levels - 2, levels])[:, None]
    outputs = predict(trees, rows, 1)
    assert_close(
        TreeExplainer(as_forest(trees, 1), rows, device=device)(rows).values, outputs - outputs.mean()
    )


@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_float32_keeps_its_digits_whatever_the_size_of_the_leaves(device, route, factor, shift):
    rng = np.random.default_rng(1)
    trees, rows = [random_tree(rng, 5, 6, 1, False) for _ in range(3)], random_rows(rng, 20, 5)
    expected = oracles.shapley_values(path_worth(trees, rows, 1))[..., 0] * factor
    moved = [replace(tree, value=tree.value * factor + shift) for tree in trees]
    assert_close(TreeExplainer(as_forest(moved, 5), device=device).shap_values(rows), expected)


@pytest.mark.parametrize("has_background", [False, True])
def test_a_row_gets_the_same_bits_in_any_batch_and_on_any_number_of_threads(device, route, has_background):
    forest, _, background, _, _ = problem(4, has_background)
    rows = random_rows(np.random.default_rng(0), 700, 5)
    whole = TreeExplainer(forest, background, device=device, n_jobs=1).shap_values(rows)
    explainer = TreeExplainer(forest, background, device=device, n_jobs=3)
    parts = [explainer.shap_values(part) for part in np.split(rows, [1, 3, 20, 150])]
    np.testing.assert_array_equal(np.concatenate(parts), whole)


@pytest.mark.parametrize("has_background", [False, True])
def test_the_shapley_axioms_hold(device, has_background):
    rng = np.random.default_rng(2)
    trees, rows = [random_tree(rng, 30, 14, 1, False) for _ in range(6)], random_rows(rng, 40, 31)
    background = random_rows(rng, 25, 31) if has_background else None

    def explain(trees, columns=slice(None)):
        data = None if background is None else background[:, columns]
        return TreeExplainer(as_forest(trees, 31), data, device=device, precision="float64")(rows[:, columns])

    whole = explain(trees)
    assert_close(whole.values.sum(axis=1) + whole.base_values, predict(trees, rows, 1)[:, 0], 1e-10)
    assert not whole.values[:, 30].any()
    assert_close(explain(trees[:2]).values + explain(trees[2:]).values, whole.values, 1e-10)
    order = rng.permutation(31)
    renamed = [replace(tree, feature=np.argsort(order)[tree.feature]) for tree in trees]
    assert_close(explain(renamed, order).values, whole.values[:, order], 1e-10)


def test_a_forest_of_no_trees_explains_nothing(device):
    explanation = TreeExplainer(as_forest([], 3), device=device)(np.ones((2, 3)), interactions=True)
    assert_close(explanation.values, np.zeros((2, 3, 3)))


AVX2_CHECK = """
import sys, pytest
from gpushap_kernels.cpu import lanes, tables, walk
assert not lanes.HAS_AVX512
failed = pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1], "-k", "cpu and float32 and not 150"])
for module in (tables, walk):
    code = module._run.inspect_asm(module._run.signatures[0])
    assert "zmm" not in code and "gather" not in code
    assert any("vaddps" in line and "ymm" in line for line in code.splitlines())
sys.exit(failed)
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="AVX2 is an x86 extension")
def test_the_kernels_are_right_and_vectorised_with_avx2_alone(tmp_path):
    cpu = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", AVX2_CHECK, __file__], env=os.environ | cpu, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(os.uname().machine not in ("aarch64", "arm64"), reason="NEON is an Arm extension")
@pytest.mark.parametrize("route", ["tables"], indirect=True)
def test_the_table_kernel_is_vectorised_with_neon(route):
    forest, rows, *_ = problem(1, False)
    TreeExplainer(forest, device="cpu")(rows)
    uncached = numba.njit(error_model="numpy")(tables._run.py_func)  # cached code cannot be inspected
    uncached.compile(signature := next(each for each in tables._run.signatures if "float32" in str(each)))
    code = uncached.inspect_asm(signature)
    assert re.search(r"fadd(\.4s|\s+v\d+\.4s)", code) and re.search(r"cmh[is](\.8h|\s+v\d+\.8h)", code)
    assert not re.search(r"fadd\s+s\d", code)
