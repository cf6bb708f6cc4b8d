"""Importance bars."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpushap.analysis.blocks import Output, blocks, one_output
from gpushap.analysis.importance import importance
from gpushap.analysis.survey import Survey, survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.changes import cohorts
from gpushap.plots.finishing import plot
from gpushap.plots.ordering import feature_order
from gpushap.results.arithmetic import alike
from gpushap.results.explanation import Explanation, all_on_host, as_explanation, with_all_axes
from gpushap.validation import whole_number


@plot()
def bar(
    result: Any,
    max_display: int = 15,
    *,
    order: Any = None,
    output: Output = None,
    ax: Axes | None = None,
) -> Axes:
    """Each feature's mean absolute attribution over all rows. Outputs are stacked, unless one is chosen.

    A reduction such as `e.mean(0)` is drawn as it is. Cohorts, or a dict of results, are set side by side.
    """
    whole_number("max_display", max_display)
    if isinstance(named := getattr(result, "cohorts", result), Mapping):
        return _side_by_side(named, max_display, order, output, ax)
    if _is_reduced(result):
        return _side_by_side({"": result}, max_display, order, output, ax)
    found = survey(result, output, 1) if output is not None or isinstance(result, Survey) else None
    first = next(blocks(result)) if found is None else found.sample
    if found is not None and output is not None:
        table = found.ranking.to_frame()
    else:
        table = pd.DataFrame(importance(result) if found is None else found.by_output)
        first = replace(first, output_names=None)
    title = style.value_label(first, "mean |attribution|")
    table = table if order is None else table.loc[feature_order(order, first.feature_names)]
    shown, totals = _fewer_outputs(table.iloc[:max_display]), table.sum(axis=1).to_numpy()
    ax = style.prepare(ax, style.list_height(len(shown)))
    lines, starts = np.arange(len(shown)), (shown.cumsum(axis=1) - shown).to_numpy()
    bars = [
        ax.barh(lines, shown.iloc[:, k], 0.7, starts[:, k], color=colour, edgecolor="white", linewidth=0.5)[0]
        for k, colour in enumerate(style.CATEGORIES[: shown.shape[1]])
    ]
    for line in range(len(shown)):
        style.write(ax, wording.number(totals[line]), (totals[line], line), (4, 0))
    if len(bars) > 1:
        style.legend(ax, bars, wording.short_names(shown.columns, 20), "output")
    style.list_features(ax, wording.short_names(table.index, chosen=lines))
    style.label(ax.xaxis, title)
    ax.set_xlim(0, 1.14 * totals[: len(shown)].max() or 1)
    if len(shown) < len(table):
        rest = wording.number(totals[len(shown) :].sum())
        style.note(ax, wording.features_remark(len(shown), len(table)), f"the others sum to {rest}")
    return ax


def _is_reduced(e: Any) -> bool:
    return isinstance(e, Explanation) and e.operation is not None and "row" not in e.axes


def _side_by_side(
    named: Mapping[Any, Any], max_display: int, order: Any, output: Output, ax: Axes | None
) -> Axes:
    given = list(map(as_explanation, named.values()))
    if not given:
        raise InputError("there are no cohorts to draw")
    rows = [one_output(with_all_axes(all_on_host(alike(given[0], e))), output) for e in given]
    columns = [
        pd.Series(own.values[0], own.feature_names) if _is_reduced(e) else importance(own)
        for e, own in zip(given, rows, strict=True)
    ]
    table = pd.concat(columns, axis=1).set_axis(list(named), axis=1)
    ranked = table.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index
    table = table.loc[ranked if order is None else feature_order(order, rows[0].feature_names)]
    title = style.value_label(rows[0], "attribution" if _is_reduced(given[0]) else "mean |attribution|")
    table.attrs = {"title": title, "rows": [len(e) * ("row" in e.axes) for e in given]}
    ax = cohorts(table, max_display, ax=ax)
    if list(named) == [""] and (legend := ax.get_legend()):
        legend.remove()
    return ax


def _fewer_outputs(table: pd.DataFrame) -> pd.DataFrame:
    """No more outputs than there are colours: the slightest are added together."""
    count = len(style.CATEGORIES) - 1
    if table.shape[1] <= count + 1:
        return table
    largest = table.sum().nlargest(count).index
    rest = table.drop(columns=largest)
    return table[largest].assign(**{f"({rest.shape[1]} others)": rest.sum(axis=1)})
