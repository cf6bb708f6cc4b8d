"""shap's plot calls, as adapters over gpushap's plots."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from gpushap.analysis.importance import importance
from gpushap.data.names import numbered
from gpushap.errors import FROM_SHAP, InputError
from gpushap.inspection.partial_dependence import partial_dependence as inspected
from gpushap.inspection.study import predict_rows, study
from gpushap.plots import style
from gpushap.plots.bars import bar
from gpushap.plots.cascade import waterfall
from gpushap.plots.curves import partial_dependence
from gpushap.plots.dots import dependence
from gpushap.plots.finishing import plot
from gpushap.plots.forces import force
from gpushap.plots.grid import heatmap
from gpushap.plots.matrices import interaction_heatmap
from gpushap.plots.paths import decision
from gpushap.plots.swarm import beeswarm
from gpushap.plots.violins import violin
from gpushap.results.explanation import Explanation, all_on_host, as_explanation, with_all_axes
from gpushap.validation import find_name, require_choice

_HISTOGRAM_HEIGHT = 0.15  # of the axes


@plot(shows=True)
def summary_plot(
    shap_values: Any,
    features: Any = None,
    feature_names: Any = None,
    max_display: int | None = None,
    plot_type: str | None = None,
    *,
    sort: bool = True,
    class_names: Any = None,
    class_inds: Any = None,
    layered_violin_max_num_bins: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """shap's: `plots.beeswarm`, `bar`, `violin` or `interaction_heatmap` of an array."""
    require_choice("plot_type", plot_type, (None, "dot", "compact_dot", "bar", "violin", "layered_violin"))
    if feature_names is None and isinstance(features, list | pd.Index) and np.ndim(features) == 1:
        features, feature_names = None, features
    e = Explanation(shap_values, data=features, feature_names=feature_names, output_names=class_names)
    e = e if class_inds is None or isinstance(class_inds, str) else e[..., list(class_inds)]
    count, order = 20 if max_display is None else max_display, None if sort else list[str]()
    if plot_type == "bar" or (plot_type is None and "output" in e.axes):
        return bar(e, count, order=order, ax=ax)
    if e.axes.count("feature") == 2:
        return interaction_heatmap(e, count, ax=ax)
    if plot_type in ("violin", "layered_violin"):
        return violin(
            e,
            None,
            None,
            count,
            plot_type,
            sort=sort,
            layered_violin_max_num_bins=layered_violin_max_num_bins,
            ax=ax,
            show=False,
        )
    return beeswarm(e, count, order=order, ax=ax)


@plot(shows=True, value_axis="y")
def dependence_plot(
    ind: Any,
    shap_values: Any,
    features: Any = None,
    feature_names: Any = None,
    display_features: Any = None,
    interaction_index: Any = "auto",
    *,
    x_jitter: float = 0,
    ax: Axes | None = None,
) -> Axes:
    """shap's: `plots.dependence` of an array. `ind` may be "rank(k)" or, for interaction values, a pair."""
    names = (
        features.columns if feature_names is None and isinstance(features, pd.DataFrame) else feature_names
    )
    e = Explanation(
        shap_values, data=features if display_features is None else display_features, feature_names=names
    )

    def place(key: Any) -> int:
        ranked = isinstance(key, str) and key not in e.feature_names and re.fullmatch(r"rank\((\d+)\)", key)
        return find_name(importance(e).index[int(ranked[1])] if ranked else key, e.feature_names)

    is_auto = isinstance(interaction_index, str) and interaction_index == "auto"
    colour = is_auto or (interaction_index is not None and place(interaction_index))
    if not isinstance(ind, tuple | list):
        return _jittered(dependence(e, place(ind), color=colour, ax=ax), x_jitter)
    if e.axes != ("row", "feature", "feature") or len(ind) != 2:
        raise InputError("a pair of features needs interaction values of one output")
    first, second = map(place, ind)
    # As in shap, a pair's two halves are added up.
    line = e[:, second] * (1 if first == second else 2)
    what = "main effect" if first == second else f"interaction with {e.feature_names[second]}"
    colour = (first != second and second) if is_auto else colour
    return _jittered(
        dependence(replace(line, scale=e.scale, operation=what), first, color=colour, ax=ax), x_jitter
    )


@plot(shows=True, value_axis="y")
def scatter(
    result: Any, color: Any = None, hist: bool = True, *, x_jitter: Any = "auto", ax: Axes | None = None
) -> Any:
    """shap's: `dependence` for `e[:, feature]`, or for each of several features.

    `color` is `e[:, other]`, the whole of `e` to have that feature chosen, an array, or one colour.
    """
    e = with_all_axes(all_on_host(as_explanation(result)))
    if len(e.feature_names) > 1:
        if ax is not None:
            raise InputError("each of several features needs axes of its own, so leave ax out")
        from matplotlib import pyplot

        count = len(e.feature_names)
        row = pyplot.subplots(
            1, count, figsize=(min(5.5 * count, 22), 4.4), sharey=True, layout="constrained"
        )[1]
        return np.array(
            [scatter(e[:, j], color, hist, x_jitter=x_jitter, ax=row[j], show=False) for j in range(count)]
        )
    if color is None or isinstance(color, str | tuple):
        ax = dependence(e, 0, color=False, ax=ax)
        if color:
            for dots in ax.collections:
                dots.set_color(color)
    else:
        both, partner = _beside(e, color)
        ax = dependence(both, e.feature_names[0], color=partner, ax=ax)
    if hist:
        _draw_histogram(ax)
    return _jittered(ax, 0 if x_jitter == "auto" else x_jitter)


def _beside(e: Explanation, other: Any) -> tuple[Explanation, int | bool]:
    """The one feature with those that may colour it, and the `color` for `dependence`."""
    if not isinstance(other, Explanation):
        other = Explanation(
            np.zeros(len(other)), data=other, feature_names=str(getattr(other, "name", None) or "colour")
        )
    other, name = with_all_axes(all_on_host(other)), e.feature_names[0]
    other = other[..., 0] if "output" in other.axes else other
    if len(other) != len(e) or other.inputs is None or e.inputs is None:
        raise InputError("color needs the features' values for the same rows")
    others = [j for j, own in enumerate(other.feature_names) if own != name]
    if not others:
        return e, 0
    frames = (
        pd.DataFrame(each.toarray() if hasattr(each, "tocsr") else each) for each in (e.inputs, other.inputs)
    )
    own, rest = (frame.reset_index(drop=True) for frame in frames)
    both = replace(
        e,
        values=np.hstack([e.values, other.values[:, others]]),
        feature_names=[name, *(other.feature_names[j] for j in others)],
        inputs=pd.concat([own, rest.iloc[:, others]], axis=1),
        error_std=None,
        diagnostics={},
    )
    return both, 1 if len(others) == 1 else True


def _dots(ax: Axes) -> list[PathCollection]:
    return [each for each in ax.collections if isinstance(each, PathCollection)]


def _draw_histogram(ax: Axes) -> None:
    places = np.concatenate([np.asarray(dots.get_offsets())[:, 0] for dots in _dots(ax)])
    counts, edges = np.histogram(places, 50)
    heights, frame = counts / counts.max() * _HISTOGRAM_HEIGHT, ax.get_xaxis_transform()
    limits = ax.get_ylim()
    ax.stairs(heights, edges, fill=True, transform=frame, color=style.GRID, zorder=0)
    ax.set_ylim(limits)


def _jittered(ax: Axes, share: float) -> Axes:
    """Moves the dots sideways, by up to that share of the least gap between them."""
    if share:
        gaps = np.diff(
            np.unique(np.concatenate([np.asarray(dots.get_offsets())[:, 0] for dots in _dots(ax)]))
        )
        rng, width = np.random.default_rng(0), min(share, 1) * (gaps.min() if len(gaps) else 1)
        for dots in _dots(ax):
            places = np.array(dots.get_offsets())
            places[:, 0] += width * rng.uniform(-0.5, 0.5, len(places))
            dots.set_offsets(places)
    return ax


@plot(shows=True)
def force_plot(
    base_value: Any,
    shap_values: Any = None,
    features: Any = None,
    feature_names: Any = None,
    out_names: Any = None,
    *,
    matplotlib: bool = True,
    contribution_threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """shap's: `plots.force` of one row's arrays, or `stacked_force` of many."""
    if out_names is not None and not isinstance(out_names, str) and len(out_names) != 1:
        raise InputError(f"a force plot is of one output: {FROM_SHAP}")
    given = {
        "features": features,
        "feature_names": feature_names,
        "contribution_threshold": contribution_threshold,
    }
    ax = force(base_value, *([] if shap_values is None else [shap_values]), **given, ax=ax)
    if out_names is not None:
        axis = ax.yaxis if vars(ax)["value_axis"] == "y" else ax.xaxis
        style.label(axis, out_names if isinstance(out_names, str) else out_names[0])
    return ax


@plot(shows=True)
def bar_plot(shap_values: Any, features: Any = None, feature_names: Any = None, max_display: int = 7) -> Axes:
    """shap's: one row's signed attributions as bars."""
    e = Explanation(shap_values, data=features, feature_names=feature_names)
    return bar(replace(e, operation="attribution"), max_display)


@plot(shows=True, value_axis="y")
def partial_dependence_plot(
    ind: int | str,
    model: Any,
    data: Any,
    *,
    npoints: int = 100,
    feature_names: Any = None,
    ice: bool = True,
    model_expected_value: bool = False,
    feature_expected_value: bool = False,
    shap_values: Explanation | None = None,
    ax: Axes | None = None,
) -> Axes:
    """shap's: `gpushap.partial_dependence`, drawn. `shap_values` marks rows' attributions, from the mean."""
    found = inspected(model, data, ind, npoints, "both" if ice else "average", feature_names=feature_names)
    ax, name = partial_dependence(found, ax=ax), found.features[0]
    if model_expected_value or shap_values is not None:
        mean = predict_rows(study(model, data, {})).mean()
        ax.axhline(mean, color=style.MUTED, linestyle="--", linewidth=0.9)
    if feature_expected_value:
        column = (
            data[name]
            if isinstance(data, pd.DataFrame) and name in data
            else np.asarray(data)[:, find_name(ind, feature_names or numbered(data.shape[1]))]
        )
        ax.axvline(np.nanmean(column), color=style.MUTED, linestyle="--", linewidth=0.9)
    if shap_values is not None:
        rows = with_all_axes(all_on_host(shap_values))[:, ind]
        ax.vlines(
            rows.data,
            mean,
            mean + rows.values,
            color=[style.RAISES if each > 0 else style.LOWERS for each in rows.values],
        )
    return ax


decision_plot, violin_plot, heatmap_plot = decision, violin, heatmap
waterfall_plot = plot(shows=True)(waterfall.__wrapped__)  # type: ignore[attr-defined]
