"""Plots of one row's LIME line, break-down path and anchor."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gpushap.analysis.blocks import Output, one_output
from gpushap.analysis.survey import outputs_of
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.steps import only_row, path_of
from gpushap.results.anchors import Anchor, Anchors, Condition, precision_text, range_text
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

_NAME_WIDTH = 30


@plot()
def lime(
    explanation: Explanation, max_display: int = 10, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """The largest weights of one row's line, each named by its bin, and how well the line fits."""
    whole_number("max_display", max_display)
    row, found = _row_of("lime", "LimeExplainer", explanation, output)
    values = row.values[0].astype(np.float64)
    count = max(int(np.count_nonzero(values)), 1)
    shown = np.argsort(-np.abs(values), kind="stable")[: min(max_display, count)]
    margins = np.zeros(len(shown)) if row.error_std is None else style.Z95 * row.error_std[0, shown]
    ax, lines, heights = (
        style.prepare(ax, style.list_height(len(shown)) + 0.3),
        range(len(shown)),
        values[shown],
    )
    ax.barh(lines, heights, 0.66, color=_colours(heights))
    if margins.any():
        ax.errorbar(heights, lines, xerr=margins, fmt="none", color=style.INK, capsize=2, linewidth=1)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    _write_amounts(ax, heights, np.minimum(heights - margins, 0), np.maximum(heights + margins, 0))
    texts = _fixed_values(row, shown)
    if "low" in found:
        names = wording.short_names(row.feature_names, _NAME_WIDTH, shown)
        ranges = zip(names, found["low"][shown], found["high"][shown], texts, strict=True)
        texts = [text if math.isnan(low) else range_text(name, low, high) for name, low, high, text in ranges]
    style.list_features(ax, texts)
    style.label(ax.xaxis, style.value_label(row, "weight in the local line"))
    line, model = (
        wording.level(float(level), np.abs(values).max())
        for level in (outputs_of(row)[0], found["model_output"][0])
    )
    style.note(
        ax,
        f"R² {found['r_squared'][0]:.2f}; the line gives {line} and the model {model}",
        wording.features_remark(len(shown), count, "largest"),
        "error bars are 95% intervals" * bool(margins.any()),
    )
    return ax


@plot()
def break_down(
    explanation: Explanation, max_display: int = 10, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """One row's steps in the order in which they were taken, from the base value down to the prediction."""
    whole_number("max_display", max_display)
    row, found = _row_of("breakdown", "BreakDownExplainer", explanation, output)
    order, base = np.argsort(found["step"]), float(row.base_values[0])
    shown = order if len(order) <= max_display else order[: max_display - 1]
    moves, texts = row.values[0, shown].astype(np.float64), _fixed_values(row, shown)
    if len(rest := order[len(shown) :]):
        moves, texts = np.append(moves, row.values[0, rest].sum()), [*texts, f"{len(rest):,} later steps"]
    if row.omitted is not None:
        moves, texts = np.append(moves, row.omitted), [*texts, "features left out"]
    levels = base + np.concatenate([[0], np.cumsum(moves)])
    ax, lines = style.prepare(ax, style.list_height(len(moves) + 2)), np.arange(len(levels))
    ax.barh(lines[1:], moves, 0.66, levels[:-1], color=_colours(moves))
    ax.vlines(levels, lines, lines + 1, color=style.MUTED, linewidth=0.6, zorder=0.9)
    ax.plot(levels[[0, -1]], [0, len(levels)], "o", color=style.INK, markersize=4)
    _write_amounts(ax, moves, np.minimum(levels[:-1], levels[1:]), np.maximum(levels[:-1], levels[1:]), 1)
    for line, level in ((0, base), (len(levels), levels[-1])):
        style.write(ax, wording.level(level, np.abs(moves).max()), (level, line), (6, 0), weight="bold")
    style.list_features(ax, ["base value", *texts, "prediction"])
    style.label(ax.xaxis, style.value_label(row, "expected prediction"))
    style.note(ax, "each step keeps the values above it fixed")
    return ax


@plot()
def anchor(found: Anchor | Anchors, *, ax: Axes | None = None) -> Axes:
    """How precision rises and coverage falls as one row's rule gains its conditions."""
    if isinstance(found, Anchors) and len(found) == 1:
        found = found[0]
    if not isinstance(found, Anchor):
        raise InputError(
            f"expected one anchor, as AnchorExplainer(...)(X)[0] gives, not {type(found).__name__}"
        )
    shares = np.array([(found.base_precision, 1), *((c.precision, c.coverage) for c in found.conditions)])
    ax, lines, bars = style.prepare(ax, 1.7 + 0.5 * len(shares)), np.arange(len(shares)), []
    for shift, colour, widths in zip((-0.18, 0.18), (style.LOWERS, style.REST), shares.T, strict=True):
        bars.append(ax.barh(lines + shift, widths, 0.36, color=colour)[0])
        for line, width in enumerate(widths):
            style.write(ax, f"{100 * width:.3g}%", (width, line + shift), (4, 0))
    texts = [f"{'AND' if k else 'IF'} {_condition_text(each)}" for k, each in enumerate(found.conditions)]
    style.list_features(ax, ["no condition", *texts])
    style.legend(ax, bars, ["precision", "coverage"])
    ax.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax.xaxis, f"THEN the model predicts {wording.short(found.predicted)}")
    style.note(ax, precision_text(found))
    return ax


def _row_of(
    method: str, maker: str, explanation: Explanation, output: Output
) -> tuple[Explanation, dict[str, Array]]:
    """The row as a plain explanation of one output, and its diagnostics as vectors."""
    row = only_row(explanation, output)
    if explanation.method != method or not explanation.diagnostics:
        raise InputError(f"this plot is of what {maker} returns, but the method was {explanation.method!r}")
    chosen = one_output(explanation, output)
    found = {name: np.ravel(on_host(array)) for name, array in chosen.diagnostics.items()}
    return row, found


def _fixed_values(row: Explanation, shown: Array) -> list[str]:
    """Such as "age = 31"."""
    steps = path_of(row, row.shape[1], None, _NAME_WIDTH).steps
    ranks = np.argsort(np.argsort(-np.abs(row.values[0]), kind="stable"))
    return [f"{steps[rank].name} {steps[rank].given}".rstrip() for rank in ranks[shown]]


def _condition_text(condition: Condition) -> str:
    name = wording.short(condition.feature, _NAME_WIDTH)
    if condition.low is not None and condition.high is not None:
        return range_text(name, condition.low, condition.high)
    return f"{name} = {text}" if (text := wording.cell_text(condition.value)) else f"{name} is missing"


def _colours(values: Array) -> list[Any]:
    return [style.RAISES if value > 0 else style.LOWERS for value in values]


def _write_amounts(ax: Axes, amounts: Array, lefts: Array, rights: Array, first_line: int = 0) -> None:
    """To the right of each bar, with room made for them."""
    for line, (amount, right) in enumerate(zip(amounts, rights, strict=True), first_line):
        style.write(ax, wording.number(amount, signed=True), (right, line), (5, 0))
    span = rights.max() - lefts.min() or abs(lefts.min()) or 1
    ax.set_xlim(lefts.min() - 0.04 * span, lefts.min() + 1.18 * span)
