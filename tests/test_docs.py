"""The manual's examples run, its links lead somewhere, and its API reference is current."""

import importlib.util
import re
import runpy
from pathlib import Path

import dask.dataframe
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import gpushap
from gpushap_kernels.cuda import runtime
from tests.oracles import assert_close

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: blocks
    for name, page in PAGES.items()
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}
# FACET's example runs in consumers/test_facet.py and Spark's in spark/test_frames.py.
# shapiq needs Python 3.12.
OPTIONAL = ("facet", "shapiq", "torch")


def setting(page):
    """The names and files that a page's examples take for granted."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(240, 4)), columns=["age", "income", "air_time", "celsius"])
    if page == "relations":
        table["kelvin"] = table.celsius + 273.15
    if page == "trees":
        table["region"] = pd.Categorical(rng.choice(["north", "south"], len(table)))
        table[["is_red", "is_green", "is_blue"]] = np.eye(3)[rng.integers(3, size=len(table))]
    target, X = table.age * table.income + table.celsius, table[:30]
    options = {"n_estimators": 5, "max_depth": 3, "enable_categorical": True}
    model = xgboost.XGBRegressor(**options).fit(table, target)
    model.save_model("model.json")
    Path("loans").mkdir()
    X.assign(loan_id=range(30)).to_parquet("loans/2025.parquet")
    for folder in {"plots": ["results"], "report": ["results"], "result-format": ["result"]}.get(page, ()):
        gpushap.explain(model, X).save(folder)
    return {
        **{module.__name__: module for module in (gpushap, pd, dask, joblib)},
        **{item.__name__: item for item in (make_pipeline, RandomForestRegressor, LinearRegression)},
        **dict.fromkeys(["X", "X_test"], X),
        **dict.fromkeys(["y", "y_test"], target[:30]),
        **dict.fromkeys(["X_train", "background"], table),
        "model": model,
        "classifier": xgboost.XGBClassifier(**options).fit(table, target > 0),
        "weights": rng.random(len(table)),
        "features": list(table),
    }


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's examples in order, and gives the names that they made."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(page, **names):
        names |= setting(page)
        for block in EXAMPLES[page]:
            if all(importlib.util.find_spec(name) for name in OPTIONAL if name in block):
                exec(compile(block, str(PAGES[page]), "exec"), names)
        return names

    yield run
    plt.close("all")


@pytest.mark.parametrize("page", sorted(EXAMPLES.keys() - {"gpu", "models", "spark", "tutorial"}))
def test_a_pages_examples_run(page, run):
    run(page)


def test_the_examples_for_a_gpu_run(cuda, run):
    assert run("gpu", cupy=runtime.xp())["explainer"].settings.device == cuda


def test_the_custom_trees_give_the_stated_values(run):
    assert_close(run("models")["values"], [[-7.5, 0], [2.5, 0]])


def test_what_the_tutorial_concludes_is_true(run):
    names = run("tutorial")
    model, X, e = names["model"], names["X_test"], names["e"]
    assert len(names["loans"]) == 4454
    assert_close(names["log_odds"], model.predict(X, output_margin=True))
    assert X.Seniority.corr(pd.Series(e[:, "Seniority"].values, X.index)) < -0.5
    assert names["full"] > 0.8 and abs(names["full"] - names["short"]) < 0.01
    assert all(Path(name).stat().st_size for name in ("applicant.png", "report.html"))


def test_the_api_reference_is_current():
    generated = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert PAGES["api"].read_text(encoding="utf-8") == generated, "run python docs/make_api.py"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_a_file_and_a_heading(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
