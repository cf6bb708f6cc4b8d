"""Each tree kernel against brute force, and the launcher's tiles, streams, memory and run-time check."""

import gc
import threading
from unittest import mock

import numpy as np
import pytest

from gpushap import TreeExplainer
from gpushap.errors import DeviceError
from gpushap_kernels.cuda import programs, runtime
from gpushap_kernels.cuda import trees as engine
from gpushap_kernels.plans import interventional as interventional_plan
from tests import oracles
from tests.cuda import jobs

ROUTES = [(route, marginal) for route in ("tables", "entries") for marginal in (False, True)]
ROUTES += [("walk", False), ("interventional", True)]
routes = pytest.mark.parametrize(("route", "marginal"), ROUTES)
precisions = pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float64", 1e-10)])


@routes
@precisions
@pytest.mark.parametrize("seed", range(4))
def test_values_and_interactions_match_brute_force(cuda, route, marginal, precision, tolerance, seed):
    trees, forest, rows, background = jobs.random_job(seed, features=6, depth=6)
    data = background if marginal else None
    worth = jobs.worth(trees, 2, rows, data)
    with jobs.forced(route, (True, True, False), on_chip=seed % 2, tiny=seed // 2):
        explainer = TreeExplainer(forest, data, device=cuda, precision=precision)
        oracles.assert_close(explainer.shap_values(rows), oracles.shapley_values(worth), tolerance)
        pairs = explainer.shap_interaction_values(rows)
    oracles.assert_close(pairs, oracles.interaction_values(worth), tolerance)


@routes
def test_paths_of_ten_players_and_vector_leaves_match_brute_force(cuda, route, marginal):
    rng = np.random.default_rng(0)
    trees = [jobs.random_tree(rng, 10, 23, width=3, stop=None)]
    rows, data = jobs.random_rows(rng, 2, 10), -np.abs(jobs.random_rows(rng, 3, 10)) * 3 if marginal else None
    with jobs.forced(route):
        pairs = TreeExplainer(jobs.forest_of(trees, 10, 3), data, device=cuda).shap_interaction_values(rows)
    oracles.assert_close(pairs, oracles.interaction_values(jobs.worth(trees, 3, rows, data)))


@precisions
@pytest.mark.parametrize("marginal", [False, True])
def test_a_path_of_150_players_gives_the_closed_form(cuda, marginal, precision, tolerance):
    size, share = 150, 0.99
    node = np.arange(2 * size + 1)
    left = np.where((node % 2 == 0) & (node < 2 * size), node + 1, -1)
    cover = share ** (node // 2) * np.where(node % 2, 1 - share, 1)
    tree = jobs.Tree(
        left, np.where(left < 0, -1, left + 1), node // 2 % size, 0 * node, node == 2 * size, cover
    )
    data = -np.ones((1, size)) if marginal else None
    explainer = TreeExplainer(jobs.forest_of([tree], size), data, device=cuda, precision=precision)
    each = (1 if marginal else 1 - share**size) / size  # by symmetry
    oracles.assert_close(explainer.shap_values(np.ones((1, size))), np.full((1, size), each), tolerance)


@pytest.mark.parametrize(("link", "outputs"), [("logistic", 1), ("softmax", 3)])
def test_each_tile_is_rescaled_with_its_own_rows(cuda, link, outputs, monkeypatch):
    monkeypatch.setattr(engine, "MOST_ROWS", 32)
    monkeypatch.setattr(interventional_plan, "BACKGROUND_ROWS", 2)
    trees, forest, rows, background = jobs.random_job(outputs=outputs, rows=70, link=link)
    offset = np.random.default_rng(1).normal(size=(70, outputs))
    gpu, cpu = (TreeExplainer(forest, background, "probability", device=name) for name in (cuda, "cpu"))
    result = gpu(rows, offset=offset)
    oracles.assert_close(result.values, cpu.shap_values(rows, offset=offset))
    odds = np.exp(jobs.expectation(trees, outputs, rows) + offset)
    chance = odds / (odds.sum(axis=1, keepdims=True) + (outputs == 1))
    oracles.assert_close(result.values.sum(axis=1) + result.base_values, chance.squeeze())


@routes
def test_a_row_gets_the_same_bits_in_any_batch_from_either_side(cuda, route, marginal, monkeypatch):
    _, forest, rows, background = jobs.random_job(rows=200, n_trees=9)

    def explain(rows, **options):
        with jobs.forced(route, tiny=True, **{"kept": (True,) * 3, **options}):
            return TreeExplainer(forest, background if marginal else None, device=cuda).shap_values(rows)

    whole = explain(rows)
    monkeypatch.setattr(engine, "MOST_ROWS", 64)
    assert isinstance(whole, np.ndarray)
    np.testing.assert_array_equal(explain(rows[137:138]), whole[137:138])
    np.testing.assert_array_equal(explain(np.asfortranarray(rows), on_chip=False), whole)
    np.testing.assert_array_equal(explain(rows, kept=(True, False, True)), whole)
    on_device = explain(runtime.to_device(rows), kept=(False,) * 3)
    assert runtime.is_device_array(on_device)
    np.testing.assert_array_equal(runtime.to_host(on_device), whole)


def test_more_sums_than_a_grid_is_high_are_all_read_out(cuda, monkeypatch):
    monkeypatch.setattr(runtime, "MOST_GRID_HEIGHT", 2)
    trees, forest, rows, _ = jobs.random_job()
    with jobs.forced("walk", tiny=True):
        pairs = TreeExplainer(forest, device=cuda).shap_interaction_values(rows)
    oracles.assert_close(pairs, oracles.interaction_values(jobs.worth(trees, 2, rows)))


@pytest.mark.parametrize("route", ["tables", "walk"])
def test_thousands_of_features_stay_in_shared_memory_and_one_row_fills_many_blocks(host_gpu, route):
    _, forest, rows, _ = jobs.random_job(features=3000, depth=6, n_trees=100, rows=1)
    with jobs.forced(route):
        values = TreeExplainer(forest, device="cuda").shap_values(rows)
    oracles.assert_close(values, TreeExplainer(forest, device="cpu").shap_values(rows))
    (launch,) = (launch for launch in host_gpu.launches if launch.name == f"run_{route}")
    assert launch.grid[1] >= 8 and "-DON_CHIP=1" in launch.options


@pytest.mark.parametrize(
    ("route", "output"), [("tables", "raw"), ("walk", "raw"), ("interventional", "probability")]
)
def test_a_small_gpu_takes_more_tiles_and_gives_the_same_bits(host_gpu, route, output):
    _, forest, rows, background = jobs.random_job(rows=3000, depth=3, link="softmax")

    def explain():
        host_gpu.launches.clear()
        with jobs.forced(route, on_chip=False):
            data = background if route == "interventional" else None
            values = TreeExplainer(forest, data, output, device="cuda").shap_values(rows)
        return values, sum(launch.name == "encode" for launch in host_gpu.launches)

    whole, _ = explain()
    host_gpu.memory.total = host_gpu.memory.peak // 2
    tiled, tiles = explain()
    assert tiles > 2
    np.testing.assert_array_equal(tiled, whole)


@pytest.mark.parametrize(("memory", "lacking"), [(3000, "the model"), (60_000, "the smallest batch of rows")])
def test_a_gpu_that_is_too_small_says_for_what(host_gpu, memory, lacking):
    _, forest, rows, _ = jobs.random_job()
    host_gpu.memory.total = memory
    with pytest.raises(DeviceError, match=f"{lacking} needs .* of GPU memory"):
        TreeExplainer(forest, device="cuda").shap_values(rows)


def test_a_result_too_large_for_the_device_is_refused_before_any_launch(host_gpu):
    _, forest, rows, _ = jobs.random_job(rows=10_000)
    host_gpu.memory.total = 1_000_000
    with pytest.raises(DeviceError, match=r"the result needs 2\.0 MB"):
        TreeExplainer(forest, device="cuda").shap_interaction_values(runtime.to_device(rows))
    assert not host_gpu.launches


def test_the_model_is_copied_once_and_freed_with_its_explainer(host_gpu):
    _, forest, rows, _ = jobs.random_job()
    explainer, rows = TreeExplainer(forest, device="cuda"), np.tile(rows, (100, 1))
    explainer(rows)
    assert host_gpu.memory.used > 0
    with mock.patch.object(programs.Program, "to_device", side_effect=AssertionError):
        explainer(rows)
    del explainer
    gc.collect()
    assert host_gpu.memory.used == 0


@pytest.mark.parametrize(("n_jobs", "threads"), [(1, 2), (3, 3)])
def test_host_tiles_are_on_several_threads_and_streams_at_once(host_gpu, monkeypatch, n_jobs, threads):
    _, forest, rows, _ = jobs.random_job(rows=64 * threads)
    whole = TreeExplainer(forest, device="cuda").shap_values(rows)
    meeting, compute = threading.Barrier(threads, timeout=60), engine._Round.compute
    monkeypatch.setattr(engine, "MOST_ROWS", 32)
    monkeypatch.setattr(engine._Round, "compute", lambda *arguments: (meeting.wait(), compute(*arguments))[1])
    host_gpu.launches.clear()
    np.testing.assert_array_equal(
        TreeExplainer(forest, device="cuda", n_jobs=n_jobs).shap_values(rows), whole
    )
    assert len({launch.stream for launch in host_gpu.launches}) == threads


def test_an_error_leaves_no_copy_under_way(host_gpu, monkeypatch):
    monkeypatch.setattr(engine, "MOST_ROWS", 32)
    monkeypatch.setattr(engine, "read_out", mock.Mock(side_effect=KeyboardInterrupt))
    _, forest, rows, _ = jobs.random_job(rows=200)
    with pytest.raises(KeyboardInterrupt):
        TreeExplainer(forest, device="cuda")(rows)
    assert host_gpu.launches and not any(launch.stream.pending for launch in host_gpu.launches)


@pytest.mark.parametrize("marginal", [False, True])
def test_the_entries_of_a_few_rows_have_the_bits_of_whole_tables(cuda, marginal, monkeypatch):
    monkeypatch.setattr(engine, "MOST_ROWS", 32)
    _, forest, rows, background = jobs.random_job(rows=70)
    results = []
    for route in ("tables", "entries"):
        with jobs.forced(route, (True, False)):
            explainer = TreeExplainer(forest, background if marginal else None, device=cuda)
            results.append(explainer.shap_interaction_values(rows))
    np.testing.assert_array_equal(*results)


def spoil(monkeypatch, fault):
    run = programs.Program.run
    monkeypatch.setattr(programs.Program, "run", lambda *arguments: fault(run(*arguments)))


@routes
@pytest.mark.parametrize("fault", [lambda lines: lines * 1.001, lambda lines: lines * np.nan])
def test_a_wrong_kernel_is_an_error_every_time(cuda, route, marginal, fault, monkeypatch):
    _, forest, rows, background = jobs.random_job()
    spoil(monkeypatch, fault)
    with jobs.forced(route):
        explainer = TreeExplainer(forest, background if marginal else None, device=cuda)
        for given in (rows, runtime.to_device(rows)):
            with pytest.raises(DeviceError, match="disagrees with the CPU"):
                explainer(given)


def test_a_much_larger_batch_is_checked_again(cuda, monkeypatch):
    _, forest, rows, _ = jobs.random_job(rows=200)
    spoil(monkeypatch, lambda lines: lines * (runtime.xp().arange(lines.shape[1]) < 128))
    explainer = TreeExplainer(forest, device=cuda)
    explainer(rows[:1])
    with pytest.raises(DeviceError, match="for row 132"):
        explainer(rows)
