"""shap's PartitionExplainer gives the same answers under the patch."""

import numpy as np
import pandas as pd
import pytest
import shap

import gpushap

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(14, 5)), columns=list("abcde"))
IMAGES, TEXTS = RNG.random((3, 2, 2, 2)), ["not a good day", "good, very good", "so bad"]


def numbers(X):
    X = np.asarray(X).reshape(len(X), -1)
    return np.stack([X[:, :3].prod(axis=1) + X[:, 4], np.sin(X.sum(axis=1)), X[:, 0]], axis=1)


def words(texts):
    return np.array([[t.count("good") * (1 - 2 * ("not" in t)) - ("bad" in t), len(t)] for t in texts], float)


def image_masker():
    pytest.importorskip("cv2")
    return shap.maskers.Image("blur(3,3)", (2, 2, 2))


CASES = {
    "table": (numbers, lambda: shap.maskers.Partition(TABLE[4:]), TABLE[:4]),
    "text": (words, shap.maskers.Text, TEXTS),
    "constant": (numbers, lambda: shap.maskers.Image(np.full((2, 2, 2), 0.5)), IMAGES),
    "blur": (numbers, image_masker, IMAGES),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("form", ["all", "scalar", "ranked"])
def test_the_same_result_in_the_same_form(case, form, caplog):
    function, masker, X = CASES[case]
    calls = []

    def model(X):
        calls.append(len(X))
        return function(X)[:, 0] if form == "scalar" else function(X)

    def explain():
        calls.clear()
        names = list("xyz")[: function(X).shape[1]] if form == "ranked" else None
        outputs = shap.Explanation.argsort.flip[:2] if form == "ranked" else None
        return shap.PartitionExplainer(model, masker(), output_names=names)(X, outputs=outputs, silent=True)

    theirs, their_samples = explain(), sum(calls)
    with gpushap.patch_shap():
        ours = explain()
    assert not caplog.records
    assert sum(calls) < their_samples + len(X)  # shap shares a constant image's base value among the rows
    assert ours.shape == theirs.shape
    for name in ("values", "base_values", "hierarchical_values", "clustering"):
        for own, other in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            np.testing.assert_allclose(own, other, atol=1e-9)
    for name in ("data", "feature_names", "output_names"):
        assert repr(getattr(ours, name)) == repr(getattr(theirs, name))


def test_a_fixed_context_stays_with_shap(caplog):
    explainer = shap.PartitionExplainer(words, shap.maskers.Text())
    expected = explainer(TEXTS, fixed_context=1).values[0]
    with gpushap.patch_shap():
        np.testing.assert_allclose(explainer(TEXTS, fixed_context=1).values[0], expected)
    assert "fixed_context" in caplog.text
