"""The stacked force plot: many rows' forces, side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.clustering import arrange, require_hierarchy
from gpushap.analysis.survey import Survey, outputs_of, survey
from gpushap.plots import style
from gpushap_kernels.arrays import Array

_OTHERS = "#C8C8C8"


def stacked_force(
    result: Result | Survey,
    n_clusters: int = 5,
    *,
    output: Output = None,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """A force plot for each row, turned upright, in the order and clusters of `gpushap.cluster`.

    What raises a prediction pushes on its line from below, and what lowers it from above.
    """
    require_hierarchy(n_clusters, max_rows)
    found = survey(result, output, max_rows)
    rows = found.sample[:max_rows]
    order, labels = arrange(rows, n_clusters)
    rows, features = rows[order], found.leading(len(style.CATEGORIES))
    ax = style.prepare(ax, 4.4, 10)
    outputs, colours = outputs_of(rows), list(style.CATEGORIES[: len(features)])
    texts = style.short_names((rows.feature_names[j] for j in features), 28)
    layers = rows.values[:, features].T.astype(np.float64)
    if others := len(rows.feature_names) - len(features):
        layers = np.vstack([layers, outputs - rows.base_values - layers.sum(axis=0)])
        colours.append(_OTHERS)
        texts.append(f"{others:,} other feature{'s' * (others > 1)}")
    for pushes in (np.maximum(layers, 0), np.minimum(layers, 0)):
        _stack(ax, outputs, pushes, colours)
    edges = np.arange(len(rows) + 1)
    ax.stairs(outputs, edges, baseline=None, color="black", linewidth=0.9 if len(rows) <= 500 else 0.4)
    ax.stairs(rows.base_values, edges, baseline=None, color=style.INK, linewidth=0.8, linestyle=":")
    _mark_clusters(ax, np.bincount(labels))
    lines = [Line2D([], [], color="black", linewidth=1, linestyle=dashes) for dashes in "-:"]
    style.legend(ax, [*(Patch(color=c) for c in colours), *lines], [*texts, "prediction", "base value"])
    style.label(ax.yaxis, style.value_label(rows, "prediction"))
    style.note(ax, style.rows_remark(len(rows), found.n_rows), "features below the line push it up")
    return ax


def _stack(ax: Axes, outputs: Array, pushes: Array, colours: list[str]) -> None:
    levels = outputs - np.cumsum(np.vstack([np.zeros_like(outputs), pushes]), axis=0)
    levels = np.column_stack([levels, levels[:, -1]])  # the last row needs a right edge
    edges, many = np.arange(len(outputs) + 1), len(outputs) > 500
    for near, far, colour in zip(levels, levels[1:], colours, strict=False):
        ax.fill_between(edges, near, far, step="post", color=colour, linewidth=0, rasterized=many)


def _mark_clusters(ax: Axes, sizes: Array) -> None:
    ends = np.cumsum(sizes)
    for end in ends[:-1]:
        ax.axvline(end, color=style.MUTED, linewidth=0.6)
    places, last = [], -np.inf
    for number, middle in enumerate(ends - sizes / 2):
        if middle - last > 0.015 * ends[-1]:
            places.append((middle, str(number)))
            last = middle
    style.tick_labels(ax.xaxis, [text for _, text in places], [middle for middle, _ in places])
    ax.set_xlim(0, ends[-1])
    style.label(ax.xaxis, "rows, by cluster")
