"""Inputs of any shape, and several inputs, as one table with a column for each number."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from gpushap.errors import InputError
from gpushap.runtime.arrays import beside, is_tensor, module_of, on_host
from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    shapes: tuple[Shape, ...]  # of one row, for each input
    dtypes: tuple[np.dtype[Any], ...] = ()
    is_list: bool = False
    tensor: Any = None  # an empty one like the first input, if that is a tensor

    @property
    def names(self) -> tuple[str, ...]:
        return _names(self.shapes, self.is_list)

    def parts(self, X: Any, what: str = "X") -> tuple[list[AnyArray], bool]:
        """Each input with a row axis, and whether `X` is one row without it."""
        if self.is_list and not (isinstance(X, list | tuple) and len(X) == len(self.shapes)):
            raise InputError(f"the model has {len(self.shapes)} inputs, so {what} must list as many arrays")
        parts = [as_numbers(part, what) for part in (X if self.is_list else [X])]
        found = tuple(tuple(part.shape) for part in parts)
        if found == self.shapes:
            return [part[None] for part in parts], True
        rows = found[0][:1]
        if found != tuple(rows + shape for shape in self.shapes):
            wanted = " and ".join(f"({', '.join(['rows', *map(str, shape)])})" for shape in self.shapes)
            raise InputError(f"{what} must have the shape {wanted}, not {' and '.join(map(str, found))}")
        return parts, False

    def flat(self, X: Any, what: str = "X") -> AnyArray:
        """(rows, columns), or (columns,) for one row without a row axis."""
        parts, is_single = self.parts(X, what)
        tables = [
            beside(parts[0], part).reshape(len(part), math.prod(shape))
            for part, shape in zip(parts, self.shapes, strict=True)
        ]
        if len(tables) > 1 and any(t.dtype.kind in "iu" and t.size and abs(t).max() > 2**53 for t in tables):
            raise InputError(f"one of several inputs cannot hold integers beyond 2**53, but {what} has some")
        table = tables[0] if len(tables) == 1 else module_of(tables[0]).concatenate(tables, axis=1)
        return table[0] if is_single else table

    def split(self, array: AnyArray, axis: int = 1) -> list[AnyArray]:
        """For each input, its part of an array that has the columns along that axis, in its own shape."""
        edges = pairwise(accumulate(map(math.prod, self.shapes), initial=0))
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        return [
            array[(slice(None),) * axis + (slice(*ends),)].reshape(before + shape + after)
            for ends, shape in zip(edges, self.shapes, strict=True)
        ]


def layout_of(data: Any) -> Layout | None:
    """None for a table."""
    is_list = isinstance(data, list | tuple) and any(getattr(part, "ndim", 0) >= 2 for part in data)
    if not is_list and getattr(data, "ndim", 0) <= 2:
        return None
    given = list(data) if is_list else [data]
    parts = [as_numbers(part, "the background") for part in given]
    if not all(part.ndim and math.prod(part.shape[1:]) for part in parts):
        raise InputError("each input needs a row axis, and at least one number in a row")
    return Layout(
        tuple(tuple(part.shape[1:]) for part in parts),
        tuple(part.dtype for part in parts),
        is_list,
        given[0].new_empty(0) if is_tensor(given[0]) else None,
    )


def as_numbers(array: Any, what: str) -> AnyArray:
    """A NumPy array, or a CuPy array if it is on a GPU."""
    array = array.detach() if is_tensor(array) else array
    try:
        is_there = runtime.is_device_array(array)
        numbers = runtime.as_device_array(array) if is_there else np.asarray(on_host(array))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read {what} as an array: {error}") from None
    if numbers.dtype.kind not in "fiub":
        raise InputError(f"{what} has the type {numbers.dtype}, but it must hold real numbers")
    return numbers


def channel_axis_of(shape: Shape, given: int | str | None = "auto") -> int | None:
    """For one image: -1, 0, or None if it has no channels. "auto" takes the shorter end."""
    axis = given if not isinstance(given, str) else None if len(shape) == 2 else -(shape[-1] <= shape[0])
    if len(shape) != (2 if axis is None else 3):
        raise InputError(f"with channel_axis={given!r}, {shape} is not the shape of an image")
    return axis


@lru_cache(4)
def _names(shapes: tuple[Shape, ...], is_list: bool) -> tuple[str, ...]:
    return tuple(
        f"x{number if is_list else ''}" + (f"[{', '.join(place)}]" if place else "")
        for number, shape in enumerate(shapes)
        for place in product(*(map(str, range(size)) for size in shape))
    )
