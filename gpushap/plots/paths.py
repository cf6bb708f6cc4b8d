"""The decision plot: each row's way from the base value to its prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from gpushap.analysis.blocks import Output
from gpushap.analysis.survey import outputs_of, survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.ordering import feature_order as order_of
from gpushap.plots.steps import require_base, result_of


@plot(shows=True)
def decision(
    base_value: Any,
    shap_values: Any = None,
    features: Any = None,
    feature_names: Any = None,
    feature_order: Any = "importance",
    feature_display_range: slice | range | None = None,
    highlight: Any = None,
    *,
    legend_labels: Sequence[str] | None = None,
    legend_location: str = "best",
    ignore_warnings: bool = False,
    output: Output = None,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """A line for each row, which adds its attributions from the bottom up. It takes a result, or its arrays.

    `feature_order` lists the features from the bottom, and `feature_display_range` chooses among those.
    Beyond `max_rows`, a random sample is drawn, unless `ignore_warnings` asks for all.
    """
    result = result_of(base_value, shap_values, features, feature_names)
    found = survey(result, output, 2**31 if ignore_warnings else max_rows)
    rows, names = require_base(found.sample), found.sample.feature_names
    if isinstance(feature_order, str) and feature_order not in ("importance", "none"):
        raise InputError(f'feature_order must be "importance", None or a list, not {feature_order!r}')
    is_ranked = isinstance(feature_order, str) and feature_order == "importance"
    listed = (
        found.ranking.index[::-1]
        if is_ranked
        else order_of(() if feature_order is None or isinstance(feature_order, str) else feature_order, names)
    )
    span = slice(-20, None) if feature_display_range is None else feature_display_range
    places = sorted(span if isinstance(span, range) else range(len(names))[span])
    if not places or places != list(range(max(places[0], 0), min(places[-1] + 1, len(names)))):
        raise InputError("feature_display_range must choose one or more features that are neighbours")
    order = [names.index(name) for name in listed]
    ends, steps = outputs_of(rows), rows.values[:, order].astype(np.float64)
    levels = np.cumsum(np.column_stack([ends - steps.sum(axis=1), steps]), axis=1)[
        :, places[0] : places[-1] + 2
    ]
    ax, heights = (
        style.prepare(ax, style.list_height(len(places)) + 0.3),
        len(places) - 0.5 - np.arange(len(places) + 1),
    )
    is_marked = np.isin(found.places, np.arange(found.n_rows)[[] if highlight is None else highlight])
    widths = np.where(is_marked, 2.2, 1.4 if len(rows) <= 20 else 0.6)
    lines = LineCollection(
        list(np.dstack(np.broadcast_arrays(levels, heights))),
        array=ends,
        cmap=style.VALUES,
        linewidths=widths,
        linestyles=["--" if mark else "-" for mark in is_marked],
    )
    ax.add_collection(lines)
    ax.autoscale_view()
    ax.axvline(rows.base_values.mean(), color=style.MUTED, linewidth=0.8, zorder=0.8)
    ax.grid(axis="y", color=style.GRID, linewidth=0.5)
    style.list_features(ax, wording.short_names(names, chosen=[order[k] for k in reversed(places)]))
    style.label(ax.xaxis, style.value_label(rows, "prediction"))
    style.colour_bar(ax, lines, style.value_label(rows, "prediction"))
    if legend_labels is not None:
        if len(legend_labels) != found.n_rows:
            raise InputError(f"there are {found.n_rows:,} rows, but {len(legend_labels):,} legend_labels")
        drawn = np.argsort(found.places)
        keys = [
            Line2D([], [], color=lines.to_rgba(ends)[k], linestyle="--" if is_marked[k] else "-")
            for k in drawn
        ]
        style.legend(ax, keys, [str(legend_labels[found.places[k]]) for k in drawn], loc=legend_location)
    style.note(
        ax,
        wording.rows_remark(len(rows), found.n_rows),
        wording.features_remark(len(places), len(names), "shown"),
    )
    return ax
