"""Heat maps with a cell for each pair of features."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from gpushap.analysis.blocks import Output, Result
from gpushap.analysis.relations import Relations
from gpushap.analysis.survey import Survey, survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.plots.finishing import plot
from gpushap.validation import require_choice, whole_number
from gpushap_kernels.arrays import Array

_MOST_WRITTEN = 15  # with more features, cells are too small for their numbers
_UNKNOWN = "#D9D9D9"


@plot()
def interaction_heatmap(
    result: Result | Survey, max_display: int = 15, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """Each pair's mean absolute interaction value over all rows, for the features of the strongest pairs."""
    whole_number("max_display", max_display)
    found = survey(result, output, 1, pairs=True)
    if found.pairs is None:
        raise InputError(
            "the result has no interactions: explain with interactions=True, or a count of pairs"
        )
    strength = found.pairs.strength()
    top = float(np.nanmax(strength)) or 1.0
    title = style.value_label(found.sample, "mean |interaction value|")

    def text(value: float) -> str:
        """In four characters or so. Cells whose numbers need more are left to the colour bar."""
        digits = wording.number(value, scale=max(top, 0.1)) if 1e-2 <= top < 1e4 else ""
        return digits.removeprefix("0") if "." in digits else digits

    return _draw(ax, strength, strength, found.pairs.names, max_display, top, title, text)


@plot()
def relations(
    relations: Relations, kind: str = "redundancy", max_display: int = 15, *, ax: Axes | None = None
) -> Axes:
    """The "synergy", "redundancy" or "independence" matrix, for the features that are most related."""
    require_choice("kind", kind, ("synergy", "redundancy", "independence"))
    whole_number("max_display", max_display)
    if not isinstance(relations, Relations):
        raise InputError(f"expected the result of feature_relations, not a {type(relations).__name__}")
    shares = 100 * getattr(relations, kind).to_numpy()
    interest = 100 - shares if kind == "independence" else shares
    names, title = list(relations.synergy.index), f"{kind} of the row's feature, given the column's (%)"
    return _draw(ax, shares, interest, names, max_display, 100, title, "{:.0f}".format)


def side_of(count: int) -> float:
    """The height in inches of a heat map of that many features."""
    return 2.6 + min(0.3 * count, 3 + 0.11 * count)


def _draw(
    ax: Axes | None,
    matrix: Array,
    interest: Array,
    names: list[str],
    max_display: int,
    top: float,
    title: str,
    text: Callable[[float], str],
) -> Axes:
    shown = _most_interesting(interest, max_display)
    cells, diagonal = matrix[np.ix_(shown, shown)], np.eye(len(shown), dtype=bool)
    ax = style.prepare(ax, side_of(len(shown)), side_of(len(shown)) + 1.2)
    edges = np.arange(len(shown) + 1) - 0.5
    colours = colormaps["Blues"].with_extremes(bad=_UNKNOWN)
    mesh = ax.pcolormesh(edges, edges, np.where(diagonal, 0, cells), cmap=colours, vmin=0, vmax=top)
    mesh.set(edgecolor="white", linewidth=0.5, rasterized=len(shown) > 30)
    ax.plot(edges[[0, -1]], edges[[0, -1]], color=style.GRID, linewidth=1)
    if len(shown) <= _MOST_WRITTEN:
        for i, j in np.argwhere(np.isfinite(cells) & ~diagonal & (cells >= top / 200)):
            ink = "white" if cells[i, j] > 0.6 * top else style.INK
            style.write(ax, text(cells[i, j]), (j, i), ha="center", fontsize=7, color=ink)
    texts, size = wording.short_names(names, 26, shown), 9 if len(shown) <= 30 else 7
    slant = 45 if len(shown) <= 30 else 90
    style.tick_labels(ax.xaxis, texts, rotation=slant, ha="right", va="center", rotation_mode="anchor")
    style.tick_labels(ax.yaxis, texts)
    ax.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]])
    ax.tick_params(length=0, labelsize=size, pad=5)
    ax.spines[:].set_visible(False)
    style.colour_bar(ax, mesh, title)
    unknown = "grey: not computed" if np.isnan(cells).any() else ""
    style.note(ax, wording.features_remark(len(shown), len(names), "most related"), unknown)
    return ax


def _most_interesting(interest: Array, count: int) -> Array:
    """Features by their most interesting pair, so that both of its members are shown, side by side."""
    interest = np.nan_to_num(np.fmax(interest, interest.T), nan=-1)
    np.fill_diagonal(interest, -1)
    return np.argsort(-interest.max(axis=1), kind="stable")[:count]
