import io
import os
import pickle
import subprocess
import sys

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from shap import TreeExplainer as ImportedEarlier

import gpushap
from tests.integrations.samples import BACKGROUND, ROWS, X, assert_alike, fitted, handed_back, patched, served

KINDS = [kind for kind in vars(shap.explainers).values() if isinstance(kind, type)]


def members():
    return [dict(vars(kind)) for kind in [shap.Explainer, *KINDS]]


def test_undoing_restores_every_class_in_any_order():
    before = members()
    first, second = gpushap.patch_shap(), gpushap.patch_shap(n_jobs=1)
    first.undo()
    first.undo()
    assert members() != before
    second.undo()
    assert members() == before


def test_an_error_in_the_block_undoes_the_patch():
    before = members()
    with pytest.raises(ZeroDivisionError), gpushap.patch_shap():
        raise ZeroDivisionError
    assert members() == before


def test_a_bad_option_is_refused_and_patches_nothing():
    before = members()
    with pytest.raises(gpushap.InputError, match="n_jobs"):
        gpushap.patch_shap(n_jobs=0)
    assert members() == before


def test_an_old_shap_is_refused(monkeypatch):
    monkeypatch.setattr(shap, "__version__", "0.46.0")
    before = members()
    with pytest.raises(gpushap.GpushapError, match=r"needs shap 0\.47"):
        gpushap.patch_shap()
    assert members() == before


def test_the_latest_patch_chooses_the_device(host_gpu):
    with gpushap.patch_shap(device="cuda"):
        patched(lambda: shap.Explainer(fitted("forest"))(ROWS), device="cpu")
        assert not host_gpu.launches
        shap.Explainer(fitted("forest"))(ROWS)
        assert host_gpu.launches


class Subclass(shap.explainers.Tree):
    def shap_values(self, X):
        return super().shap_values(X=X, check_additivity=False)


@pytest.mark.parametrize("kind", [ImportedEarlier, shap.explainers.Tree, shap.Explainer, Subclass])
def test_aliases_earlier_imports_and_subclasses_are_served(kind):
    with gpushap.patch_shap(), served():
        explainer = kind(fitted("forest"))
        explainer.shap_values(ROWS)
    assert isinstance(explainer, ImportedEarlier) and isinstance(explainer, shap.Explainer)


def test_an_explainer_outlives_the_patch_and_pickles_without_gpushap():
    with gpushap.patch_shap():
        explainer = shap.Explainer(fitted("forest"), BACKGROUND)
        inside, stored = explainer(ROWS), pickle.dumps(explainer)
    assert b"gpushap" not in stored
    assert_alike(explainer(ROWS), inside, 1e-6)
    assert_alike(pickle.loads(stored)(ROWS), inside, 1e-6)


def test_shaps_own_save_and_load_work():
    def script():
        file = io.BytesIO()
        shap.ExactExplainer(fitted("linear").predict, BACKGROUND).save(file)
        file.seek(0)
        return shap.ExactExplainer.load(file)(ROWS)

    assert_alike(patched(script), script(), 1e-10)


def test_a_model_that_is_refitted_is_explained_as_it_is_now():
    from sklearn.linear_model import Ridge

    model = Ridge().fit(X, X.a)
    with gpushap.patch_shap():
        explainer = shap.ExactExplainer(model.predict, BACKGROUND)
        explainer(ROWS)
        model.fit(X, X.b)
        np.testing.assert_allclose(
            explainer(ROWS).values, (ROWS - BACKGROUND.mean()) * model.coef_, atol=1e-12
        )


def test_errors_are_shaps_own_and_a_reason_is_logged_once():
    with gpushap.patch_shap(), handed_back() as lines:
        explainer = shap.ExactExplainer(fitted("linear").predict, BACKGROUND)
        for _ in range(2):
            with pytest.raises(ValueError, match="It takes 32 masked evaluations"):
                explainer(ROWS, max_evals=5)
    assert len(lines) == 1


PLOTS = {
    "beeswarm": lambda e: shap.plots.beeswarm(e, show=False),
    "waterfall": lambda e: shap.plots.waterfall(e[0], show=False),
    "bar": lambda e: shap.plots.bar(e, show=False),
    "scatter": lambda e: shap.plots.scatter(e[:, "a"], color=e, show=False),
    "force": lambda e: shap.plots.force(e[0], matplotlib=True, show=False),
}


def pixels(plot, explanation):
    plt.switch_backend("agg")
    np.random.seed(0)
    PLOTS[plot](explanation)
    figure = plt.gcf()
    figure.set_dpi(40)
    figure.canvas.draw()
    image = np.array(figure.canvas.buffer_rgba())
    plt.close("all")
    return image


@pytest.mark.parametrize("plot", PLOTS)
def test_shaps_plots_draw_our_results_as_they_draw_its_own(plot):
    model, rows = fitted("forest"), X[:40]
    script = lambda: shap.Explainer(model)(rows)  # noqa: E731
    theirs = pixels(plot, script())
    assert theirs.std() > 0
    for ours in patched(script), gpushap.explain(model, rows, precision="float64").to_shap():
        assert (pixels(plot, ours) != theirs).mean() < 1e-3


SCRIPT = """
import sys
import neighbour
from shap import TreeExplainer
print(__name__, sys.argv[1:], hasattr(TreeExplainer.shap_values, "__wrapped__"))
sys.exit(3)
"""


def command(*arguments, cwd):
    line = [sys.executable, "-m", "gpushap.patch", *arguments]
    return subprocess.run(line, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    "start", [["folder/job.py"], ["--device", "cpu", "-m", "job"]], ids=["file", "module"]
)
def test_the_command_runs_a_script_as_python_would(tmp_path, start):
    (folder := tmp_path / "folder").mkdir()
    (folder / "neighbour.py").touch()
    (folder / "job.py").write_text(SCRIPT)
    done = command(*start, "--device", "x", "-h", cwd=folder if "-m" in start else tmp_path)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--device', 'x', '-h'] True\n")


def test_the_command_names_a_missing_script(tmp_path):
    done = command("absent.py", cwd=tmp_path)
    assert done.returncode == 2 and "no script 'absent.py'" in done.stderr


def test_joblibs_workers_can_be_patched():
    def report():
        import shap

        return os.getpid(), hasattr(shap.TreeExplainer.shap_values, "__wrapped__")

    with joblib.parallel_config("loky", initializer=gpushap.patch_shap):
        [(process, is_patched)] = joblib.Parallel(2)([joblib.delayed(report)()])
    assert is_patched and process != os.getpid()
