import errno
import json
import multiprocessing
import os
import random
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier

import gpushap
from gpushap import Background, InputError
from gpushap.batch.fingerprints import of_value
from gpushap.batch.recipe import Recipe
from gpushap.models.trees import Tree, flatten
from gpushap.results.folder import Folder
from gpushap.results.loading import read_manifest
from tests.batch import shop

TABLE = shop.table()
X = TABLE[shop.FEATURES]


@pytest.fixture
def run(tmp_path):
    TABLE.assign(margin=np.arange(50) / 7).to_parquet(tmp_path / "data.parquet", row_group_size=12)
    TABLE.to_csv(tmp_path / "data.csv", index=False)

    def run(folder="out", model=None, data="data.parquet", **options):
        options = {"part_rows": 8, "device": "cpu"} | options
        gpushap.explain_file(model or shop.forest(), tmp_path / data, tmp_path / folder, **options)
        return tmp_path / folder

    return run


def test_a_job_gives_xgboosts_values_in_the_promised_columns(run, device):
    folder = run(device=device)
    result = pd.read_parquet(folder)
    assert list(result) == ["row", "base_value", "prediction", *(f"shap_{name}" for name in shop.FEATURES)]
    assert_allclose(result.iloc[:, 3:], shop.contributions(TABLE)[:, :-1], atol=1e-4)
    assert_allclose(result.prediction, shop.booster().predict(X), atol=1e-4)
    loaded = gpushap.load(folder)
    assert (loaded.device, loaded.method) == (device, "tree")
    pd.testing.assert_frame_equal(loaded.inputs.astype(object), X.astype(object))


def test_all_gpus_work_at_once_and_give_the_parts_of_one(run, host_gpu, monkeypatch):
    alone = shop.files_of(run("alone", device="cuda", part_rows=9))
    host_gpu.n_devices, meeting, explain = 3, threading.Barrier(3, timeout=60), Recipe.explain

    def in_step(recipe, explainer, part):
        if threading.current_thread() is not threading.main_thread():
            meeting.wait()
        return explain(recipe, explainer, part)

    monkeypatch.setattr(Recipe, "explain", in_step)
    assert shop.files_of(run(device="auto", all_gpus=True, part_rows=9)) == alone
    assert {launch.device for launch in host_gpu.launches} == {0, 1, 2}


def test_all_gpus_give_xgboosts_values(run, cuda):
    assert_allclose(
        gpushap.load(run(device=cuda, all_gpus=True)).values, shop.contributions(TABLE)[:, :-1], atol=1e-4
    )


@pytest.mark.parametrize("options", [{"device": "cpu"}, {"device": "auto", "workers": 2}])
def test_all_gpus_is_refused_where_it_would_be_ignored(run, options):
    with pytest.raises(InputError, match="all_gpus"):
        run(all_gpus=True, **options)


def test_several_outputs_repeat_kept_columns_and_rank_their_own_reasons(run):
    result = pd.read_parquet(run(model=shop.forest(3), keep=["id"], top_k=2))
    expected = shop.contributions(TABLE, 3)[..., :-1].reshape(150, 4)
    assert result.id.tolist() == TABLE.id.repeat(3).tolist() and result.output.tolist() == list("012") * 50
    assert_allclose(result.filter(regex="^shap_"), expected, atol=1e-5)
    for line, values in zip(result.itertuples(), expected, strict=True):
        first, second = np.argsort(-abs(values), kind="stable")[:2]
        assert (line.reason_1, line.reason_2) == (shop.FEATURES[first], shop.FEATURES[second])
        assert line.reason_2_shap == pytest.approx(values[second], abs=1e-5)


def test_interactions_whole_chosen_or_strongest(run):
    expected = shop.contributions(TABLE, pred_interactions=True)[:, :-1, :-1]
    assert_allclose(gpushap.load(run("all", interactions=True)).values, expected, atol=1e-4)
    chosen = pd.read_parquet(run("chosen", interactions=[("age", "region")]))
    assert_allclose(chosen["interaction_age:region"], expected[:, 3, 2], atol=1e-4)
    i, j = np.unravel_index(np.triu(abs(expected).mean(0), 1).argmax(), (4, 4))
    strongest = gpushap.load(run("strongest", interactions=1))
    assert strongest.pairs == [(shop.FEATURES[i], shop.FEATURES[j])]
    assert_allclose(strongest.pair_values[:, 0], expected[:, i, j], atol=1e-4)


def test_a_background_may_be_a_file_or_a_weighted_table(run, tmp_path):
    from_file = gpushap.load(run("file", background=tmp_path / "data.csv", groups={"who": ["region", "age"]}))
    assert_allclose(from_file.base_values, shop.booster().predict(X).mean(), rtol=1e-5)
    assert from_file.feature_names == ["unit price", "count", "who"]
    weighted = gpushap.load(run("table", background=Background(X[:3], [0, 0, 2])))
    assert_allclose(weighted.base_values, shop.booster().predict(X)[2], rtol=1e-5)
    assert_allclose(weighted.values[2], 0, atol=1e-5)


def test_offsets_and_targets_come_from_their_columns(run, tmp_path):
    margins = shop.contributions(TABLE, offset=np.arange(50) / 7, output_margin=True)
    assert_allclose(pd.read_parquet(run(offset="margin")).prediction, margins, atol=1e-4)
    rows, y = X[["count", "age"]], np.where(shop.target(TABLE) > 50, "high", "low")
    model = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5).fit(rows, y)
    rows.assign(y=y).to_csv(tmp_path / "labelled.csv")
    folder = run("loss", model, "labelled.csv", background=rows, model_output="log_loss", target="y")
    losses = -np.log(model.predict_proba(rows)[np.arange(50), (y == "low").astype(int)])
    assert_allclose(pd.read_parquet(folder).prediction, losses, atol=1e-5)


def test_a_cell_that_the_model_refuses_is_numbered_in_the_whole_table(run, tmp_path):
    TABLE.assign(region=["EU"] * 41 + ["Mars"] * 9).to_parquet(tmp_path / "new.parquet")
    with pytest.raises(InputError, match=r"row 41 .*'region': 'Mars'"):
        run(data="new.parquet")
    assert len(gpushap.load(tmp_path / "out", allow_unfinished=True)) == 40
    with pytest.raises(InputError, match=r"row 41 .*'region': 'Mars'"):
        run("slow", data="new.parquet", interactions=True)
    assert not shop.files_of(tmp_path / "slow")
    assert len(gpushap.load(run("slow", interactions=True))) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 5}, "only 4 features"),
        ({"top_k": -1}, "top_k must be a whole number"),
        ({"keep": ["id", "id"]}, "two columns named 'id'"),
        ({"keep": ["key"]}, "missing the column 'key'"),
        ({"features": ["a", "b", "c", "d"]}, "names its features"),
        ({"text": ["age"]}, "--text does not apply"),
        ({"target": "margin"}, "log_loss"),
        ({"encoding": "klingon"}, "not the name of a text encoding"),
        ({"decimal": ","}, "only to CSV"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one of them"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_before_the_folder_is_made(options, message, run, tmp_path):
    with pytest.raises(InputError, match=message):
        run(**options)
    assert not (tmp_path / "out").exists()


def stop_at_sync(monkeypatch, count, error):
    calls, fsync = iter(range(10**6)), os.fsync

    def failing(descriptor):
        if next(calls) == count:
            raise error
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)


@pytest.mark.parametrize("data", ["data.parquet", "data.csv"])
def test_a_full_disk_at_any_write_loses_no_finished_part(data, run, tmp_path, monkeypatch):
    unbroken = shop.files_of(run("unbroken", data=data, part_rows=25))
    for count in range(6):  # the manifest twice, and two files for each part
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            stop_at_sync(patch, count, OSError(errno.ENOSPC, "No space left on device"))
            run(f"out{count}", data=data, part_rows=25)
        finished = {path: path.stat() for path in (tmp_path / f"out{count}").glob("*.parquet")}
        assert len(finished) == max(count - 1, 0) // 2
        with pytest.raises(InputError, match=r"unfinished|no _manifest"):
            gpushap.load(tmp_path / f"out{count}")
        folder = run(f"out{count}", data=data, part_rows=25)
        assert shop.files_of(folder) == unbroken and read_manifest(folder).rows == 50
        assert all(path.stat().st_mtime_ns == before.st_mtime_ns for path, before in finished.items())


def test_killed_jobs_resume_to_the_bytes_of_an_unbroken_one(run, tmp_path):
    shop.table(2000).to_parquet(tmp_path / "long.parquet", row_group_size=300)
    context, folder, rng = multiprocessing.get_context("forkserver"), tmp_path / "out", random.Random(0)
    context.set_forkserver_preload(["gpushap.batch.job", "gpushap_kernels.cpu.trees", "scipy.linalg"])
    unbroken = shop.files_of(run("unbroken", data="long.parquet", part_rows=20))
    for kill in range(1, 4):
        arguments = (shop.forest(), tmp_path / "long.parquet", folder)
        job = context.Process(
            target=gpushap.explain_file, args=arguments, kwargs={"part_rows": 20, "device": "cpu"}
        )
        job.start()
        while job.is_alive() and len(list(folder.glob("*.parquet"))) < 10 * kill:
            time.sleep(0.002)
        time.sleep(rng.random() / 100)
        job.kill()
        job.join()
        assert job.exitcode in (-9, 0)
    assert shop.files_of(run(data="long.parquet", part_rows=20)) == unbroken


def test_a_second_run_remakes_only_what_is_missing(run, tmp_path):
    whole = shop.files_of(folder := run())
    stamps = {path: path.stat().st_mtime_ns for path in folder.glob("*.parquet")}
    (tmp_path / "data.parquet").rename(tmp_path / "moved.parquet")
    run(data="moved.parquet", n_jobs=1)
    lost = [folder / "part-00000002.parquet", folder / "part-00000006.parquet"]
    lost[0].unlink()
    (folder / "_details/part-00000006.arrow").unlink()
    assert shop.files_of(run(data="moved.parquet")) == whole and len(gpushap.load(folder)) == 50
    assert {path for path, stamp in stamps.items() if path.stat().st_mtime_ns != stamp} == set(lost)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": shop.forest(3)}, "the model has changed"),
        ({"data": "edited.parquet"}, r"\(the data has changed\)"),
        ({"background": X[1:6]}, r"\(the background has changed\)"),
        ({"background": Background(X[:5], [1, 1, 1, 1, 2])}, "the background has changed"),
        ({"top_k": 1}, "top_k was 0 and is now 1"),
        ({"precision": "float64"}, "precision was .* and is now 'float64'"),
    ],
)
def test_another_jobs_folder_is_refused_and_left_alone(change, message, run, tmp_path):
    TABLE.assign(age=[*TABLE.age[:-1], 1]).to_parquet(tmp_path / "edited.parquet")
    folder = run(background=X[:5])
    (folder / "part-00000003.parquet").unlink()
    before = shop.files_of(folder), read_manifest(folder)
    with pytest.raises(InputError, match=message):
        run(**{"background": X[:5]} | change)
    assert (shop.files_of(folder), read_manifest(folder)) == before


def test_another_release_does_not_resume_a_job(run):
    path = run() / "_manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"gpushap_version": "0.0.1"}))
    with pytest.raises(InputError, match=r"gpushap was 0\.0\.1"):
        run()


def test_a_folder_in_other_use_is_refused(run, tmp_path):
    with Folder(tmp_path / "busy").locked(), pytest.raises(InputError, match="another job is writing"):
        run("busy")
    with pytest.raises(InputError, match="holds other files"):
        run(".")
    with pytest.raises(InputError, match="is a file"):
        run("data.csv")
    gpushap.load(run()).save(tmp_path / "saved")
    with pytest.raises(InputError, match="holds a saved explanation"):
        run("saved")


def test_data_that_changes_under_a_job_stops_it(run, tmp_path, monkeypatch):
    write = Folder.write_manifest

    def write_and_edit(folder, manifest):
        write(folder, manifest)
        TABLE[::-1].to_csv(tmp_path / "data.csv", index=False)

    monkeypatch.setattr(Folder, "write_manifest", write_and_edit)
    with pytest.raises(InputError, match="changed while it was being read"):
        run(data="data.csv")
    assert not shop.files_of(tmp_path / "out")


def test_a_log_gets_plain_lines_of_progress(run, capsys):
    run()
    printed = capsys.readouterr().err
    assert printed.startswith("8 of 50 rows (16%), ") and printed.endswith(" left\n") and "\r" not in printed
    run("quiet", progress=False)
    assert not capsys.readouterr().err


def test_the_stored_result_of_the_first_release_still_opens():
    folder = os.path.join(os.path.dirname(__file__), "..", "results", "stored", "version-1")
    e = gpushap.load(folder)
    assert (e.feature_names, e.output_names, e.pairs) == (["x", "kind"], ["low", "high"], [("x", "kind")])
    assert_array_equal(e.values, np.arange(12).reshape(3, 2, 2))
    assert_array_equal(e.error_std, e.values / 8)
    assert_array_equal(e.pair_values, -e.values[:, :1])
    assert e.data.tolist() == [[1.5, "a"], [2.5, "b"], [3.5, "a"]] and e.converged.tolist() == [
        True,
        False,
        True,
    ]
    assert pd.read_parquet(folder).prediction.tolist() == [2.5, 4.5, 10.5, 12.5, 18.5, 20.5]


def test_trees_with_categories_keep_the_fingerprint_that_released_jobs_hold():
    tree = Tree([1, -1, -1], [2, -1, -1], [0, 0, 0], [0, 0, 0], [0, 1, 2], [2, 1, 1], categories={0: [1, 5]})
    released = "4607f84033b74eee6ce31db249c27b71ea00f04e5e1e906829ab5f22b12b9e6f"
    assert of_value(flatten([tree], 1, 1, (0.0, 0.0), False)) == released


def test_a_model_that_rounds_in_another_way_resumes_its_job_and_another_model_does_not(run):
    def job(factor):
        return run(model=lambda rows: rows["count"] * factor, background=X[:5], precision="float64")

    (job(1) / "part-00000003.parquet").unlink()
    with pytest.raises(InputError, match="the model has changed"):
        job(1.001)
    assert len(gpushap.load(job(1 + 1e-9))) == 50
