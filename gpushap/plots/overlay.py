"""Attributions of superpixels, laid over their image."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.plots import style
from gpushap.plots.finishing import plot
from gpushap.plots.steps import only_row
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name
from gpushap_kernels.arrays import Array

# Clear at zero, so that the image shows where nothing matters.
_TINTS = LinearSegmentedColormap.from_list(
    "attribution",
    [
        (0, to_rgba(style.LOWERS, 0.9)),
        (0.5, to_rgba(style.LOWERS, 0)),
        (0.5, to_rgba(style.RAISES, 0)),
        (1, to_rgba(style.RAISES, 0.9)),
    ],
)


@plot()
def image(
    explanation: Explanation, pixels: Any, segments: Any, *, output: Output = None, ax: Axes | None = None
) -> Axes:
    """Tints each segment of an image, shown in grey, by its attribution.

    `segments` is the `Superpixels` that were explained, or a map with a label for each pixel. Features
    that `Superpixels` did not name are taken in rising order of label. `pixels` is (height, width), with
    or without channels first or last.
    """
    row = only_row(explanation, output)
    labels = np.asarray(on_host(getattr(segments, "segments", segments)))
    if labels.ndim != 2:
        raise InputError(f"the segment map must be (height, width), but it has the shape {labels.shape}")
    distinct, places = np.unique(labels, return_inverse=True)
    if len(distinct) != row.shape[1]:
        raise InputError(
            f"the map has {len(distinct):,} segments, but there are {row.shape[1]:,} attributions"
        )
    grey, (height, width) = _grey(np.asarray(on_host(pixels), np.float64), labels.shape), labels.shape
    ax = style.prepare(ax, float(np.clip(5 * height / width, 2.5, 8)), 6)
    ax.imshow(grey, cmap="gray", alpha=0.6)
    top = float(np.abs(row.values).max()) or 1.0
    tints = _by_label(row, distinct)[places.reshape(labels.shape)]
    overlay = ax.imshow(tints, cmap=_TINTS, vmin=-top, vmax=top, interpolation="nearest")
    ax.add_collection(LineCollection(list(_borders(labels)), colors="white", linewidths=0.5), autolim=False)
    style.colour_bar(ax, overlay, style.value_label(row))
    ax.set_axis_off()
    return ax


def _by_label(row: Explanation, labels: Array) -> Array:
    """Superpixels name their features after the labels, so indexing may have reordered them."""
    if not all(name.startswith("Segment ") for name in row.feature_names):
        return row.values[0]
    return row.values[0, [find_name(f"Segment {label}", row.feature_names) for label in labels]]


def _grey(pixels: Array, shape: tuple[int, ...]) -> Array:
    if pixels.shape == shape:
        return pixels
    if pixels.ndim == 3 and pixels.shape[:2] == shape:
        return pixels[..., :3].mean(axis=2)
    if pixels.ndim == 3 and pixels.shape[1:] == shape:
        return pixels[:3].mean(axis=0)
    raise InputError(f"the image has the shape {pixels.shape}, but its segment map has {shape}")


def _borders(labels: Array) -> Array:
    """(lines, 2 ends, x and y): the pixel edges that part two segments."""
    upright = np.argwhere(labels[:, 1:] != labels[:, :-1])[:, None, ::-1] + np.array(
        [[0.5, -0.5], [0.5, 0.5]]
    )
    level = np.argwhere(labels[1:] != labels[:-1])[:, None, ::-1] + np.array([[-0.5, 0.5], [0.5, 0.5]])
    return np.concatenate([upright, level])
