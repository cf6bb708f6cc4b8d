"""The summary plot: a swarm of dots for each feature."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.columns import Column, column_of
from gpushap.analysis.survey import Survey, survey
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.ordering import ordered
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

_BINS = 150
_NAMED_CATEGORIES = 12
_MARKS: dict[str, dict[str, Any]] = {
    "category": {"marker": "s", "color": style.CATEGORIES[3]},
    "missing": {"marker": "x", "color": style.MISSING},
    "no value": {"marker": "o", "color": style.MISSING},
}


@plot()
def beeswarm(
    result: Result | Survey,
    max_display: int = 15,
    *,
    order: Any = None,
    output: Output = None,
    max_rows: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each row and feature, placed by its attribution and coloured by the feature's value.

    Features are ranked on all rows, or by `order`. With more than `max_rows`, the dots are a random sample.
    """
    whole_number("max_display", max_display)
    found = ordered(survey(result, output, max_rows), order)
    rows, features = found.sample[:max_rows], found.leading(max_display)
    ax = style.prepare(ax, style.list_height(len(features)) + 0.3)
    values = rows.values[:, features].astype(np.float64)
    low = min(values.min(), 0)
    span = max(values.max(), 0) - low or 1
    ax.set_xlim(low - 0.04 * span, low + 1.04 * span)
    kinds: set[str] = set()
    for line, feature in enumerate(features):
        x, column = values[:, line], column_of(rows, feature)
        kinds |= _draw_dots(ax, x, line + _offsets((x - low) / span, column.missing), column)
        if column.labels:
            _name_categories(ax, x, line, column, span)
    ax.axvline(0, color=style.MUTED, linewidth=0.8, zorder=0.8)
    ax.grid(axis="y", color=style.GRID, linewidth=0.5)
    style.list_features(ax, wording.short_names(rows.feature_names, chosen=features))
    style.label(ax.xaxis, style.value_label(rows))
    _draw_keys(ax, kinds)
    remarks = (
        wording.rows_remark(len(rows), found.n_rows),
        wording.features_remark(len(features), len(found.ranking)),
    )
    style.note(ax, *remarks)
    return ax


def _offsets(places: Array, missing: Array) -> Array:
    """Spreads dots that share a place, from 0 to 1, around their line. Missing values go lowest."""
    bins = pd.Series(missing).groupby(np.round(places * _BINS))
    rank, crowd = bins.rank("first").to_numpy() - 1, bins.transform("size").to_numpy()
    # The square root keeps the shape of the tails visible beside a crowded centre.
    return (rank - (crowd - 1) / 2) / crowd * 0.8 * np.sqrt(crowd / max(crowd.max(), 8))


def _draw_dots(ax: Axes, x: Array, y: Array, column: Column) -> set[str]:
    """Returns the kinds of dots that were drawn."""
    common: dict[str, Any] = {"s": 14 if len(x) <= 500 else 6, "rasterized": len(x) > 500}
    known, kinds = ~column.missing, set()
    if not known.any():
        ax.scatter(x, y, linewidths=0, **_MARKS["no value"], **common)
        return {"no value"}
    if column.labels is None:
        shades = style.central_range(column.numbers)(column.numbers[known])
        style.shaded_dots(ax, x[known], y[known], shades, **common)
        kinds.add("number")
    else:
        ax.scatter(x[known], y[known], linewidths=0, alpha=0.5, **_MARKS["category"], **common)
        kinds.add("category")
    if not known.all():
        ax.scatter(x[~known], y[~known], linewidths=0.7, **_MARKS["missing"], **common)
        kinds.add("missing")
    return kinds


def _name_categories(ax: Axes, x: Array, line: int, column: Column, span: float) -> None:
    """Writes common categories at their median attribution or, on a narrow swarm, the outermost beside it."""
    groups = pd.Series(x).groupby(column.numbers)
    middles = groups.median()[groups.size().nlargest(_NAMED_CATEGORIES).index].sort_values()
    texts = wording.short_names(column.labels or [], 14, middles.index.astype(int))
    placed: list[tuple[str, float, float]] = []
    for text, middle in sorted(zip(texts, middles, strict=True), key=lambda each: -abs(each[1])):
        half = span * 0.008 * (len(text) + 2)
        if all(abs(middle - other) > half + reach for _, other, reach in placed):
            placed.append((text, middle, half))
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    if len(placed) > 1 or middles.iloc[0] == middles.iloc[-1]:
        for text, middle, _ in placed:
            style.write(ax, text, (middle, line), ha="center", fontsize=7, bbox=box)
        return
    right = x.mean() < np.mean(ax.get_xlim())
    at, shift, align = (x.max(), 8, "left") if right else (x.min(), -8, "right")
    text = f"{texts[0]} lowest, {texts[-1]} highest"
    style.write(ax, text, (at, line), (shift, 0), ha=align, fontsize=7, color=style.MUTED, bbox=box)


def _draw_keys(ax: Axes, kinds: set[str]) -> None:
    if "number" in kinds:
        style.low_to_high_bar(ax)
    if named := [kind for kind in _MARKS if kind in kinds]:
        marks = [Line2D([], [], linestyle="", markersize=5, **_MARKS[kind]) for kind in named]
        style.legend(ax, marks, named, loc="lower right", handletextpad=0.2)
