"""Joining results, cohorts and drift."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpushap
from gpushap import Explanation, InputError
from gpushap.cli.main import main
from tests.models.wrapped import SHOPS, X, Y, xgb

MODEL, LATER = xgb().fit(X, Y), X[:300].assign(age=X.age + 0.5)
OLD, NEW = gpushap.explain(MODEL, X), gpushap.explain(MODEL, LATER.iloc[:, ::-1])
REGION = SHOPS.tenure.astype(object).mask(X.debt > 1)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("gpushap.analysis.blocks.BLOCK_CELLS", 200)
    monkeypatch.setattr("gpushap.results.folder._MOST_PART_ROWS", 128)


@pytest.fixture
def folders(tmp_path):
    for name, rows in (("old", X), ("new", LATER)):
        rows.assign(region=REGION).to_parquet(tmp_path / f"{name}.parquet")
        gpushap.explain_file(
            MODEL, tmp_path / f"{name}.parquet", tmp_path / name, keep="region", part_rows=90, top_k=1
        )
    return tmp_path / "old", tmp_path / "new"


def test_results_join_by_their_features_names():
    both = gpushap.concat([OLD, NEW, OLD[3]])
    assert_array_equal(both.values, np.vstack([OLD.values, NEW.values[:, ::-1], OLD.values[3]]))
    assert_array_equal(both.data, np.vstack([X, LATER, X[3:4]]))


def test_folders_join_into_a_folder_with_all_their_columns(folders, tmp_path):
    gpushap.concat(folders, tmp_path / "both")
    expected = pd.concat(map(pd.read_parquet, folders), ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "both"), expected)
    assert_array_equal(gpushap.load(tmp_path / "both").data, gpushap.concat(folders).data)


@pytest.mark.parametrize("join", [gpushap.concat, lambda pair: gpushap.drift(*pair)])
@pytest.mark.parametrize(
    ("other", "cause"),
    [(replace(NEW, scale="log"), "different scales"), (NEW[:, :3], "only one of them has 'age'")],
)
def test_unlike_results_are_refused(join, other, cause):
    with pytest.raises(InputError, match=cause):
        join([OLD, other])


def test_importance_by_cohort_is_a_grouped_mean(folders):
    expected = pd.DataFrame(abs(OLD.values), columns=X.columns).groupby(REGION, dropna=False).mean().T
    for result, by in [
        (OLD, REGION),
        (OLD, list(REGION)),
        (folders[0], "region"),
        (folders[0], REGION.to_numpy()),
    ]:
        table = gpushap.importance(result, by=by)
        assert list(table.index) == list(gpushap.importance(OLD).index) and list(table.columns[:5]) == list(
            "vwxyz"
        )
        assert_allclose(table.loc[X.columns], expected, rtol=1e-5)
        assert table.attrs["rows"][-1] == REGION.isna().sum()
    for by, cause in [("nothing", "kept column named 'nothing'"), (REGION[:9], "400 rows")]:
        with pytest.raises(InputError, match=cause):
            gpushap.importance(folders[0], by=by)


def test_drift_has_the_textbook_figures(folders):
    for table in (gpushap.drift(OLD, NEW), gpushap.drift(*folders)):
        assert table.index[0] == "age"
        assert_allclose(
            table.mean_change.sum(), MODEL.predict(LATER).mean() - MODEL.predict(X).mean(), rtol=1e-5
        )
        for name, row in table.iterrows():
            old, new = (e[:, name].values.astype(float) for e in (OLD, NEW))
            for kind, change in (("mean", np.asarray), ("importance", np.abs)):
                welch = stats.ttest_ind(change(new), change(old), equal_var=False).statistic
                assert_allclose(row[f"{kind}_change"] / row[f"{kind}_change_se"], welch, rtol=1e-4)
            assert_allclose(
                [row.distance, row.std_after],
                [stats.ks_2samp(old, new).statistic, new.std(ddof=1)],
                rtol=1e-5,
            )


def test_the_errors_of_drift_are_its_spread_over_samples(monkeypatch):
    monkeypatch.setattr("gpushap.analysis.blocks.BLOCK_CELLS", 10**6)
    rng = np.random.default_rng(0)
    table = gpushap.drift(
        Explanation(rng.normal(size=(2000, 400))), Explanation(rng.normal(0.5, 2, (1000, 400)))
    )
    for name in ("mean_change", "importance_change", "distance"):
        assert table[name].std() == pytest.approx(table[f"{name}_se"].mean(), rel=0.15)


def test_an_unknown_scale_is_taken_on_trust_with_a_warning():
    with pytest.warns(UserWarning, match="does not record its scale"):
        assert gpushap.drift(replace(OLD, scale=None), NEW).attrs["scale"] == "prediction"


def test_the_commands_state_the_drift(folders, tmp_path):
    old, new = map(str, folders)
    printed = CliRunner().invoke(main, ["drift", old, new, "--top", "1"]).output
    assert "on 400 rows" in printed and "age" in printed and "debt" not in printed
    facts = json.loads(CliRunner().invoke(main, ["drift", old, new, "--json"]).output)
    assert facts["features"][0]["mean_change"] == pytest.approx(
        gpushap.drift(OLD, NEW).mean_change.iloc[0], rel=1e-5
    )
    page = tmp_path / "page.html"
    assert (
        CliRunner()
        .invoke(main, ["report", new, "--before", old, "--by", "region", "-o", str(page)])
        .exit_code
        == 0
    )
    assert all(
        words in page.read_text()
        for words in ('id="cohorts"', 'id="drift"', "units of the model's prediction")
    )
