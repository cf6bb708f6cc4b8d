"""Curves and surfaces of partial dependence and of accumulated local effects."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.inspection.ale import AccumulatedEffect
from gpushap.inspection.partial_dependence import PartialDependence
from gpushap.plots import style, wording
from gpushap.plots.effect_axes import around, chosen_output, is_categorical, lay_out, require_result, surface
from gpushap.plots.finishing import plot
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

_HEIGHT = 4.8


@plot(value_axis="y")
def partial_dependence(
    result: PartialDependence, *, output: Output = None, max_curves: int = 100, ax: Axes | None = None
) -> Axes:
    """The average, over some rows' own curves if the result has them. A pair is a heat map of the average."""
    require_result(result, PartialDependence, "partial_dependence")
    whole_number("max_curves", max_curves)
    average, what = chosen_output(result.average, result, output)
    title = f"change in {what} from the first point" if result.centered else what
    ax = style.prepare(ax, _HEIGHT)
    if len(result.features) == 2:
        places = list(map(lay_out, (ax.xaxis, ax.yaxis), result.features, result.grid))
        orders = [np.argsort(own) for own in places]
        borders = [around(np.sort(own)) for own in places]
        surface(ax, borders, average[np.ix_(*orders)], f"mean {title}", result.centered)
        style.note(ax, f"partial dependence over {wording.rows_remark(result.n_rows, result.n_rows)}")
        return ax
    x = lay_out(ax.xaxis, result.features[0], result.grid)
    order = np.argsort(x)
    mean = _curve(
        ax, x[order], average[order], result.grid, style.RAISES, joined=result.individual is not None
    )
    style.label(ax.yaxis, title)
    remarks = [f"the mean of {wording.rows_remark(result.n_rows, result.n_rows)}"]
    if result.individual is not None:
        rows = np.random.default_rng(0).choice(result.n_rows, min(max_curves, result.n_rows), replace=False)
        curves = chosen_output(result.individual[rows], result, output)[0]
        paths = [np.column_stack([x, curve])[order] for curve in curves]
        lines = LineCollection(paths, colors=style.LOWERS, linewidths=0.7, alpha=max(len(rows) ** -0.3, 0.1))
        ax.add_collection(lines)
        ax.autoscale_view()
        style.legend(ax, [mean, lines], ["mean", "one row"])
        if len(rows) < result.n_rows:
            remarks.append(f"lines for {wording.rows_remark(len(rows), result.n_rows)}")
    style.note(ax, *remarks)
    return ax


@plot(value_axis="y")
def ale(
    result: AccumulatedEffect, *, marginal: bool = False, output: Output = None, ax: Axes | None = None
) -> Axes:
    """The effect. `marginal` adds the M-plot, centred likewise; for a pair, it draws the M-plot instead."""
    require_result(result, AccumulatedEffect, "ale")
    if not isinstance(marginal, bool):
        raise InputError(f"marginal must be True or False, not {marginal!r}")
    effect, what = chosen_output(result.effect, result, output)
    means = chosen_output(result.marginal, result, output)[0]
    ax = style.prepare(ax, _HEIGHT)
    lacking = result.n_rows - result.counts.sum()
    left_out = f"{lacking:,} of {result.n_rows:,} rows lack a value and are left out" if lacking else ""
    if len(result.features) == 2:
        places = map(lay_out, (ax.xaxis, ax.yaxis), result.features, result.grid)
        borders = [
            around(own) if is_categorical(grid) else own
            for own, grid in zip(places, result.grid, strict=True)
        ]
        cells = np.where(
            result.counts, _mid_bin(_mid_bin(effect, result.grid[0]).T, result.grid[1]).T, np.nan
        )
        title = f"mean {what}" if marginal else f"accumulated interaction effect on {what}"
        surface(ax, borders, means if marginal else cells, title, not marginal)
        ax.set_facecolor(style.MISSING)
        style.note(ax, "" if result.counts.all() else "grey: no rows", left_out)
        return ax
    x = lay_out(ax.xaxis, result.features[0], result.grid)
    ax.axhline(0, color=style.GRID, linewidth=1)
    line = _curve(ax, x, effect, result.grid, style.RAISES)
    if marginal:
        centred = means - np.average(means[result.counts > 0], weights=result.counts[result.counts > 0])
        contrast = _curve(ax, _mid_bin(x, result.grid), centred, result.grid, style.LOWERS, dashed=True)
        style.legend(ax, [line, contrast], ["ALE", "M-plot"])
    if not is_categorical(result.grid):
        ax.plot(
            x, np.zeros(len(x)), "|", color=style.MUTED, markersize=12, transform=ax.get_xaxis_transform()
        )
    style.label(ax.yaxis, f"effect on {what}")
    style.note(ax, "" if is_categorical(result.grid) else "marks: the edges of the bins", left_out)
    return ax


def _curve(
    ax: Axes, x: Array, y: Array, grid: Array, colour: str, dashed: bool = False, joined: bool = False
) -> Artist:
    """Categories are dots, as there is nothing between them."""
    has_line = joined or not is_categorical(grid)
    marker = ("s" if dashed else "o") if is_categorical(grid) or len(x) <= 12 else ""
    line = ("--" if dashed else "-") if has_line else ""
    ax.grid(axis="x" if is_categorical(grid) else "y", color=style.GRID, linewidth=0.5)
    if is_categorical(grid):
        ax.set_xlim(-0.5, len(grid) - 0.5)
    return ax.plot(x, y, linestyle=line, marker=marker, color=colour, linewidth=2, zorder=3 - dashed / 2)[0]


def _mid_bin(values: Array, grid: Array) -> Array:
    """From the edges along the first axis to the bins between them. Categories are their own bins."""
    return values if is_categorical(grid) else (values[1:] + values[:-1]) / 2
