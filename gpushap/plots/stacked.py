"""The stacked force plot: many rows' forces, side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.clustering import arrange, require_hierarchy, typical_rows
from gpushap.analysis.survey import Survey, outputs_of, survey
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.steps import require_base
from gpushap_kernels.arrays import Array

_COLUMNS = 200  # narrower ones blur together


@plot(value_axis="y")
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
    rows = require_base(found.sample[:max_rows])
    order, labels = arrange(rows, n_clusters)
    features, sizes = found.leading(len(style.CATEGORIES)), np.bincount(labels)
    # No column straddles two clusters.
    edges = np.union1d(np.linspace(0, len(rows), _COLUMNS + 1).astype(int), np.cumsum(sizes))
    columns = typical_rows(rows[order], np.arange(len(edges) - 1).repeat(np.diff(edges)))
    outputs, layers = outputs_of(columns), columns.values[:, features].T
    colours = list(style.CATEGORIES[: len(features)])
    texts = wording.short_names(rows.feature_names, 28, features)
    if others := len(rows.feature_names) - len(features):
        layers = np.vstack([layers, columns.values.sum(axis=1) - layers.sum(axis=0)])
        colours.append(style.REST)
        texts.append(f"{others:,} other feature{'s' * (others > 1)}")
    if columns.omitted is not None:
        layers = np.vstack([layers, columns.omitted])
        colours.append(style.MUTED)
        texts.append("features left out")
    ax = style.prepare(ax, 4.4, 10)
    for pushes in (np.maximum(layers, 0), np.minimum(layers, 0)):
        _stack(ax, edges, outputs, pushes, colours)
    keys = [
        *(Patch(color=colour) for colour in colours),
        *ax.step(edges, np.append(outputs, outputs[-1]), "k-", where="post", linewidth=0.9),
        *ax.step(
            edges, np.append(columns.base_values, columns.base_values[-1]), "k:", where="post", linewidth=0.9
        ),
    ]
    style.legend(
        ax, keys, [*texts, "prediction", "base value"], "below the line: raises\nabove the line: lowers"
    )
    _mark_clusters(ax, sizes)
    style.label(ax.yaxis, style.value_label(rows, "prediction"))
    averaged = f"averaged into {len(columns)} columns" if len(columns) < len(rows) else ""
    style.note(ax, wording.rows_remark(len(rows), found.n_rows), averaged)
    return ax


def _stack(ax: Axes, edges: Array, outputs: Array, pushes: Array, colours: list[str]) -> None:
    levels = outputs - np.cumsum(np.vstack([np.zeros_like(outputs), pushes]), axis=0)
    levels = np.column_stack([levels, levels[:, -1]])  # the last column needs a right edge
    for near, far, colour in zip(levels, levels[1:], colours, strict=False):
        ax.fill_between(edges, near, far, step="post", color=colour, linewidth=0)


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
