"""The report's sections on cohorts and on drift, each of which reads the result once more."""

from functools import partial
from typing import Any

import pandas as pd

from gpushap import plots
from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.drift import drift, summary_of
from gpushap.analysis.importance import importance
from gpushap.plots.style import CATEGORIES, list_height
from gpushap.plots.wording import cohort_name, number
from gpushap.report.parts import Section, Table, draw
from gpushap.validation import find_name

_LISTED, _TABULATED = 10, 100


def comparisons(result: Result, output: Output, by: Any, before: Result | None) -> list[Section]:
    found = [] if before is None else [_drift(drift(before, result, output=output))]
    return found if by is None else [_cohorts(importance(result, by=by), output, by), *found]


def _cohorts(table: pd.DataFrame, output: Any, by: Any) -> Section:
    if table.columns.nlevels > 1:
        names = list(table.columns.unique("output"))
        table = table.xs(names[find_name(output, names, "output")], axis=1, level="output")
    lines = [
        [cohort_name(name), f"{rows:,}", _leading(column)]
        for (name, column), rows in zip(table.items(), table.attrs["rows"], strict=True)
    ]
    height = 1.3 + min(len(table), _LISTED) * (0.16 + 0.16 * min(table.shape[1], len(CATEGORIES)))
    which = f" of {by}" if isinstance(by, str) else ""
    return Section(
        "cohorts",
        "Cohorts",
        f"How far each feature moves a prediction, on average, in each cohort{which}.",
        wide=[draw(partial(plots.cohorts, table, _LISTED), (10.0, height), "Importance by cohort")],
        tables=[Table(["Cohort", "Rows", "Most important features"], lines, (1,))],
    )


def _leading(column: pd.Series) -> str:
    return ", ".join(f"{name} ({number(value)})" for name, value in column.nlargest(3).items())


def _drift(table: pd.DataFrame) -> Section:
    def with_error(row: pd.Series, name: str) -> str:
        return f"{number(row[name])} ± {number(row[f'{name}_se'], scale=10 * row[f'{name}_se'])}"

    lines = [
        [str(name), *(with_error(row, each) for each in ("mean_change", "importance_change", "distance"))]
        for name, row in table[:_TABULATED].iterrows()
    ]
    size, captions = (
        (5.8, list_height(min(len(table), _LISTED))),
        {"change": "Means", "distribution": "Spread"},
    )
    header = ["Feature", "Change in the mean", "Change in importance", "Distance between the distributions"]
    return Section(
        "drift",
        "Drift",
        summary_of(table),
        tiles=[
            draw(partial(plots.drift, table, kind, _LISTED), size, f"Drift: {kind}", text)
            for kind, text in captions.items()
        ],
        tables=[Table(header, lines, (1, 2, 3), "The largest changes, with their standard errors")],
    )
