import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import gpushap
from gpushap.batch import sources
from gpushap.cli.main import main
from gpushap.results.folder import Folder
from gpushap.results.loading import read_manifest
from gpushap_kernels.cuda import runtime
from tests.batch import shop

TABLE = shop.table()
JOB = ("explain", "model.json", "data.csv", "-o", "out")


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop.booster().save_model("model.json")
    TABLE.to_csv("data.csv", index=False)


@pytest.fixture
def quick(monkeypatch):
    """Spares the process in which a model file is tried."""
    monkeypatch.setattr(sources, "load_model", lambda path, allow_pickle: shop.forest())


def test_the_module_explains_a_model_file():
    done = subprocess.run([sys.executable, "-m", "gpushap", *JOB], capture_output=True, text=True, check=True)
    assert "Wrote 50 rows to out" in done.stderr
    assert_allclose(gpushap.load("out").values, shop.contributions(TABLE)[:, :-1], atol=1e-4)


def test_help_imports_nothing_heavy():
    script = "import sys, gpushap.cli.main, gpushap.cli.explain, gpushap.cli.info; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "pandas", "pyarrow"} & set(loaded.split())


def test_options_reach_the_job(quick):
    options = ["--keep", "id, age", "--keep", "count", "--top-k", "1", "--part-rows", "32", "--quiet"]
    options += ["--group", "who=region,age", "--pair", "who", "count", "--background", "data.csv"]
    done = run(*JOB, *options, "--precision", "float64", "--device", "cpu", "--n-jobs", "1")
    assert (done.exit_code, done.output) == (0, "")
    result = pd.read_parquet("out")
    assert list(result) == [
        *(
            "row",
            "id",
            "age",
            "count",
            "base_value",
            "prediction",
            "shap_unit price",
            "shap_count",
            "shap_who",
        ),
        *("interaction_who:count", "reason_1", "reason_1_shap"),
    ]
    assert result.shap_who.dtype == np.float64 and result.id[7] == "00007"
    assert read_manifest("out").part_rows == 32 and read_manifest("out").run["background"] == "data.csv"


def test_a_sampled_method_takes_its_budget_and_seed(quick):
    options = ["--method", "sampling", "--background", "data.csv", "--nsamples", "20", "--seed"]
    assert run(*JOB, *options, "3").exit_code == 0
    X = TABLE[shop.FEATURES]
    expected = gpushap.explain(shop.forest(), X, X, "sampling", nsamples=20, seed=3)
    assert_allclose(pd.read_parquet("out").stderr_age, expected.error_std[:, 3], rtol=1e-6)
    assert "already complete" in run(*JOB, *options, "3").output


def test_a_skops_file_loads_and_a_pickle_needs_its_flag(tmp_path):
    X = TABLE[["count", "unit price"]]
    model = Ridge().fit(X, shop.target(TABLE))
    skops.io.dump(model, "model.skops")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    refused = run("explain", "model.pkl", "data.csv", "-o", "out", "--background", "data.csv")
    assert refused.exit_code == 2 and "--allow-pickle" in refused.output
    for name, *flag in (["model.skops"], ["model.pkl", "--allow-pickle"]):
        assert (
            run("explain", name, "data.csv", "-o", f"{name}.out", "--background", "data.csv", *flag).exit_code
            == 0
        )
        assert_allclose(gpushap.load(f"{name}.out").values, model.coef_ * (X - X.mean()), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["absent.csv"], "there is no file or folder absent.csv"),
        (["--keep", "key"], "missing the column 'key'"),
        (["--interactions", "--top-pairs", "2"], "give only one of"),
        (["--group", "region,age"], "NAME=A,B"),
        (["--method", "kernel"], "background"),
        (["--method", "tree", "--seed", "1"], "does not take 'seed'"),
        (["--device", "cuda"], "no NVIDIA driver"),
    ],
)
def test_bad_input_gives_one_message_and_exit_code_2(options, message, quick, monkeypatch):
    monkeypatch.setattr(runtime, "probe", lambda: runtime.Probe(False, "no NVIDIA driver was found"))
    done = run(*JOB, *options)
    assert done.exit_code == 2 and message in done.output and not os.path.exists("out")


def test_a_missing_model_is_bad_input():
    done = run("explain", "absent.json", "data.csv", "-o", "out")
    assert done.exit_code == 2 and "absent.json: there is no such file" in done.output


def fill_the_disk():
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGINT), 130),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), 143),
        (fill_the_disk, 1),
    ],
)
def test_a_stopped_job_says_so_and_resumes(stop, code, quick, monkeypatch):
    write = Folder.write_part

    def write_and_stop(folder, number, *arguments):
        write(folder, number, *arguments)
        if number == 1:
            stop()

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write_part", write_and_stop)
        stopped = run(*JOB, "--part-rows", "5")
    assert stopped.exit_code == code and "run the same job again to resume" in stopped.output
    assert 10 <= len(gpushap.load("out", allow_unfinished=True)) < 50
    resumed = run(*JOB, "--part-rows", "5")
    assert resumed.exit_code == 0 and "Resuming out" in resumed.output
    assert_allclose(gpushap.load("out").values, shop.contributions(TABLE)[:, :-1], atol=1e-4)


@pytest.mark.parametrize(("usable", "kind"), [(True, "cuda"), (False, "cpu")])
def test_info_names_the_device_and_the_reason(usable, kind, monkeypatch):
    monkeypatch.setattr(runtime, "probe", lambda: runtime.Probe(usable, "the probe's reason"))
    assert f"Device:    {kind} (the probe's reason)" in run("info").output
    assert run("info", "--device", "cuda").exit_code == (0 if usable else 2)
