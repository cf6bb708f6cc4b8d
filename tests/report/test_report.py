import base64
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap.cli.main import main
from tests.analysis.results import AWKWARD, mixed, result

SECTIONS = [
    "Importance",
    "Summary",
    "Dependence",
    "Clusters",
    "Relations",
    "Notable rows",
    "How the run was made",
]
TITLE = "</title><i>Q&A</i>"
TINY = result(np.array([[1.0, 2]]))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    mixed(200, AWKWARD).save(folder / "result")
    arguments = ["report", str(folder / "result"), "-o", str(folder / "page.html"), "--title", TITLE]
    run = CliRunner().invoke(main, arguments)
    assert run.exit_code == 0, run.output
    return folder / "page.html"


@pytest.fixture
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        program = shutil.which("chromium") or shutil.which(driver.chromium.executable_path)
        if program is None:
            pytest.skip("Chromium is not installed")
        yield driver.chromium.launch(executable_path=program)


def test_a_browser_shows_the_whole_page_from_one_file_with_names_as_text(page, browser):
    tab, events = browser.new_page(), []
    for kind in ("dialog", "console", "pageerror"):
        tab.on(kind, lambda event: events.append(event))
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.goto(page.as_uri())
    assert events == [page.as_uri()]
    assert tab.title() == tab.inner_text("h1") == TITLE
    assert tab.locator("h2").all_inner_texts() == SECTIONS
    assert tab.locator("script, i").count() == 0
    assert tab.locator("#importance td:nth-child(2)").all_text_contents() == AWKWARD
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 15 and min(widths) > 0
    tab.set_viewport_size({"width": 375, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_pictures_hold_names_as_text(page):
    first = re.search(r"base64,([^\"]+)", page.read_text(encoding="utf-8"))[1]
    texts = {node.text for node in ElementTree.fromstring(base64.b64decode(first)).findall(".//{*}text")}
    assert set(AWKWARD[:3]) <= texts


def test_the_figures_are_those_of_the_result(page):
    e, html = mixed(200), page.read_text(encoding="utf-8")
    totals = e.values.sum(axis=(1, 2))
    assert f"Row {totals.argmax()}: the highest prediction" in html
    assert f"Row {totals.argmin()}: the lowest prediction" in html
    assert f">{np.abs(e.values[:, 0].sum(axis=1)).mean():.2f}<" in html
    assert f">{gpushap.feature_relations(e).synergy.loc['age', 'size']:.1%}<" in html


def test_a_bare_result_of_one_row_gets_the_same_page_twice(tmp_path):
    e = replace(TINY, diagnostics={"converged": np.array([False])})
    first, second = (
        gpushap.write_report(e, tmp_path / name).read_text("utf-8") for name in ("a.html", "b.html")
    )
    assert first == second
    assert "Relations" not in first and "nothing to plot against" in first
    assert "<td>Rows short of the tolerance</td><td>1</td>" in first


@pytest.mark.parametrize(("output", "named"), [(None, "yes"), ("no", "no")])
def test_the_page_says_which_output_it_is_about(output, named, tmp_path):
    e = result(np.array([[[1.0, 7]]]), outputs=["no", "yes"])
    html = gpushap.write_report(e, tmp_path / "page.html", output=output).read_text("utf-8")
    assert f"<strong>{named}</strong>" in html
    assert (">7.00<" in html) == (named == "yes")


def test_a_jobs_page_names_its_data_and_options(tmp_path):
    X = mixed(20).inputs[["size"]]
    X.to_parquet(tmp_path / "sizes.parquet")
    model = DecisionTreeRegressor(max_depth=2).fit(X, X["size"])
    gpushap.explain_file(model, tmp_path / "sizes.parquet", tmp_path / "result", top_k=1)
    html = gpushap.write_report(tmp_path / "result", tmp_path / "page.html").read_text("utf-8")
    assert all(fact in html for fact in ("sizes.parquet", "top_k = 1", "Fingerprint of the model"))


@pytest.mark.parametrize(
    ("folder", "name", "message"),
    [
        ("result", "data.csv", "ends in .html"),
        ("result", "absent/page.html", "no folder"),
        ("result", "result/page.html", "outside"),
        ("absent", "page.html", "no such folder"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(folder, name, message, tmp_path):
    TINY.save(tmp_path / "result")
    for kept in ("data.csv", "page.html"):
        (tmp_path / kept).write_text("kept")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.write_report(tmp_path / folder, tmp_path / name)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
