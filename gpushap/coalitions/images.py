"""An image's segments as players."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpushap.data.feature_map import Players
from gpushap.errors import InputError
from gpushap.runtime.arrays import beside, module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime


class Superpixels:
    """Pass it as the background, to explain images by their segments.

    `segments` gives each pixel a whole number. An absent segment is filled with `fill`: "mean" for its own
    mean colour, or a number, or one number for each channel. `channel_axis` is -1 for images shaped (height,
    width, channels), 0 for (channels, height, width), and None for (height, width).
    """

    def __init__(self, segments: ArrayLike, fill: str | ArrayLike = "mean", *, channel_axis: int | None = -1):
        self.segments = np.array(runtime.to_host(segments))
        if self.segments.ndim != 2 or self.segments.dtype.kind not in "iu" or not self.segments.size:
            raise InputError(
                f"segments must be whole numbers of shape (height, width), not {self.segments.dtype} "
                f"of shape {self.segments.shape}"
            )
        self.n_segments = len(np.unique(self.segments))
        if channel_axis not in (-1, 0, None):
            raise InputError(f"channel_axis must be -1, 0 or None, not {channel_axis!r}")
        self.channel_axis, self.fill = channel_axis, fill
        colour = np.asarray(0 if isinstance(fill, str) and fill == "mean" else fill)
        if colour.dtype.kind not in "fiub" or colour.ndim > 1 or not np.isfinite(colour).all():
            raise InputError(f'fill must be "mean", a number, or one number for each channel, not {fill!r}')


@dataclass(frozen=True, eq=False)
class MeanFill:
    """An `Imputer` that paints each absent segment in its mean colour."""

    patch_of_column: Array  # one channel of one segment is a patch
    is_whole: bool  # the images hold integers
    weights: Array = field(default_factory=lambda: np.ones(1))

    def __call__(self, rows: AnyArray, present: AnyArray) -> AnyArray:
        sizes = np.bincount(self.patch_of_column)
        means = np.stack([np.bincount(self.patch_of_column, row) / sizes for row in runtime.to_host(rows)])
        filled = beside(
            rows, (means.round() if self.is_whole else means)[:, self.patch_of_column], rows.dtype
        )
        return module_of(rows).where(beside(rows, present), rows[:, None], filled[:, None])[:, :, None]


@dataclass(frozen=True, eq=False)
class Pixels:
    """Images as a table with a column for each pixel and channel."""

    rows: Any
    background: Any  # one row, of the same kind as `rows`
    shape: tuple[int, ...]
    players: Players
    imputer: MeanFill | None


def as_pixels(images: Any, superpixels: Superpixels) -> Pixels:
    images = images if hasattr(images, "reshape") else np.asarray(images)
    axis, plane = superpixels.channel_axis, superpixels.segments.shape
    shape = tuple(images.shape[-2 if axis is None else -3 :])
    if images.ndim - len(plane) - (axis is not None) not in (0, 1) or plane != shape[axis == 0 :][:2]:
        layout = {-1: "({}, {}, channels)", 0: "(channels, {}, {})", None: "({}, {})"}[axis].format(*plane)
        raise InputError(
            f"with channel_axis={axis} an image must have the shape {layout}, "
            f"or several may be stacked, but these have the shape {tuple(images.shape)}"
        )
    labels, segment = np.unique(superpixels.segments.ravel(), return_inverse=True)
    n_channels = 1 if axis is None else shape[axis]
    channel, pixel = np.indices((n_channels, len(segment))).transpose((0, 1, 2) if axis == 0 else (0, 2, 1))
    channel, of_column = channel.ravel(), segment[pixel.ravel()].astype(np.int32)
    players = Players(tuple(f"Segment {label}" for label in labels), of_column)
    rows = images.reshape(*images.shape[: images.ndim - len(shape)], len(channel))
    if not len(table := rows.reshape(-1, len(channel))):
        raise InputError("there is no image to explain")
    first = table[:1].detach() if hasattr(table, "detach") else table[:1]
    dtype = runtime.to_host(first).dtype
    if isinstance(superpixels.fill, str):
        return Pixels(
            rows, first, shape, players, MeanFill(of_column * n_channels + channel, dtype.kind != "f")
        )
    colour = _checked_colour(superpixels.fill, n_channels, dtype)[channel][None]
    background = first.new_tensor(colour) if hasattr(first, "new_tensor") else beside(first, colour)
    return Pixels(rows, background, shape, players, None)


def _checked_colour(fill: ArrayLike, n_channels: int, dtype: np.dtype[Any]) -> Array:
    colour = np.asarray(fill)
    if colour.size not in (1, n_channels):
        raise InputError(f"the images have {n_channels} channels, but the fill has {colour.size}")
    if dtype.kind != "f" and (colour.astype(dtype) != colour).any():
        raise InputError(f"the images are of type {dtype}, which cannot hold the fill {fill!r}")
    return np.broadcast_to(colour.astype(dtype), n_channels)
