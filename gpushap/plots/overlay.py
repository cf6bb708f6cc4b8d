"""Attributions of superpixels or pixels, laid over their image."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.plots import style
from gpushap.plots.finishing import plot
from gpushap.plots.steps import only_row
from gpushap.plots.tints import TINTS, image_grid
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name
from gpushap_kernels.arrays import Array


@plot()
def image(
    explanation: Any,
    pixels: Any = None,
    segments: Any = None,
    *,
    output: Output = None,
    ax: Axes | None = None,
    labels: Any = None,
    true_labels: Any = None,
    pixel_values: Any = None,
) -> Any:
    """Tints images, shown in grey, by their attributions.

    Pixels' values give an array of axes, with a line for each image and a column for each output. `pixels`,
    or `pixel_values`, are then shown in place of the model's input, `labels` name the outputs, and
    `true_labels` the images.

    One row of segments' values gives one axes. `segments` is the `Superpixels` that were explained, or a map
    with a label for each pixel. Features that `Superpixels` did not name are taken in rising order of label.
    `pixels` is (height, width), with or without channels first or last.
    """
    if pixels is not None and pixel_values is not None:
        raise InputError("pixel_values is another name for pixels, so give only one of them")
    pixels = pixel_values if pixels is None else pixels
    if not isinstance(explanation, Explanation):
        if ax is not None or (segments is not None and labels is not None):
            raise InputError("pixels' values are drawn in a figure of their own, and need no ax or segments")
        # shap has the labels in the third place.
        return image_grid(explanation, pixels, segments if labels is None else labels, true_labels, output)
    if pixels is None or segments is None or labels is not None or true_labels is not None:
        raise InputError("the values of segments need pixels and segments, and take no labels")
    return _segments(explanation, pixels, segments, output, ax)


@plot(shows=True)
def image_plot(
    shap_values: Any, pixel_values: Any = None, labels: Any = None, true_labels: Any = None
) -> Any:
    """shap's call for `plots.image`."""
    return image_grid(shap_values, pixel_values, labels, true_labels, None)


def _segments(explanation: Explanation, pixels: Any, segments: Any, output: Output, ax: Axes | None) -> Axes:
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
    overlay = ax.imshow(tints, cmap=TINTS, vmin=-top, vmax=top, interpolation="nearest")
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
