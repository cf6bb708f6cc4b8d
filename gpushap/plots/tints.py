"""Attributions of pixels, as tints over images: a line for each image and a column for each output."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from gpushap.analysis.blocks import Output
from gpushap.data.shapes import channel_axis_of
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.results.handmade import is_shaps
from gpushap.results.shaped import ShapedExplanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name
from gpushap_kernels.arrays import Array

# Clear at zero, so that the image shows where nothing matters.
TINTS = LinearSegmentedColormap.from_list(
    "attribution",
    [
        (0, to_rgba(style.LOWERS, 0.9)),
        (0.5, to_rgba(style.LOWERS, 0)),
        (0.5, to_rgba(style.RAISES, 0)),
        (1, to_rgba(style.RAISES, 0.9)),
    ],
)
_MOST_IMAGES, _MOST_OUTPUTS, _INCHES = 32, 16, 2.0


def image_grid(result: Any, pixels: Any, labels: Any, true_labels: Any, output: Output) -> Any:
    """The axes, in an array (images, 1 + outputs)."""
    from matplotlib import pyplot

    values, images, own = _read(result, pixels)
    names = np.array(own if labels is None else labels, object)
    if names.shape not in ((values.shape[-1],), (len(values), values.shape[-1])):
        raise InputError(f"labels must name the {values.shape[-1]} outputs, once or for each image")
    names = np.broadcast_to(names, (len(values), values.shape[-1]))
    if output is not None:
        chosen = np.array([[find_name(output, list(map(str, line)), "output")] for line in names])
        values, names = (
            np.take_along_axis(values, chosen[:, None, None], 3),
            np.take_along_axis(names, chosen, 1),
        )
    if not 0 < len(values) <= _MOST_IMAGES or values.shape[-1] > _MOST_OUTPUTS:
        raise InputError(
            f"1 to {_MOST_IMAGES} images and up to {_MOST_OUTPUTS} outputs are drawn, but there are "
            f"{len(values):,} and {values.shape[-1]:,}: index the explanation"
        )
    if true_labels is not None and len(true_labels) != len(values):
        raise InputError(f"there are {len(values)} images, but {len(true_labels)} true_labels")
    lines, columns, aspect = (
        len(values),
        1 + values.shape[-1],
        np.clip(values.shape[1] / values.shape[2], 0.3, 2),
    )
    size = (_INCHES * columns, (_INCHES * aspect + 0.3) * lines + 0.7)
    figure, grid = pyplot.subplots(lines, columns, figsize=size, layout="constrained", squeeze=False)
    top = float(
        np.quantile(np.abs(values), 0.999) or np.abs(values).max() or 1
    )  # a few pixels cannot pale the rest
    for row, (first, *others) in enumerate(grid):
        shown = _visible(images[row])
        first.imshow(shown, cmap="gray")
        for column, ax in enumerate(others):
            ax.imshow(shown if shown.ndim == 2 else shown.mean(axis=2), cmap="gray", alpha=0.4)
            overlay = ax.imshow(
                values[row, ..., column], cmap=TINTS, vmin=-top, vmax=top, interpolation="nearest"
            )
        for ax, title in zip(
            grid[row], ["" if true_labels is None else true_labels[row], *names[row]], strict=True
        ):
            ax.set_title(wording.short(str(title)), fontsize=9, color=style.INK, parse_math=False)
            ax.set_axis_off()
    bar = figure.colorbar(
        overlay, ax=grid, orientation="horizontal", aspect=15 * columns, shrink=0.8, pad=0.02
    )
    bar.set_label(
        style.with_scale("attribution of a pixel", getattr(result, "scale", None)), parse_math=False
    )
    bar.ax.ticklabel_format(scilimits=(-2, 3))
    return grid


def _read(result: Any, pixels: Any) -> tuple[Array, Array, Any]:
    """Values (images, height, width, outputs), the images with channels last, and the outputs' names."""
    axis: Any = "auto"
    names, has_rows = None, None
    if isinstance(result, ShapedExplanation) and not isinstance(result.values, list):
        names, axis, has_rows = result.labels_by_row(), result._channel_axis, "row" in result.flat.axes
        result, own = result.values, result.data
    elif is_shaps(result):
        result, own, names = result.values, result.data, result.output_names
    elif pixels is None or not (isinstance(result, list) or hasattr(result, "ndim")):
        raise InputError("pass the explanation of one input of images, or an array of values and the images")
    else:
        result, own = np.stack(list(map(on_host, result)), -1) if isinstance(result, list) else result, pixels
    values, own = np.asarray(on_host(result)), np.asarray(on_host(own))
    images = own if pixels is None else np.asarray(on_host(pixels))
    if has_rows is None:
        has_rows = own.ndim == 4 or (own.ndim == 3 and own.shape[2] not in (1, 3, 4))
    values = values[..., None] if values.shape == own.shape else values
    if values.shape[:-1] != own.shape or images.ndim != own.ndim or own.ndim - has_rows not in (2, 3):
        raise InputError(
            f"values of the shape {np.shape(result)} do not belong to images of the shape {images.shape}"
        )
    values, images = (values, images) if has_rows else (values[None], images[None])
    if (channels := channel_axis_of(values.shape[1:-1], axis)) is not None:
        values = values.sum(axis=1 if channels == 0 else 3)
        images = images if images.shape[1:3] == values.shape[1:3] else np.moveaxis(images, 1, 3)
    if images.shape[:3] != values.shape[:3]:
        raise InputError(
            f"the images have the shape {images.shape[:3]}, but the values have {values.shape[:3]}"
        )
    count = values.shape[-1]
    return values, images, np.atleast_1d(names) if names is not None else range(count) if count > 1 else [""]


def _visible(image: Array) -> Array:
    """Grey, or red, green and blue from 0 to 1. A normalised image is squeezed into that."""
    if image.ndim == 3 and image.shape[2] not in (3, 4):
        image = image.mean(axis=2)
    if image.ndim == 2:
        return image
    low, high = (0, 255) if image.dtype == np.uint8 else (min(image.min(), 0), max(image.max(), 1))
    return (image[..., :3] - low) / (high - low)
