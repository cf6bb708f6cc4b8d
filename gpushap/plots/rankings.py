"""Bars of interaction strength and of permutation importance."""

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from gpushap.errors import InputError
from gpushap.inspection.h_statistic import HStatistic
from gpushap.inspection.permutation_importance import PermutationImportance
from gpushap.plots import style, wording
from gpushap.plots.effect_axes import require_result
from gpushap.plots.finishing import plot
from gpushap.validation import require_choice, whole_number
from gpushap_kernels.arrays import Array


@plot()
def h_statistic(
    result: HStatistic,
    kind: str = "pairwise",
    max_display: int = 15,
    *,
    normalised: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The largest "pairwise" or "overall" H squared, or, unless `normalised`, the strengths."""
    require_result(result, HStatistic, "h_statistic")
    require_choice("kind", kind, ("pairwise", "overall"))
    require_choice("normalised", normalised, (True, False))
    whole_number("max_display", max_display)
    values = getattr(result, kind if normalised else f"{kind}_strength").to_numpy()
    members = np.arange(len(values))[:, None]
    if kind == "pairwise":
        if len(values) < 2:
            raise InputError('the result has one feature, and so no pair: use kind="overall"')
        members = np.column_stack(np.triu_indices(len(values), 1))
        values = values[tuple(members.T)]
    shown = np.argsort(-values, kind="stable")[:max_display]
    names = wording.short_names(result.overall.index, 24 if kind == "pairwise" else 36)
    ax = _bars(
        ax, [" × ".join(names[j] for j in members[at]) for at in shown], values[shown], np.zeros(len(shown))
    )
    measure = "H²" if normalised else "interaction strength, in the output's units,"
    style.label(ax.xaxis, f"{measure} {'of the pair' if kind == 'pairwise' else 'with all other features'}")
    kept = f"the {len(shown)} largest of {len(values):,}" if len(shown) < len(values) else ""
    style.note(ax, kept, wording.rows_remark(len(result.rows), result.n_rows))
    return ax


@plot()
def permutation_importance(
    result: PermutationImportance, max_display: int = 15, *, ax: Axes | None = None
) -> Axes:
    """Each feature's mean increase in loss, with its 95% interval over the shuffles."""
    require_result(result, PermutationImportance, "permutation_importance")
    whole_number("max_display", max_display)
    (count, shuffles), shown = result.repeats.shape, result.importance.iloc[:max_display]
    margins = stats.t.ppf(0.975, shuffles - 1) * result.error_std.to_numpy()[:max_display]
    ax = _bars(
        ax, wording.short_names(result.importance.index, chosen=range(len(shown))), shown.to_numpy(), margins
    )
    loss = wording.short(result.loss).replace("_", " ")
    style.label(ax.xaxis, f"increase in {loss}, from {wording.number(result.baseline)}")
    style.note(ax, wording.features_remark(len(shown), count), f"95% intervals from {shuffles} shuffles")
    return ax


def _bars(ax: Axes | None, names: list[str], values: Array, margins: Array) -> Axes:
    ax, lines = style.prepare(ax, style.list_height(len(names))), np.arange(len(names))
    ax.barh(lines, values, 0.7, color=style.CATEGORIES[0])
    if margins.any():
        ax.errorbar(values, lines, xerr=margins, fmt="none", ecolor=style.INK, elinewidth=1, capsize=2)
    ends = np.maximum(values + margins, 0)
    for line in range(len(names)):
        style.write(ax, wording.number(values[line]), (ends[line], line), (4, 0))
    style.list_features(ax, names)
    start = min((values - margins).min(), 0)
    ax.set_xlim(1.05 * start, ends.max() + 0.14 * (ends.max() - start) or 1)
    return ax
