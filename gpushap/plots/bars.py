"""Importance bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.importance import importance
from gpushap.analysis.survey import Survey, survey
from gpushap.plots import style, wording
from gpushap.validation import whole_number


def bar(
    result: Result | Survey, max_display: int = 15, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """Each feature's mean absolute attribution over all rows. Outputs are stacked, unless one is chosen."""
    whole_number("max_display", max_display)
    title = "mean |attribution|"
    if output is None:
        table = pd.DataFrame(result.by_output if isinstance(result, Survey) else importance(result))
    else:
        found = survey(result, output, 1)
        table, title = found.ranking.to_frame(), style.value_label(found.sample, title)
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
    ax.set_xlim(0, 1.14 * totals[0] or 1)
    if len(shown) < len(table):
        rest = wording.number(totals[len(shown) :].sum())
        style.note(ax, wording.features_remark(len(shown), len(table)), f"the others sum to {rest}")
    return ax


def _fewer_outputs(table: pd.DataFrame) -> pd.DataFrame:
    """No more outputs than there are colours: the slightest are added together."""
    count = len(style.CATEGORIES) - 1
    if table.shape[1] <= count + 1:
        return table
    largest = table.sum().nlargest(count).index
    rest = table.drop(columns=largest)
    return table[largest].assign(**{f"({rest.shape[1]} others)": rest.sum(axis=1)})
