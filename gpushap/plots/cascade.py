"""The waterfall plot."""

import numpy as np
from matplotlib.axes import Axes

from gpushap.analysis.blocks import Output
from gpushap.plots import style
from gpushap.plots.finishing import plot
from gpushap.plots.steps import Path, path_of
from gpushap.results.explanation import Explanation


@plot()
def waterfall(
    explanation: Explanation, max_display: int = 10, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """One row's attributions, from the base value at the bottom to the prediction at the top."""
    path = path_of(explanation, max_display, output, name_width=30)
    ax = style.prepare(ax, style.list_height(len(path.steps) + 2))
    values, margins = np.array([[step.value, step.margin] for step in path.steps]).T
    ends = path.base + np.cumsum(values[::-1])[::-1]
    starts, lines = ends - values, np.arange(len(values))
    ax.barh(lines, values, 0.66, starts, color=[step.colour for step in path.steps])
    ax.vlines(starts[:-1], lines[:-1] - 0.33, lines[1:] + 0.33, color=style.MUTED, linewidth=0.6)
    if (sampled := margins > 0).any():
        ax.errorbar(
            ends[sampled], lines[sampled], xerr=margins[sampled], fmt="none", color=style.INK, capsize=2
        )
    margins = np.where(sampled, margins, 0)
    rights = np.maximum(starts, ends + margins)
    for line, step in enumerate(path.steps):
        style.write(ax, step.amount(), (rights[line], line), (5, 0))
    low = np.minimum(starts, ends - margins).min()
    span = rights.max() - low or abs(low) or 1
    longest = max(len(step.amount()) for step in path.steps)
    ax.set_xlim(low - 0.04 * span, low + span * (1.04 + 0.022 * longest))
    style.list_features(ax, [f"{step.name} {step.given}".rstrip() for step in path.steps])
    _mark_ends(ax, path)
    style.label(ax.xaxis, path.axis_label)
    style.note(ax, path.remark())
    return ax


def _mark_ends(ax: Axes, path: Path) -> None:
    count = len(path.steps)
    ax.set_ylim(count + 0.5, -1.5)
    marks = [(path.base, count, count - 1, "normal"), (path.end, -1, 0, "bold")]
    for text, (x, line, neighbour, weight) in zip(path.ends(), marks, strict=True):
        ax.plot(
            [x, x], [line, neighbour], color=style.INK, linewidth=0.8, marker="o", markevery=[0], markersize=4
        )
        side = 1 if x < np.mean(ax.get_xlim()) else -1
        style.write(ax, text, (x, line), (6 * side, 0), ha="left" if side > 0 else "right", weight=weight)
