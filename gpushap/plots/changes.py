"""Plots that set results side by side: cohorts, and two periods."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.validation import require_choice, whole_number


@plot()
def cohorts(table: pd.DataFrame, max_display: int = 10, *, ax: Axes | None = None) -> Axes:
    """A bar for each feature and cohort, from `gpushap.importance(result, by=...)` for one output."""
    if not isinstance(table, pd.DataFrame) or table.columns.nlevels > 1:
        raise InputError("expected the result of importance(result, by=...), for one output")
    title = table.attrs.get("title") or style.with_scale("mean |attribution|", table.attrs.get("scale"))
    sizes, count = np.array(table.attrs.get("rows", ())), table.shape[1]
    sizes = sizes if len(sizes) == count else np.zeros(count, int)
    kept = np.sort(np.argsort(-sizes, kind="stable")[: len(style.CATEGORIES)])
    shown = table.iloc[: whole_number("max_display", max_display), kept].to_numpy()
    ax, height, bars = style.prepare(ax, 1.3 + len(shown) * (0.16 + 0.16 * len(kept))), 0.8 / len(kept), []
    for k, colour in enumerate(style.CATEGORIES[: len(kept)]):
        lines = np.arange(len(shown)) - 0.4 + height * (k + 0.5)
        bars.append(ax.barh(lines, shown[:, k], height, color=colour, edgecolor="white", linewidth=0.5)[0])
        for line, value in zip(lines, shown[:, k], strict=True):
            style.write(ax, wording.number(value), (max(value, 0), line), (4, 0), fontsize=7.5)
    ax.margins(x=0.14)
    names = wording.short_names(map(wording.cohort_name, table.columns), 40, kept)
    style.legend(
        ax,
        bars,
        [name + f" ({size:,} rows)" * bool(size) for name, size in zip(names, sizes[kept], strict=True)],
    )
    style.list_features(ax, wording.short_names(table.index, chosen=range(len(shown))))
    style.label(ax.xaxis, title)
    largest = f"the {len(kept)} largest of {count:,} cohorts" * (len(kept) < count)
    style.note(ax, wording.features_remark(len(shown), len(table)), largest)
    return ax


@plot()
def drift(
    table: pd.DataFrame, kind: str = "change", max_display: int = 15, *, ax: Axes | None = None
) -> Axes:
    """From `gpushap.drift`: each mean attribution's "change", or its "distribution" before and after."""
    require_choice("kind", kind, ("change", "distribution"))
    if not isinstance(table, pd.DataFrame) or "mean_change" not in table:
        raise InputError(f"expected the result of drift, not a {type(table).__name__}")
    ranked = table if kind == "change" else table.sort_values("distance", ascending=False, kind="stable")
    shown = ranked[: whole_number("max_display", max_display)]
    ax, lines = style.prepare(ax, style.list_height(len(shown))), np.arange(len(shown))
    if kind == "change":
        change, margins = (
            shown["mean_change"].to_numpy(),
            style.Z95 * shown["mean_change_se"].fillna(0).to_numpy(),
        )
        ax.barh(lines, change, 0.66, color=[style.RAISES if each > 0 else style.LOWERS for each in change])
        ax.errorbar(change, lines, xerr=margins, fmt="none", color=style.INK, capsize=2, linewidth=1)
        for line, value in enumerate(change):
            style.write(ax, wording.number(value, signed=True), (max(value + margins[line], 0), line), (5, 0))
        ax.margins(x=0.14)
        title, remark = "change in the mean attribution", "error bars are 95% intervals"
    else:
        marks: list[Any] = [
            ax.errorbar(
                shown[f"mean_{when}"],
                lines + shift,
                xerr=shown[f"std_{when}"],
                fmt=mark,
                color=colour,
                markersize=4,
            )
            for when, shift, mark, colour in (
                ("before", -0.15, "o", style.MUTED),
                ("after", 0.15, "s", style.RAISES),
            )
        ]
        style.legend(ax, marks, ["before", "after"])
        title, remark = "attribution", "means and standard deviations"
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    style.list_features(ax, wording.short_names(ranked.index, chosen=lines))
    style.label(ax.xaxis, style.with_scale(title, table.attrs.get("scale"), table.attrs.get("output")))
    style.note(ax, wording.features_remark(len(shown), len(table), "most changed"), remark)
    return ax
