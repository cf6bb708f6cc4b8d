"""The heat map of rows by features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.clustering import arrange, require_hierarchy
from gpushap.analysis.survey import survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.ordering import ordered
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import whole_number


@plot(shows=True, value_axis="y")
def heatmap(
    result: Result,
    instance_order: Any = None,
    feature_values: Any = None,
    feature_order: Any = None,
    max_display: int = 10,
    *,
    output: Output = None,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """A column for each row, with similar rows together, under the line of their summed attributions.

    `instance_order` is the rows' positions, or scores such as `e.sum(1)`. The next two order the features.
    """
    require_hierarchy(1, max_rows)
    found = survey(result, output, max_rows)
    found = ordered(found, feature_values if feature_order is None else feature_order)
    rows, shown = found.sample[:max_rows], found.leading(whole_number("max_display", max_display))
    order = (
        arrange(rows, 1)[0]
        if instance_order is None
        else np.argsort(_ranks(instance_order, found.n_rows)[found.places[:max_rows]], kind="stable")
    )
    values, texts = rows.values[order], wording.short_names(rows.feature_names, chosen=shown)
    cells = values[:, shown].T
    if others := values.shape[1] - len(shown):
        cells = np.vstack([cells, values.sum(axis=1) - cells.sum(axis=0)])
        texts.append(f"{others:,} other feature{'s' * (others > 1)}")
    ax, reach = (
        style.prepare(ax, style.list_height(len(cells) + 2) + 0.4),
        np.quantile(np.abs(cells), 0.99) or 1,
    )
    image = ax.imshow(cells, "RdBu_r", aspect="auto", interpolation="nearest", vmin=-reach, vmax=reach)
    totals = rows._total[order]
    ax.axhline(-1.7, color=style.MUTED, linewidth=0.6, linestyle=":")
    ax.plot(-1.7 - totals / (np.abs(totals).max() or 1), color=style.INK, linewidth=0.8)
    style.list_features(ax, texts)
    style.tick_labels(ax.yaxis, ["their sum", *texts], [-1.7, *range(len(texts))])
    ax.set_ylim(len(texts) - 0.5, -2.9)
    style.colour_bar(ax, image, style.value_label(rows), extend="both")
    style.label(ax.xaxis, "rows, by similarity" if instance_order is None else "rows")
    style.note(ax, wording.rows_remark(len(rows), found.n_rows))
    return ax


def _ranks(order: Any, n_rows: int) -> Any:
    """A key for each row, by which they are sorted."""
    values = np.asarray(on_host(order.values if isinstance(order, Explanation) else order))
    if values.shape != (n_rows,):
        raise InputError(
            f"instance_order needs one number for each of the {n_rows:,} rows, not {values.shape}"
        )
    return -values if isinstance(order, Explanation) and order.operation != "position" else np.argsort(values)
