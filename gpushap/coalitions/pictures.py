"""An image's pixels as players, in regions that are found as they are needed."""

import re
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from gpushap.coalitions.calling import Caller
from gpushap.coalitions.engine import RowError
from gpushap.coalitions.evaluator import SampleError
from gpushap.coalitions.hierarchies import centres_of
from gpushap.coalitions.images import Superpixels
from gpushap.coalitions.owen import Request, members
from gpushap.data.background import Masker
from gpushap.data.shapes import as_numbers, channel_axis_of
from gpushap.errors import InputError
from gpushap.runtime.arrays import is_tensor, module_of, on_host
from gpushap.validation import require_choice, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

_BLUR = re.compile(r"blur(\(\s*[1-9]\d*\s*,\s*[1-9]\d*\s*\))?")
_SAMPLED_PIXELS, _ROUNDS = 2048, 4  # for finding where a region parts
_LEAST_SHARE = 1 / 8  # of a region, for either half


class Image(Masker):
    """Hides regions of an image, which are halved again and again where they matter most.

    `mask_value` is "blur(width, height)" for a box blur, "blur" for one of half the image's size, a number,
    one number for each channel, or a background image. `shape` is that of one image; without it, the images
    are taken to be stacked. `segments` is "auto" for regions that follow each image's colours, "grid" for
    rectangles, or a whole number for each pixel. `channel_axis` is -1, 0, None, or "auto" to go by the shape.
    """

    def __init__(
        self,
        mask_value: Any = "blur",
        shape: tuple[int, ...] | None = None,
        *,
        segments: Any = "auto",
        channel_axis: int | str | None = "auto",
    ) -> None:
        require_choice("channel_axis", channel_axis, ("auto", -1, 0, None))
        if not isinstance(mask_value, str):
            mask_value = np.array(on_host(as_numbers(mask_value, "mask_value")))
            if not np.isfinite(mask_value).all():
                raise InputError("mask_value must be finite")
        elif not _BLUR.fullmatch(mask_value):
            raise InputError(
                f'mask_value must be "blur", "blur(width, height)", a colour or an image, not {mask_value!r}'
            )
        if isinstance(segments, str):
            require_choice("segments, unless it is an array,", segments, ("auto", "grid"))
        self.segments = segments if isinstance(segments, str) else Superpixels(segments).segments
        self.shape = None if shape is None else tuple(whole_number("shape", size) for size in shape)
        self.mask_value, self.channel_axis = mask_value, channel_axis


class Pictures:
    """The images of one call, on the host."""

    def __init__(self, X: Any, masker: Image) -> None:
        images, self._masker = np.asarray(on_host(as_numbers(X, "the images"))), masker
        self.shape = masker.shape or _shape_in(images, masker)
        self.is_single = images.shape == self.shape
        self.images = images[None] if self.is_single else images
        if self.images.shape[1:] != self.shape or len(self.shape) not in (2, 3) or 0 in self.shape:
            raise InputError(
                f"the images have the shape {images.shape}, but they must be one or a stack of the shape "
                f"{self.shape if masker.shape else '(height, width), with or without channels'}"
            )
        self.axis = channel_axis_of(self.shape, masker.channel_axis)
        self.plane = self.shape[self.axis == 0 :][:2]
        if not isinstance(masker.segments, str) and masker.segments.shape != self.plane:
            raise InputError(
                f"the images are {self.plane}, but segments has the shape {masker.segments.shape}"
            )

    def over_channels(self, array: Array) -> Array:
        """From (rows, pixels, ...) to a shape that broadcasts with the images'."""
        array = array.reshape(len(array), *self.plane, *array.shape[2:])
        return array if self.axis is None else np.expand_dims(array, 1 if self.axis == 0 else 3)

    def fill(self, image: Array) -> Array:
        value = self._masker.mask_value
        if isinstance(value, str):
            given = [int(size) for size in reversed(re.findall(r"\d+", value))]
            blurred = self._smoothed(image, tuple(given or [size // 2 + 1 for size in self.plane]))
            return (blurred if image.dtype.kind == "f" else blurred.round()).astype(image.dtype)
        if value.shape == (1, *self.shape):
            value = value[0]
        elif self.axis is not None and value.shape == (self.shape[self.axis],):
            value = value[:, None, None] if self.axis == 0 else value
        elif value.ndim and value.shape != self.shape:
            raise InputError(
                f"mask_value must be a number, one for each channel, or one image of the shape {self.shape}, "
                f"but it has the shape {value.shape}"
            )
        if image.dtype.kind != "f" and (value.astype(image.dtype) != value).any():
            raise InputError(f"the images are of type {image.dtype}, which cannot hold this mask_value")
        return np.broadcast_to(value.astype(image.dtype), self.shape)

    def regions(self, image: Array) -> "Regions":
        segments = self._masker.segments
        if not isinstance(segments, str):
            segment = np.unique(segments.ravel(), return_inverse=True)[1]
            # The labels part two segments that have one centre, such as a ring and what it holds.
            return Regions(np.column_stack([centres_of(segments)[segment], 1e-6 * segment]))
        places = np.indices(self.plane, np.float64).reshape(2, -1).T
        if segments == "grid":
            return Regions(places)
        smooth = self._smoothed(np.nan_to_num(image), (min(self.plane) // 128 * 2 + 1,) * 2)
        colours = smooth.reshape(-1, len(places)).T if self.axis == 0 else smooth.reshape(len(places), -1)
        return Regions(places, colours / (np.sqrt(colours.var(axis=0).sum()) or 1))

    def _smoothed(self, image: Array, box: tuple[int, ...]) -> Array:
        from scipy.ndimage import uniform_filter

        axes = (1, 2) if self.axis == 0 else (0, 1)
        return uniform_filter(image.astype(np.float64), box, mode="mirror", axes=axes)


class Regions:
    """A region is cut across its longer side. Two-means on place and colour then moves the cut to an edge."""

    def __init__(self, places: Array, colours: Array | None = None) -> None:
        self.size, self._places, self._colours = len(places), places, colours
        self.place_of = np.arange(self.size)  # for each pixel, in the hierarchy's order
        self._order = self.place_of.copy()
        self._splits: dict[tuple[int, int], int | None] = {}

    def split(self, start: int, stop: int) -> int | None:
        if (start, stop) not in self._splits:
            pixels = self._order[start:stop]
            is_first = self._first_half(pixels)
            pixels[:] = np.concatenate([pixels[is_first], pixels[~is_first]])
            self.place_of[pixels] = np.arange(start, stop)
            self._splits[start, stop] = start + int(is_first.sum()) if is_first.any() else None
        return self._splits[start, stop]

    def _first_half(self, pixels: Array) -> Array:
        places = self._places[pixels]
        along = max(places.T, key=np.ptp)
        straight = along < (along.min() + along.max()) / 2
        if self._colours is None:
            return straight
        points = np.column_stack([places / (np.ptp(along) / 2), self._colours[pixels]])
        every = len(points) // _SAMPLED_PIXELS + 1
        few, is_first = points[::every], straight[::every]
        for _ in range(_ROUNDS):
            if is_first.all() or not is_first.any():
                return straight
            first, second = few[is_first].mean(axis=0), few[~is_first].mean(axis=0)
            normal, level = first - second, (first - second) @ (first + second) / 2
            is_first = few @ normal > level
        is_first = points @ normal > level
        return is_first if _LEAST_SHARE <= is_first.mean() <= 1 - _LEAST_SHARE else straight


class ImageGames:
    def __init__(
        self,
        pictures: Pictures,
        rows: slice,
        call: Caller,
        place: Callable[..., Any],
        first_row: int,
        size: int,
    ) -> None:
        """`place` moves an image, or with `True` a mask, to the model. `size` samples are mixed at once."""
        images = pictures.images[rows]
        self.hierarchies = [pictures.regions(image) for image in images]
        self._ends = [(place(image), place(pictures.fill(image))) for image in images]
        self._pictures, self._call, self._place = pictures, call, place
        self._first_row, self._size = first_row + rows.start, size

    def worth(self, requests: list[Request]) -> Array:
        samples = [(row, each) for row, wanted in requests for each in wanted]
        return np.concatenate([self._outputs(samples[tile]) for tile in row_slices(len(samples), self._size)])

    def _outputs(self, samples: list[tuple[int, int]]) -> Array:
        try:
            return self._call(lambda run: self._mixed(samples[run]), len(samples))
        except SampleError as error:
            raise RowError(self._first_row + samples[error.sample][0], error.problem) from error.__cause__

    def _mixed(self, samples: list[tuple[int, int]]) -> Any:
        like = self._ends[0][0]
        xp, parts = sys.modules["torch"] if is_tensor(like) else module_of(like), []
        for row, own in groupby(samples, lambda sample: sample[0]):
            regions = self.hierarchies[row]
            present = members([each for _, each in own], regions.size).take(regions.place_of, axis=1)
            parts.append(xp.where(self._place(self._pictures.over_channels(present), True), *self._ends[row]))
        return parts[0] if len(parts) == 1 else xp.concatenate(parts)


def _shape_in(images: Array, masker: Image) -> tuple[int, ...]:
    """One image's. Three axes are a stack of grey images, unless the masker says that there are channels."""
    if np.ndim(masker.mask_value) in (2, 3) and masker.mask_value.shape == images.shape:
        return images.shape
    is_single = images.ndim == 2 or (images.ndim == 3 and masker.channel_axis in (-1, 0))
    if images.ndim == 3 and masker.channel_axis == "auto" and {images.shape[0], images.shape[2]} & {1, 3, 4}:
        is_single = images.shape[2] in (1, 3, 4)
        if not is_single and np.ndim(masker.mask_value) != 2:
            raise InputError(
                f"the shape {images.shape} may be one image or a stack of grey ones: give the masker a shape"
            )
    return images.shape if is_single else images.shape[1:]
