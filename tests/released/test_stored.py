"""What release 4a39647 pickled or left half done opens, and the same calls give the same values."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpushap
from tests.oracles import assert_close
from tests.released import cases

STORED = Path(__file__).with_name("4a39647")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((STORED / "objects.pickle").read_bytes())


@pytest.mark.parametrize("origin", ["pickled", "pickled again", "made anew"])
def test_explainers_give_what_they_gave(stored, origin):
    explainers, results, _ = stored
    if origin != "pickled":
        explainers = cases.explainers() if origin == "made anew" else pickle.loads(pickle.dumps(explainers))
    for name, old in results.items():
        new = explainers[name](cases.ROWS)
        assert (new.feature_names, new.method) == (old.feature_names, old.method)
        assert_close(new.values, old.values)
        assert_close(new.base_values, old.base_values)


def test_pickled_explanations_are_indexed_and_saved_like_new_ones(stored, tmp_path):
    for name, old in stored[1].items():
        old[:, :1].save(tmp_path / name)
        assert_close(
            gpushap.load(tmp_path / name).to_frame().prediction, old.base_values + old.values.sum(axis=1)
        )


def test_analyses_open_and_are_made_alike(stored):
    for name, (new, _) in cases.analyses().items():
        old, field, numbers = stored[2][name]
        assert type(old) is type(new)
        np.testing.assert_array_equal(getattr(old, field), numbers)
        assert_close(getattr(new, field), numbers)


@pytest.mark.parametrize("name", cases.JOBS)
def test_a_stopped_job_resumes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    first = Path(name, "part-00000000.parquet").read_bytes()
    assert cases.run_job(name) == 7 and Path(name, "part-00000000.parquet").read_bytes() == first
    model, options = cases.JOBS[name]
    expected = gpushap.explain(model, cases.X[:7], interactions=options.get("interactions", False))
    assert_close(gpushap.load(name).values, expected.values)
