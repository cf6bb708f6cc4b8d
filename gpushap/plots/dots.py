"""The dependence plot: a feature's attribution against its value."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.columns import Column, column_of
from gpushap.analysis.partners import strongest_partner
from gpushap.analysis.survey import Survey, survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.validation import find_name
from gpushap_kernels.arrays import Array

_MOST_CATEGORIES = 20


@plot(value_axis="y")
def dependence(
    result: Result | Survey,
    feature: int | str | None = None,
    *,
    color: int | str | bool = True,
    output: Output = None,
    max_rows: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """The attribution of `feature`, by default the most important one, against its value.

    Dots are coloured by the feature that interacts with it most. `color` names another, or is False for none.
    """
    found = survey(result, output, max_rows, pairs=color is True)
    rows = found.sample[:max_rows]
    at = found.leading(1)[0] if feature is None else find_name(feature, rows.feature_names)
    column = column_of(rows, at).commonest(_MOST_CATEGORIES)
    if column.missing.all():
        raise InputError(
            f"the result holds no values of {column.name!r} to plot against: they were not stored, are all "
            "missing, or it is a group of columns"
        )
    if isinstance(color, bool):
        partner = strongest_partner(found, at) if color else None
    else:
        partner = find_name(color, rows.feature_names)
    ax = style.prepare(ax, 4.4, 7)
    jitter = np.random.default_rng(0).uniform(-1, 1, len(rows))
    x = _place_numbers(ax, column, jitter) if column.labels is None else _place_categories(ax, column, jitter)
    y = rows.values[:, at]
    dots: dict[str, Any] = {"s": 18 if len(x) <= 500 else 8, "rasterized": len(x) > 500}
    if partner is None:
        ax.scatter(x, y, color=style.LOWERS, alpha=0.7, linewidths=0, **dots)
    else:
        other = column_of(rows, partner)
        draw = _colour_by_number if other.labels is None else _colour_by_category
        draw(ax, x, y, other, wording.short_names(rows.feature_names, 28, [partner])[0], dots)
    ax.axhline(0, color=style.MUTED, linewidth=0.8, zorder=0.8)
    style.label(ax.xaxis, wording.short_names(rows.feature_names, 52, [at])[0])
    style.label(ax.yaxis, style.value_label(rows))
    style.note(ax, wording.rows_remark(len(rows), found.n_rows))
    return ax


def _place_categories(ax: Axes, column: Column, jitter: Array) -> Array:
    texts = wording.short_names(column.labels or [], 18) + ["missing"] * bool(column.missing.any())
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style.tick_labels(ax.xaxis, texts, **(slanted if len(texts) * max(map(len, texts)) > 44 else {}))
    return np.where(column.missing, len(texts) - 1, column.numbers) + 0.3 * jitter


def _place_numbers(ax: Axes, column: Column, jitter: Array) -> Array:
    """Values that have no place on the axis get strips of their own beside it."""
    x = column.numbers.copy()
    finite = x[np.isfinite(x)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    step = 0.11 * (high - low or abs(high) or 1)
    strips = [("−∞", x == -np.inf, low - step), ("∞", x == np.inf, high + step)]
    strips.append(("missing", column.missing, high + step * (1.3 + (x == np.inf).any())))
    strips = [strip for strip in strips if strip[1].any()]
    if not strips:
        return x
    ticks = [
        tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= tick <= high
    ] or [low]
    texts = [f"{round(tick / step, 9) and tick:.10g}".replace("-", "−") for tick in ticks]
    for text, members, place in strips:
        x[members] = place + 0.25 * step * jitter[members]
        ax.axvspan(place - 0.4 * step, place + 0.4 * step, color="#F0F0F0", linewidth=0, zorder=0)
        ticks.append(place)
        texts.append(text)
    style.tick_labels(ax.xaxis, texts, ticks)
    return x


def _colour_by_number(ax: Axes, x: Array, y: Array, other: Column, title: str, dots: dict[str, Any]) -> None:
    known, norm = ~other.missing, style.central_range(other.numbers)
    style.shaded_dots(ax, x[known], y[known], norm(other.numbers[known]), **dots)
    _draw_missing(ax, x, y, other, dots)
    key = "" if known.all() else " (× missing)"
    style.colour_bar(ax, ScalarMappable(norm, style.VALUES), title + key, extend="both")


def _colour_by_category(
    ax: Axes, x: Array, y: Array, other: Column, title: str, dots: dict[str, Any]
) -> None:
    merged = other.commonest(len(style.CATEGORIES))
    keys = list(
        zip(wording.short_names(merged.labels or [], 18), style.CATEGORIES, style.MARKERS, strict=False)
    )
    if merged is not other:
        keys[-1] = (keys[-1][0], style.REST, "o")
    for turn in range(4):  # in rounds, so that no category buries the others
        for code, (_, colour, marker) in enumerate(keys):
            chosen = np.flatnonzero(merged.numbers == code)[turn::4]
            layer = 0.9 if colour == style.REST else 1
            ax.scatter(x[chosen], y[chosen], color=colour, marker=marker, linewidths=0, zorder=layer, **dots)
    _draw_missing(ax, x, y, other, dots)
    keys += [("missing", style.MISSING, "x")] * bool(other.missing.any())
    marks = [Line2D([], [], linestyle="", markersize=5, color=c, marker=marker) for _, c, marker in keys]
    style.legend(ax, marks, [text for text, _, _ in keys], title)


def _draw_missing(ax: Axes, x: Array, y: Array, other: Column, dots: dict[str, Any]) -> None:
    ax.scatter(x[other.missing], y[other.missing], color=style.MISSING, marker="x", linewidths=0.7, **dots)
