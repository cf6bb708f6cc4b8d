"""`forest_from_trees`, and importers that other packages register."""

import dataclasses
import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import gpushap
from gpushap import Tree, forest_from_trees
from gpushap.models import plugins
from gpushap.models.importing import import_forest, is_tree_model
from tests.models.predicting import raw_output
from tests.oracles import assert_close

STUMP = Tree([1, -1, -1], [2, -1, -1], [0, 0, 0], [0.1, 0, 0], [0, 10, 20], [4, 1, 3])
BY_SHOP = Tree([1, -1, -1], [2, -1, -1], [1, 0, 0], [0, 0, 0], [0, 1, 3], [2, 1, 1], categories={0: [1]})


def test_an_additive_forest_has_the_closed_form():
    forest = forest_from_trees([STUMP, BY_SHOP], ["x", "shop"], intercept=5, categories={"shop": ["a", "b"]})
    explanation = gpushap.explain(forest, pd.DataFrame({"shop": ["b", "new"], "x": [0.1, 1]}), device="cpu")
    assert_close(explanation.values, [[-1, -7.5], [1, 2.5]])
    assert_close(explanation.base_values, [24.5, 24.5])


def test_values_are_rounded_to_the_dtype_first():
    assert raw_output(forest_from_trees([STUMP], 1), [0.1]) == 10
    assert raw_output(forest_from_trees([STUMP], 1, dtype="float32"), [0.1]) == 20


def test_outputs_are_counted_from_the_trees():
    one_each = forest_from_trees([STUMP, dataclasses.replace(STUMP, output=2)], 1, intercept=1, classes="abc")
    assert (raw_output(one_each, [0]).tolist(), one_each.output_names) == ([[11, 1, 11]], ("a", "b", "c"))
    vector = forest_from_trees([dataclasses.replace(STUMP, value=[[0, 0], [1, 2], [3, 4]])], 1)
    assert raw_output(vector, [1]).tolist() == [[3, 4]]


def test_predict_is_held_to_the_thresholds():
    forest_from_trees([STUMP], 1, predict=lambda X: np.where(X <= 0.1, 10, 20))
    with pytest.raises(gpushap.ModelError, match="do not give its own predictions"):
        forest_from_trees([STUMP], 1, predict=lambda X: np.where(X < 0.1, 10, 20))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"trees": []}, "one or more gpushap.Tree"),
        ({"trees": STUMP}, "one or more gpushap.Tree"),
        ({"trees": [{}]}, "one or more gpushap.Tree"),
        ({"trees": [dataclasses.replace(STUMP, blank_is_missing=True)]}, "only NaN is missing"),
        ({"features": 0}, "positive number"),
        ({"features": "ab"}, "distinct names"),
        ({"features": ["a", "a"]}, "distinct names"),
        ({"features": 1}, "not among the model's 1"),
        ({"intercept": "high"}, "must be numeric"),
        ({"link": "probit"}, "link must be one of"),
        ({"link": "softmax"}, "several outputs"),
        ({"dtype": "float16"}, "dtype must be one of"),
        ({"classes": [1, 2, 3]}, "3 classes"),
        ({"output_names": ["a", "b"]}, "2 output names"),
        ({"categories": {"shop": ["a"]}}, "'shop', which is not a feature"),
        ({"categories": {1: ["a", "a"]}}, "without repeats"),
        ({"categories": {1: ["a"]}}, "code 1 for feature 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(options, fault):
    with pytest.raises(gpushap.GpushapError, match=fault):
        forest_from_trees(**{"trees": [STUMP, BY_SHOP], "features": 2} | options)


LIBRARY = """
import gpushap

class Stump:
    pass

def to_forest(model):
    tree = gpushap.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0, 10, 20], [4, 1, 3])
    return gpushap.forest_from_trees([tree], 1)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the package `stumps` with the given entry points, and imports it."""

    def install(*entries):
        (tmp_path / "stumps.py").write_text(LIBRARY)
        (info := tmp_path / "stumps-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stumps\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("\n".join(["[gpushap.importers]", *entries]))
        monkeypatch.syspath_prepend(tmp_path)
        plugins._entries.cache_clear()
        return importlib.import_module("stumps")

    yield install
    sys.modules.pop("stumps")
    plugins._entries.cache_clear()


def test_an_installed_importer_serves_its_class_and_subclasses(install):
    stumps = install("stumps.Stump = stumps:to_forest", "absent.Model = absent:never_loaded")
    model = type("Child", (stumps.Stump,), {})()
    assert not is_tree_model(object())
    assert_close(gpushap.explain(model, np.array([[0.0], [1.0]]), device="cpu").values, [[-7.5], [2.5]])


@pytest.mark.parametrize(
    ("targets", "fault"),
    [
        (["stumps:gone"], "stumps:gone for stumps.Stump cannot be loaded"),
        (["builtins:str"], "returned a str"),
        (["stumps:to_forest", "builtins:str"], "More than one importer"),
    ],
)
def test_a_broken_importer_is_named(install, targets, fault):
    stumps = install(*(f"stumps.Stump = {target}" for target in targets))
    with pytest.raises(gpushap.ModelError, match=fault):
        import_forest(stumps.Stump())
