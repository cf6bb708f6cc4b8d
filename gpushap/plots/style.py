"""What all plots share: colours, axes, and users' text.

The colours are Okabe and Ito's, and viridis, which readers with any common colour blindness can tell apart.
"""

import math
import numbers
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.legend import Legend

from gpushap.explanation import Explanation
from gpushap_kernels.arrays import Array

RAISES, LOWERS = "#D55E00", "#0072B2"
INK, MUTED, GRID, MISSING = "#222222", "#666666", "#DDDDDD", "#8C8C8C"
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


def short(text: object, width: int = 36) -> str:
    """Text on one line. Too long, it loses its middle, since names often differ only at one end."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    if len(line) <= width:
        return line
    tail = (width - 1) // 2
    return f"{line[: width - 1 - tail]}…{line[len(line) - tail :]}"


def short_names(names: Iterable[object], width: int = 36) -> list[str]:
    """Names that shortening would make alike are numbered, so that none is mistaken for another."""
    texts = pd.Series([short(name, width) for name in names], dtype=object)
    counts = texts.groupby(texts).cumcount() + 1
    alike = texts.duplicated(keep=False)
    return [f"{t} ({n})" if again else t for t, n, again in zip(texts, counts, alike, strict=True)]


def number(value: float, *, signed: bool = False, scale: float | None = None) -> str:
    """Three significant digits of `scale`, which is the value itself unless given."""
    size = abs(value if scale is None else scale)
    sign = "+" if signed else ""
    if not value or not size or not math.isfinite(size):
        text = f"{value + 0.0:g}"
    elif 1e-4 <= size < 1e9:
        text = f"{value:{sign},.{max(2 - math.floor(math.log10(size)), 0)}f}"
    else:
        digits = 2 + max(math.floor(math.log10(abs(value) / size)), 0)
        text = f"{value:{sign}.{digits}e}"
    return text.replace("-", "−")


def cell_text(value: Any) -> str:
    """A feature's value as it should be read."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        whole = abs(float(value)) < 1e15 and (float(value).is_integer() or abs(float(value)) >= 1e4)
        return (f"{float(value):.0f}" if whole else f"{float(value):.4g}").replace("-", "−")
    return short(value, 20)


def value_label(rows: Explanation, what: str = "attribution") -> str:
    """Names the output too, if it has a name."""
    return f"{what} for output {short(rows.output_names[0])}" if rows.output_names else what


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
    box.set_title(title, {"size": 9})
    box.get_title().set_parse_math(False)
    for entry, text in zip(box.get_texts(), texts, strict=True):  # matplotlib hides a label like "_id"
        entry.set(text=text, parse_math=False)
    return box


def colour_bar(ax: Axes, colours: ScalarMappable, text: str, **options: Any) -> Colorbar:
    bar = ax.figure.colorbar(colours, ax=ax, **{"fraction": 0.04, "pad": 0.02, "aspect": 30, **options})
    bar.set_label(text, parse_math=False, fontsize=9, color=INK)
    bar.outline.set_visible(False)  # type: ignore[operator]
    bar.ax.tick_params(labelsize=SMALL, color=MUTED, labelcolor=INK)
    return bar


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
        lines = textwrap.fill(text[0].upper() + text[1:], 72)
        ax.set_title(lines, loc="right", fontsize=SMALL, color=MUTED, parse_math=False)


def rows_remark(shown: int, total: int) -> str:
    every = "1 row" if total == 1 else f"all {total:,} rows"
    return every if shown == total else f"a random sample of {shown:,} of {total:,} rows"


def features_remark(shown: int, total: int) -> str:
    return "" if shown >= total else f"the leading {shown:,} of {total:,} features"
