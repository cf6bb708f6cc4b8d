"""The violin plot: the summary plot, with densities in place of dots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from scipy.ndimage import gaussian_filter1d

from gpushap.analysis.blocks import Output
from gpushap.analysis.columns import Column, column_of
from gpushap.analysis.survey import survey
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.plots.ordering import ordered
from gpushap.results.explanation import Explanation
from gpushap.validation import require_choice, whole_number
from gpushap_kernels.arrays import Array

_POINTS = 120


@plot(shows=True)
def violin(
    shap_values: Any,
    features: Any = None,
    feature_names: Any = None,
    max_display: int | None = None,
    plot_type: str = "violin",
    *,
    sort: bool = True,
    layered_violin_max_num_bins: int = 20,
    output: Output = None,
    max_rows: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """The density of each feature's attributions, coloured by its mean value there, or in layers.

    It takes a result, or an array of values with the rows' `features`.
    """
    require_choice("plot_type", plot_type, ("violin", "layered_violin"))
    n_layers = whole_number("layered_violin_max_num_bins", layered_violin_max_num_bins)
    if isinstance(shap_values, np.ndarray | list) or features is not None or feature_names is not None:
        shap_values = Explanation(shap_values, data=features, feature_names=feature_names)
    found = survey(shap_values, output, max_rows)
    found = ordered(found, None if sort else [])
    rows, shown = (
        found.sample[:max_rows],
        found.leading(whole_number("max_display", 15 if max_display is None else max_display)),
    )
    ax, is_shaded = style.prepare(ax, style.list_height(len(shown)) + 0.3), False
    least = 0.004 * (np.ptp(rows.values[:, shown]) or 1)
    for line, feature in enumerate(shown):
        x, column = rows.values[:, feature].astype(np.float64), column_of(rows, feature)
        spare = max(0.06 * np.ptp(x), least)
        edges = np.linspace(x.min() - spare, x.max() + spare, _POINTS + 1)
        shapes, shades = _shapes(x, edges, column, n_layers if plot_type == "layered_violin" else 0)
        marks = PolyCollection(
            [shape + np.array([0, line]) for shape in shapes],
            array=shades,
            norm=Normalize(0, 1),
            edgecolors="face",
            linewidths=0.3,
        )
        marks.set_cmap(style.VALUES.with_extremes(bad=style.MISSING))
        ax.add_collection(marks)
        is_shaded |= bool(np.isfinite(shades).any())
    ax.autoscale_view()
    ax.axvline(0, color=style.MUTED, linewidth=0.8, zorder=0.8)
    style.list_features(ax, wording.short_names(rows.feature_names, chosen=shown))
    style.label(ax.xaxis, style.value_label(rows))
    if is_shaded:
        style.low_to_high_bar(ax)
    style.note(
        ax,
        wording.rows_remark(len(rows), found.n_rows),
        wording.features_remark(len(shown), len(found.ranking)),
    )
    return ax


def _shapes(x: Array, edges: Array, column: Column, n_layers: int) -> tuple[list[Array], Array]:
    """Polygons about y = 0, and their shades. Categories and missing values have the shade NaN."""

    def density(weights: Any) -> Array:
        return gaussian_filter1d(
            np.histogram(x, edges, weights=weights)[0].astype(float), 2.5, mode="constant"
        )

    def outline(places: Array, heights: Array) -> Array:
        return np.column_stack(
            [np.append(places, places[::-1]), np.append(heights, -heights[::-1]) * 0.42 / whole.max()]
        )

    known = ~column.missing & (column.labels is None)
    shade = np.where(known, style.central_range(column.numbers)(np.nan_to_num(column.numbers)), 0)
    whole, middles = density(None), (edges[1:] + edges[:-1]) / 2
    with np.errstate(invalid="ignore"):
        if not n_layers:
            shapes = [outline(middles[k : k + 2], whole[k : k + 2]) for k in range(_POINTS - 1)]
            return shapes, (density(shade) / density(known * 1.0))[:-1]
        layer = column.bins(n_layers)
        outermost_first = np.unique(layer)[::-1]
        shades = [shade[layer == k].sum() / known[layer == k].sum() for k in outermost_first]
        return [outline(middles, density((layer <= k) * 1.0)) for k in outermost_first], np.array(shades)
