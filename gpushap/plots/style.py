"""What all plots share: colours, axes, and ways to place text that never read it as mathematics.

The colours are Okabe and Ito's, and viridis, which readers with any common colour blindness can tell apart.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.legend import Legend

from gpushap.plots.wording import short
from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array

RAISES, LOWERS = "#D55E00", "#0072B2"
INK, MUTED, GRID = "#222222", "#666666", "#DDDDDD"
MISSING, REST = "#8C8C8C", "#C8C8C8"  # the second is for all that has no colour of its own
CATEGORIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288")
MARKERS = ("o", "s", "^", "D", "v", "P", "*")
# Without its palest end, which is lost on white.
VALUES = ListedColormap(colormaps["viridis"](np.linspace(0, 0.93, 256)), "feature value")
SMALL = 8.5  # points
WIDTH = 8.0  # inches
Z95 = 1.96


def prepare(ax: Axes | None, height: float, width: float = WIDTH) -> Axes:
    """The given axes, or those of a new figure of that size in inches, with a light frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=9)
    ax.set_axisbelow(True)
    return ax


def list_height(lines: int) -> float:
    """The height in inches of a plot with a line for each feature."""
    return 1.3 + 0.32 * lines


def value_label(rows: Explanation, what: str = "attribution") -> str:
    """Names the scale and the output too, where they are known."""
    what = what.replace("attribution", rows.operation or "attribution")
    return with_scale(what, rows.scale, rows.output_names[0] if rows.output_names else None)


def with_scale(what: str, scale: str | None, output: str | None = None) -> str:
    what += "" if output is None else f" for output {short(output)}"
    if scale == "prediction":
        return what if "prediction" in what else f"{what} (in the prediction's units)"
    return what if scale is None else f"{what} ({short(scale)})"


def label(axis: Axis, text: str) -> None:
    axis.set_label_text(text, parse_math=False, color=INK, fontsize=10)


def tick_labels(axis: Axis, texts: Sequence[str], places: Any = None, **style: Any) -> None:
    axis.set_ticks(range(len(texts)) if places is None else places, texts, parse_math=False, **style)


def list_features(ax: Axes, texts: Sequence[str]) -> None:
    """Lays out a line for each text, from the top down, at y = 0, 1, ..."""
    tick_labels(ax.yaxis, texts)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def write(
    ax: Axes, text: str, at: tuple[float, float], shift: tuple[float, float] = (0, 0), **style: Any
) -> Any:
    """Text that is `shift` points away from a place in the data."""
    style = {"fontsize": SMALL, "color": INK, "va": "center", "annotation_clip": False, **style}
    return ax.annotate(text, at, shift, textcoords="offset points", parse_math=False, **style)


def legend(
    ax: Axes, handles: Sequence[Artist], texts: Sequence[str], title: str = "", **place: Any
) -> Legend:
    """To the right of the axes, unless placed."""
    place = place or {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    box = ax.legend(handles, ["."] * len(texts), frameon=False, fontsize=SMALL, alignment="left", **place)
    box.set_title(title)
    box.get_title().set(fontsize=9, parse_math=False)
    for entry, text in zip(box.get_texts(), texts, strict=True):  # matplotlib hides a label like "_id"
        entry.set(text=text, parse_math=False)
    return box


def colour_bar(ax: Axes, colours: ScalarMappable, text: str, **options: Any) -> Colorbar:
    bar = ax.figure.colorbar(colours, ax=ax, **{"fraction": 0.04, "pad": 0.02, "aspect": 30, **options})
    bar.set_label(text, parse_math=False, fontsize=9, color=INK)
    bar.outline.set_visible(False)  # type: ignore[operator]
    bar.ax.tick_params(labelsize=SMALL, color=MUTED, labelcolor=INK)
    vars(ax)["colour_bar"] = bar
    return bar


def low_to_high_bar(ax: Axes) -> None:
    bar = colour_bar(ax, ScalarMappable(Normalize(0, 1), VALUES), "feature value", ticks=[0, 1])
    bar.set_ticklabels(["low", "high"])
    bar.ax.yaxis.labelpad = -12


def shaded_dots(ax: Axes, x: Array, y: Array, shades: Array, **options: Any) -> None:
    """`shades` run from 0 to 1."""
    ax.scatter(x, y, c=shades, cmap=VALUES, vmin=0, vmax=1, linewidths=0, **options).update_scalarmappable()


def central_range(values: Array) -> Normalize:
    """A colour scale that a few outliers cannot flatten: from the 5th to the 95th percentile."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.05, 0.95]) if len(finite) else (0, 0)
    if low == high and len(finite):
        low, high = finite.min(), finite.max()
    spare = (abs(low) or 1) * (low == high)
    return Normalize(low - spare, high + spare, clip=True)


def note(ax: Axes, *remarks: str) -> None:
    """Says above the axes what was sampled, binned or left out. The centre title stays free."""
    if text := "; ".join(filter(None, remarks)):
        lines = textwrap.fill(text[0].upper() + text[1:], 80)
        ax.set_title(lines, loc="right", fontsize=SMALL, color=MUTED, parse_math=False)
