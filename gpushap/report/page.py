"""Puts the report's sections into a page, and writes it."""

import os
from pathlib import Path
from typing import Any

from gpushap.analysis.blocks import Output, Result, blocks
from gpushap.analysis.survey import survey
from gpushap.errors import GpushapError, InputError
from gpushap.runtime.storage import locate

_SAMPLE_ROWS = 5000


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    *,
    output: Output = None,
    title: str | None = None,
    by: Any = None,
    before: Result | None = None,
) -> Path:
    """Writes a page about a result folder or an Explanation, and returns the page's path.

    Of several outputs, the page is about `output`: by default the second of two, or else the first.
    `by` adds a section on cohorts, as in `importance`, and `before` one on the `drift` since that result.
    """
    try:
        import jinja2

        from gpushap.report.comparisons import comparisons
        from gpushap.report.sections import sections
    except ModuleNotFoundError as error:
        raise GpushapError(f'a report needs {error.name}: install gpushap with its "plot" extra') from error
    if not locate(path).is_local:
        raise InputError(f"the report must go to a local file, not to {locate(path)}")
    page = Path(path)
    _check_destination(page, result)
    if output is None:
        names = next(blocks(result)).output_names or ["0"]
        output = names[len(names) == 2]
    compared = comparisons(result, output, by, before)
    found = survey(result, output, _SAMPLE_ROWS, pairs=True)
    folder = locate(result) if isinstance(result, str | os.PathLike) else None
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gpushap.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        title=title or ("Attributions" + (f": {folder.name}" if folder else "")),
        n_rows=found.n_rows,
        n_features=len(found.ranking),
        output=next(iter(found.sample.output_names or ()), None),
        scale=found.sample.scale,
        caveat=found.sample.caveat,
        sections=sections(found, folder, compared),
    )
    _write_whole(page, html)
    return page


def _check_destination(page: Path, result: Result) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"the report must go to a file whose name ends in .html, not to {page}")
    if not page.parent.is_dir():
        raise InputError(f"the report cannot be written: there is no folder {page.parent}")
    if isinstance(result, str | os.PathLike) and locate(page).lies_in(locate(result)):
        raise InputError(f"write the report outside {result}: a result folder must hold only its own files")


def _write_whole(page: Path, html: str) -> None:
    """An earlier report survives if this one cannot be finished."""
    draft = page.with_name(f".{page.name}.{os.getpid()}")
    try:
        draft.write_text(html, encoding="utf-8")
        draft.replace(page)
    finally:
        draft.unlink(missing_ok=True)
