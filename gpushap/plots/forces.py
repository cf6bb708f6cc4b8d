"""The force plot of one row."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.stacked import stacked_force
from gpushap.plots.steps import Path, Step, only_row, path_of, result_of
from gpushap.results.explanation import Explanation
from gpushap.validation import is_whole

# Heights, from 0 at the bottom of the axes to 1 at the top, where the scale is.
_TOP, _BOTTOM, _LABELS = 0.7, 0.54, 0.36


@plot()
def force(
    explanation: Any,
    max_display: Any = 7,
    features: Any = None,
    feature_names: Any = None,
    *,
    shap_values: Any = None,
    matplotlib: bool = True,
    contribution_threshold: float | None = None,
    output: Output = None,
    ax: Axes | None = None,
) -> Axes:
    """One row's attributions as forces that meet at the prediction. What raises it pushes from the left.

    As in shap, it also takes a base value and then the values, and draws many rows as `stacked_force` does.
    Features with less than `contribution_threshold` of the row's magnitudes are shown together.
    """
    if not isinstance(explanation, Explanation) and shap_values is None and not is_whole(max_display):
        shap_values, max_display = max_display, 7
    explanation = result_of(explanation, shap_values, features, feature_names)
    if isinstance(explanation, Explanation) and "row" in explanation.axes and len(explanation) > 1:
        if contribution_threshold is not None or max_display != 7:
            raise InputError("max_display and contribution_threshold apply only to the plot of one row")
        return stacked_force(explanation, output=output, ax=ax)
    if contribution_threshold is not None:
        sizes = np.abs(only_row(explanation, output).values)
        max_display = int((sizes >= contribution_threshold * sizes.sum()).sum()) + 1
    path = path_of(explanation, max_display, output, name_width=28)
    ax = style.prepare(ax, 2.7, max(style.WIDTH, 1.3 * len(path.steps)))
    raising = sorted((step for step in path.steps if step.value > 0), key=lambda step: step.value)
    lowering = sorted((step for step in path.steps if step.value < 0), key=lambda step: step.value)
    steps = raising + lowering
    edges = path.end - sum(step.value for step in raising) + np.cumsum([0, *(abs(s.value) for s in steps)])
    span = edges[-1] - edges[0] or abs(path.end) or 1
    spare = max([0.04 * span, *(step.margin for step in steps if step.margin > 0)])
    ax.set(xlim=(edges[0] - spare, edges[-1] + spare), ylim=(0, 1), yticks=[])
    for at, step in enumerate(steps):
        left, right = edges[at : at + 2]
        _draw_arrow(ax, step, left, right, 0.008 * span, meets=at in (len(raising) - 1, len(raising)))
        # Evenly spaced labels cannot collide, however thin their arrows are.
        place = edges[0] - spare + (span + 2 * spare) * (at + 0.5) / len(steps)
        ax.plot([(left + right) / 2, place], [_BOTTOM, _LABELS], color=step.colour, linewidth=0.7)
        style.write(ax, _caption(step), (place, _LABELS), (0, -3), ha="center", va="top", fontsize=8)
    _mark_ends(ax, path)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, color=style.MUTED)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    style.label(ax.xaxis, path.axis_label)
    if remark := path.remark():
        style.write(ax, remark.capitalize(), (edges[-1], 0), ha="right", va="top", color=style.MUTED)
    return ax


def _draw_arrow(ax: Axes, step: Step, left: float, right: float, point: float, meets: bool) -> None:
    tail, head = (left, right) if step.value > 0 else (right, left)
    point, middle = np.copysign(point, step.value), (_TOP + _BOTTOM) / 2
    tip = head if meets else head + point
    notch = tail + point if not meets or abs(point) < right - left else head
    corners = [(tail, _TOP), (head, _TOP), (tip, middle), (head, _BOTTOM), (tail, _BOTTOM), (notch, middle)]
    ax.add_patch(Polygon(corners, facecolor=step.colour, edgecolor="white", linewidth=0.8))
    if step.margin > 0:
        ax.errorbar(tail, middle, xerr=step.margin, fmt="none", color=style.INK, capsize=2, linewidth=1)


def _caption(step: Step) -> str:
    """A name is broken after an underscore, if it has no spaces."""
    lines = textwrap.wrap(step.name.replace("_", "_\t"), 18, expand_tabs=False, replace_whitespace=False)
    name = [line.replace("\t", "") for line in lines]
    return "\n".join([step.amount(), *name, wording.short(step.given, 17)]).rstrip()


def _mark_ends(ax: Axes, path: Path) -> None:
    marks = [(path.base, 0.91, style.MUTED, "normal"), (path.end, 0.79, style.INK, "bold")]
    for x, _, colour, weight in marks:
        ax.plot([x, x], [_TOP, 1], color=colour, linewidth=1, linestyle="-" if weight == "bold" else ":")
    side = 1 if path.end >= path.base else -1  # the labels face away from each other, if there is room
    low, high = ax.get_xlim()
    for text, (x, height, colour, weight), away in zip(path.ends(), marks, (-side, side), strict=True):
        away = away if 0.2 < (x - low) / (high - low) < 0.8 else 1 if x - low < high - x else -1
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        align = "left" if away > 0 else "right"
        style.write(ax, text, (x, height), (5 * away, 0), ha=align, color=colour, weight=weight, bbox=box)
