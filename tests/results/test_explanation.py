import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier

import gpushap
from gpushap import InputError, TreeExplainer, plots
from tests.models.zoo import ZOO


@pytest.fixture(scope="module")
def explanation():
    case = ZOO["lightgbm_multiclass"]()
    return TreeExplainer(case.model, feature_names=list("abcd"))(case.rows)


@pytest.mark.parametrize(
    "key",
    [3, -1, slice(2, 7), [5, 1], np.arange(12) % 3 == 0, (slice(None), 2), (..., 1), (4, slice(1, 3), 0), []],
)
def test_indexing_follows_the_values(explanation, key):
    np.testing.assert_array_equal(explanation[key].values, explanation.values[key])


def test_indexing_by_name_keeps_the_parts_together(explanation):
    part = explanation[[5, 1], ["d", "b"], "2"]
    assert (part.feature_names, part.output_names, part.row_numbers.tolist()) == (["d", "b"], ["2"], [5, 1])
    np.testing.assert_array_equal(part.values, explanation.values[[5, 1]][:, [3, 1], 2])
    np.testing.assert_array_equal(part.data, explanation.data[[5, 1]][:, [3, 1]])
    np.testing.assert_array_equal(part.base_values, explanation.base_values[[5, 1], 2])


def test_iteration_gives_each_row(explanation):
    np.testing.assert_array_equal([row.values for row in explanation], explanation.values)


@pytest.mark.parametrize("key", [12, (0, "z"), (0, 0, 3), (0, 0, 0, 0)])
def test_an_index_that_names_nothing_is_refused(explanation, key):
    with pytest.raises(IndexError):
        explanation[key]


def test_shap_gets_the_same_arrays(explanation):
    theirs = explanation.to_shap()
    assert (theirs.feature_names, list(theirs.output_names)) == (list("abcd"), ["0", "1", "2"])
    for name in ("values", "base_values", "data"):
        np.testing.assert_array_equal(getattr(theirs, name), getattr(explanation, name))


FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), range(100, 140), list("abc"))
FOREST = RandomForestClassifier(4, max_depth=3, random_state=0).fit(FRAME, FRAME.a * FRAME.b > FRAME.c)


@pytest.mark.parametrize("interactions", [False, True])
def test_some_of_the_features_still_state_the_models_prediction(interactions, tmp_path):
    whole, expected = TreeExplainer(FOREST)(FRAME, interactions=interactions), FOREST.predict_proba(FRAME)

    def of(e, names):
        return e[:, names, names] if interactions else e[:, names]

    whole.save(tmp_path / "whole")
    of(whole, ["c", "a"]).save(tmp_path / "part")
    for part in (
        of(whole, ["b"]),
        of(whole, "b"),
        of(of(whole, ["a", "b"]), ["b"]),
        gpushap.load(tmp_path / "whole", features=["b"]),
        gpushap.load(tmp_path / "part"),
        gpushap.load(tmp_path / "part", features="a"),
    ):
        np.testing.assert_allclose(part.to_frame().prediction, expected.ravel(), atol=1e-6)
        np.testing.assert_allclose(part[3, ..., 1].to_frame().prediction, expected[3, 1], atol=1e-6)
        typical = gpushap.cluster(part, 1, output=1).typical
        np.testing.assert_allclose(typical.to_frame().prediction, expected[:, 1].mean(), atol=1e-6)
    assert of(whole, ["c", "b", "a"]).omitted is None and gpushap.load(tmp_path / "whole").omitted is None


@pytest.mark.parametrize("plot", ["waterfall", "force", "break_down"])
def test_a_plot_of_some_features_ends_at_the_same_prediction(plot):
    row = gpushap.BreakDownExplainer(FOREST, FRAME)(FRAME.iloc[0])[:, 1]

    def stated(e):
        texts = [
            text
            for text in getattr(plots, plot)(e, ax=Figure().subplots()).texts
            if text.get_weight() == "bold"
        ]
        return float(texts[-1].get_text().split()[-1])

    assert stated(row[["b"]]) == pytest.approx(FOREST.predict_proba(FRAME[:1])[0, 1], abs=0.006)


@pytest.mark.parametrize("kind", [gpushap.LimeExplainer, gpushap.BreakDownExplainer])
def test_a_loaded_results_diagnostics_are_indexed_like_a_fresh_ones(kind, tmp_path):
    e = kind(FOREST, FRAME)(FRAME[:3])
    e.save(tmp_path / "whole")
    e[:, "c"].save(tmp_path / "one")
    fresh = e[:, ["c"], 1].diagnostics
    assert {array.shape for array in fresh.values()} <= {(3,), (3, 1)}
    for loaded in (
        gpushap.load(tmp_path / "whole"),
        gpushap.load(tmp_path / "whole", features=["c", "a"]),
        gpushap.load(tmp_path / "one"),
    ):
        np.testing.assert_equal(dict(loaded[:, ["c"], 1].diagnostics), dict(fresh))


def test_a_boolean_series_goes_by_its_index_or_is_refused():
    e, mask = TreeExplainer(FOREST)(FRAME), FRAME.a > 0
    wanted = np.flatnonzero(mask).tolist()
    for same in (mask, mask[::-1], mask.reindex(range(200), fill_value=True), mask.reset_index(drop=True)):
        assert e[same].row_numbers.tolist() == wanted
    assert e[:, pd.Series([True, False, False], list("cab"))].feature_names == ["c"]
    unindexed = TreeExplainer(FOREST)(FRAME.to_numpy())
    assert unindexed[mask].row_numbers.tolist() == wanted
    for result, unclear in (
        (e, mask.set_axis(range(101, 141))),
        (unindexed, mask.reset_index(drop=True)[::-1]),
    ):
        with pytest.raises(InputError, match="index"):
            result[unclear]
