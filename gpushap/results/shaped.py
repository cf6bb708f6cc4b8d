"""The result for inputs that are not a table: images, sequences, or several inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpushap.data.shapes import Layout
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host

_SHARED = ("base_values", "output_names", "diagnostics", "converged", "method", "device", "caveat", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class ShapedExplanation:
    """`values`, `error_std` and `data` have the input's shape, and are lists if there are several inputs.

    Index it by row and by output: `e[0]`, `e[..., "cat"]`. `flat` is the same result as an `Explanation` with
    a feature for each number, which the analyses and the other plots take, and which can be saved.
    """

    flat: Explanation
    _layout: Layout
    _labels: tuple[str, ...] | None = None  # of all the model's outputs, if each row has its own choice
    _channel_axis: int | str | None = "auto"

    @property
    def values(self) -> Any:
        return self._shaped(self.flat.values)

    @property
    def error_std(self) -> Any:
        return self._shaped(self.flat.error_std)

    @property
    def data(self) -> Any:
        return self._shaped(self.flat.data)

    @property
    def shape(self) -> Any:
        values = self.values
        return [part.shape for part in values] if self._layout.is_list else values.shape

    def _shaped(self, array: Any) -> Any:
        if array is None:
            return None
        parts = self._layout.split(array, self.flat.axes.index("feature"))
        return parts if self._layout.is_list else parts[0]

    def __getattr__(self, name: str) -> Any:
        if name not in _SHARED:
            raise AttributeError(f"a ShapedExplanation has no attribute {name!r}, but its `flat` may have")
        return getattr(self.flat, name)

    def __len__(self) -> int:
        if "row" not in self.flat.axes:
            raise TypeError("this explanation is of one row, so it has no length")
        return len(self.flat)

    def __repr__(self) -> str:
        return repr(self.flat).replace("Explanation:", f"ShapedExplanation of the shape {self.shape}:", 1)

    def __getitem__(self, key: Any) -> "ShapedExplanation":
        inner = None if self._layout.is_list else len(self._layout.shapes[0])
        flat = self.flat[rows_and_outputs(key, self.flat.axes, inner)]
        if self._labels and "row" not in flat.axes:
            flat = replace(flat, output_names=replace(self, flat=flat).labels_by_row()[0])
        return replace(self, flat=flat)

    def labels_by_row(self) -> Any:
        """The outputs' names for each row, which differ if the outputs were ranked. Or else None."""
        count = len(self.flat.row_numbers)
        if not self._labels:
            return self.output_names and [self.output_names] * count
        chosen = np.reshape(on_host(self.diagnostics["output_index"]), (count, len(self.output_names)))
        return [[self._labels[output] for output in row] for row in chosen]

    def to_shap(self) -> Any:
        """The same result as a `shap.Explanation`, or as one for each input."""
        import shap

        def each(array: Any) -> list[Any]:
            return list(map(on_host, array if self._layout.is_list else [array]))

        base, names = on_host(self.base_values), self.output_names if "output" in self.flat.axes else None
        results = [
            shap.Explanation(values, base, data, output_names=names)
            for values, data in zip(each(self.values), each(self.data), strict=True)
        ]
        return results if self._layout.is_list else results[0]


def shaped(e: Explanation, layout: Layout | None, *details: Any) -> Any:
    """Groups and interactions have no place in the input's shape, so they stay as they are."""
    is_plain = e.axes.count("feature") == 1 and e.pairs is None
    if layout is None or not is_plain or len(e.feature_names) != len(layout.names):
        return e
    return ShapedExplanation(e, layout, *details)


def rows_and_outputs(key: Any, axes: tuple[str, ...], inner: int | None) -> tuple[Any, ...]:
    """An index for those axes, from one in which the features take `inner` axes and are all kept."""
    keys, (first, last) = list(key) if isinstance(key, tuple) else [key], ("row" in axes, "output" in axes)
    count = first + last + (1 if inner is None else inner)
    if dots := [at for at, part in enumerate(keys) if part is Ellipsis]:
        keys[dots[0] : dots[0] + 1] = [slice(None)] * (count - len(keys) + 1)
    keys += [slice(None)] * (count - len(keys))
    within = keys[first : len(keys) - last]
    if len(keys) > count or not all(isinstance(part, slice) and part == slice(None) for part in within):
        raise IndexError("choose rows and outputs, as in e[0] or e[..., 1]; for more, index e.values")
    return (*keys[:first], slice(None), *keys[len(keys) - last :])
