"""A call for a few rows works out only what they need, and gives them the bits of any other call."""

import tracemalloc

import numpy as np
import pytest

from gpushap import Background, TreeExplainer
from gpushap.models.trees import Tree
from gpushap_kernels.plans import schedule
from gpushap_kernels.plans.routing import plan_routing
from gpushap_kernels.plans.table_values import Tables
from tests import oracles
from tests.treeshap.forests import as_forest, path_worth, random_rows, random_tree


def job(seed, n_outputs=1, depth=7):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, 9, depth, n_outputs, has_vectors=n_outputs > 1) for _ in range(12)]
    return trees, as_forest(trees, 9, n_outputs), random_rows(rng, 300, 9), rng


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("background", [None, "small", "weighted", "large"])
@pytest.mark.parametrize("route", ["tables", "patterns"], indirect=True)
def test_some_entries_have_the_bits_of_whole_tables(device, route, background, precision, monkeypatch):
    _, forest, rows, rng = job(0, n_outputs=2)
    others = random_rows(rng, 3000 if background == "large" else 40, 9)
    data = background and Background(others, rng.random(40) if background == "weighted" else None)

    def explain(rows):
        explainer = TreeExplainer(forest, data, device=device, precision=precision)
        return explainer.shap_values(rows), explainer.shap_interaction_values(rows)

    whole = explain(rows)
    monkeypatch.setattr(schedule.Deferral, "serves", lambda *_: True)
    for span in (slice(7, 8), slice(20, 23), slice(0, 300)):
        for some, expected in zip(explain(rows[span]), whole, strict=True):
            np.testing.assert_array_equal(some, expected[span])


@pytest.fixture
def builds(monkeypatch):
    built, in_full = [], Tables.in_full
    monkeypatch.setattr(Tables, "in_full", lambda *arguments: built.append(1) or in_full(*arguments))
    return built


def test_tables_are_built_once_enough_calls_have_asked(device, builds):
    _, forest, rows, _ = job(1)
    explainer = TreeExplainer(forest, rows[:50], device=device)
    first = explainer.shap_values(rows[0])
    assert not builds
    for _ in range(200):
        np.testing.assert_array_equal(explainer.shap_values(rows[0]), first)
    assert len(builds) == 1


def test_large_tables_are_built_only_for_a_call_that_pays_for_them(builds, monkeypatch):
    monkeypatch.setattr(schedule, "SMALL_BYTES", 0)
    _, forest, rows, _ = job(1)
    explainer = TreeExplainer(forest, rows[:50], device="cpu")
    for _ in range(200):
        explainer.shap_values(rows[0])
    assert not builds
    explainer.shap_values(np.tile(rows, (20, 1)))
    assert len(builds) == 1


@pytest.mark.parametrize("route", ["walks"], indirect=True)
@pytest.mark.parametrize("n_outputs", [3, 40, 70])
def test_one_walk_serves_every_class_of_one_row_or_of_many(route, n_outputs):
    trees, forest, rows, _ = job(2, n_outputs, depth=4)
    explainer = TreeExplainer(forest, device="cpu")
    whole = explainer.shap_interaction_values(rows)
    oracles.assert_close(whole[:2], oracles.interaction_values(path_worth(trees, rows[:2], n_outputs)))
    for count in (1, 2, 50):
        np.testing.assert_array_equal(explainer.shap_interaction_values(rows[:count]), whole[:count])


def test_millions_of_listed_categories_are_planned_in_less_memory_than_they_take():
    rng = np.random.default_rng(3)
    stump = (
        np.array([1, -1, -1]),
        np.array([2, -1, -1]),
        np.zeros(3, int),
        np.zeros(3),
        np.arange(3.0),
        np.ones(3),
    )
    listed = rng.random((1000, 8000)) < 0.5
    forest = as_forest([Tree(*stump, categories={0: np.flatnonzero(own)}) for own in listed], 1)
    tracemalloc.start()
    plan_routing(forest.trees)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < forest.trees.set_codes.nbytes
    rows = np.arange(8000.0)[:, None]
    np.testing.assert_array_equal(forest.raw_output(rows)[:, 0], (2 - listed).sum(axis=0))


@pytest.mark.parametrize("has_background", [False, True])
def test_threads_that_share_out_the_sections_change_no_bit(has_background, builds, monkeypatch):
    _, forest, rows, _ = job(2, n_outputs=2)
    monkeypatch.setattr("gpushap_kernels.cpu.trees._SHARED_CYCLES", 0)
    monkeypatch.setattr(schedule, "SECTION_BYTES", 1)
    monkeypatch.setattr(
        schedule, "_choose", lambda costs, _: np.isfinite(costs) & (np.arange(len(costs)) > 2)
    )
    monkeypatch.setattr(schedule.Deferral, "serves", lambda _, n_rows: n_rows < len(rows))
    explainer = TreeExplainer(forest, rows[-40:] if has_background else None, device="cpu", n_jobs=2)
    few = explainer.shap_values(rows[:3])
    assert not builds
    np.testing.assert_array_equal(few, explainer.shap_values(rows)[:3])
    assert len(builds) > 2


@pytest.mark.parametrize("compiled", [[64], [32, 64]])
def test_float32_rows_beside_a_threshold_go_the_same_way_in_either_kernel(compiled, monkeypatch):
    monkeypatch.setattr("gpushap_kernels.cpu.routing._compiled_widths", lambda: compiled)
    cuts = np.array([-0.1, 0, 1e-45, 0.1, 1, 2.0**24 + 1])
    stump = {"left": [1, -1, -1], "right": [2, -1, -1], "feature": [0] * 3, "cover": [2, 1, 1]}
    trees = [Tree(**stump, threshold=[cut] * 3, value=[0, 1, 0], output=k) for k, cut in enumerate(cuts)]
    near = cuts.astype(np.float32)
    x = np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])[:, None]
    np.testing.assert_array_equal(as_forest(trees, 1, len(cuts)).raw_output(x), x.astype(float) <= cuts)
