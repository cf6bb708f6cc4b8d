"""The result of explaining rows."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpushap.data.alignment import aligned_mask
from gpushap.errors import FROM_SHAP, InputError, lacking
from gpushap.results.arithmetic import Arithmetic
from gpushap.results.cohorts import Cohorts, split
from gpushap.results.handmade import fields_from, is_shaps
from gpushap.results.notebook import as_html
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name, require_choice, whole_number
from gpushap_kernels.arrays import AnyArray, Array

# The diagnostics that have those axes, after that of the rows.
BY_FEATURE, BY_OUTPUT = (
    ("step", "low", "high"),
    ("step", "r_squared", "model_output", "output_index", "additivity_gap"),
)
_ARRAYS = ("values", "base_values", "error_std", "pair_values", "omitted")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Explanation(Arithmetic):
    """Attributions, with what is needed to read them.

    `values` has the shape (rows, features), with a second feature axis for a full interaction matrix and
    a last axis for a model with several outputs. Index it as you would `values`, by position or by name.
    Build one by hand as in shap, from `values`, `base_values`, `data` and names.
    """

    values: AnyArray
    base_values: AnyArray  # (rows,) or (rows, outputs)
    feature_names: list[str]
    output_names: list[str] | None
    row_numbers: Array  # each row's place in the table that was explained
    axes: tuple[str, ...]  # "row", "feature" or "output", for each axis of `values`
    method: str = "given"
    device: str = "cpu"
    error_std: AnyArray | None = None  # the shape of `values`; None when they are exact
    pairs: list[tuple[str, str]] | None = None  # chosen interactions, beside plain `values`
    pair_values: AnyArray | None = None  # (rows, pairs) or (rows, pairs, outputs)
    diagnostics: Mapping[str, AnyArray] = field(default_factory=dict)  # arrays whose first axis is the row
    # The features' values: a DataFrame, a dense or sparse matrix, or None. Always two-dimensional.
    inputs: Any = None
    # The sum of the attributions that indexing has left out, in the shape of `base_values`; None if none is.
    omitted: AnyArray | None = None
    caveat: str | None = None  # how the values differ from Shapley values, if they do
    scale: str | None = None  # the units, such as "log-odds"; None if they are not known
    row_labels: pd.Index | None = None  # see `index`
    operation: str | None = None  # what the values are, such as "mean |attribution|", if not attributions

    def __init__(
        self,
        values: Any,
        base_values: Any = None,
        data: Any = None,
        *,
        feature_names: Any = None,
        output_names: Any = None,
        display_data: Any = None,
        method: str | None = None,
        device: str | None = None,
        error_std: AnyArray | None = None,
        pairs: list[tuple[str, str]] | None = None,
        pair_values: AnyArray | None = None,
        diagnostics: Mapping[str, AnyArray] | None = None,
        row_numbers: Array | None = None,
        axes: tuple[str, ...] | None = None,
        inputs: Any = None,
        **others: Any,
    ) -> None:
        """`values` may be another explanation, or one of shap's. With `axes`, all is taken as it is given."""
        for name in others.keys() - self.__dataclass_fields__.keys():
            raise InputError(f"an Explanation has no {name!r}. If it is one of shap's, {FROM_SHAP}")
        others |= {"feature_names": feature_names, "output_names": output_names, "row_numbers": row_numbers}
        others |= {"method": method, "device": device, "error_std": error_std, "diagnostics": diagnostics}
        others |= {"pairs": pairs, "pair_values": pair_values, "axes": axes, "base_values": base_values}
        others["inputs"] = next((each for each in (display_data, data) if each is not None), inputs)
        given = {name: value for name, value in others.items() if value is not None}
        if isinstance(values, Explanation):
            is_settled = given.keys().isdisjoint(("feature_names", "output_names", "base_values", "inputs"))
            given = {name: getattr(values, name) for name in self.__dataclass_fields__} | given
        else:
            is_settled, given["values"] = axes is not None, values
        if not is_settled:
            given |= fields_from(given["values"], given.get("base_values"), given.get("inputs"), given)
        vars(self).update({"diagnostics": {}, "output_names": None} | given)

    if not TYPE_CHECKING:
        __getattr__ = staticmethod(lacking("an Explanation"))

    @property
    def index(self) -> pd.Index:
        """The index of the frame that was explained, or else the rows' numbers."""
        return pd.Index(self.row_numbers) if self.row_labels is None else self.row_labels

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        sizes = " × ".join(f"{size:,} {axis}s" for size, axis in zip(self.shape, self.axes, strict=True))
        sizes = ", ".join(
            filter(None, [sizes or "one value", self.operation, self.scale and f"scale {self.scale!r}"])
        )
        said = f". {self.caveat}" if self.caveat else ""
        return f"<Explanation: {sizes}, method {self.method!r}, on {self.device}{said}>"

    def _repr_html_(self) -> str:
        has_features = "feature" in self.axes
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{as_html(with_all_axes(self)) if has_features else ''}"

    @property
    def data(self) -> Any:
        """The features' values as an array, with categories as their labels. NaN for a group of columns."""
        data = self.inputs.to_numpy() if isinstance(self.inputs, pd.DataFrame) else self.inputs
        if data is None or hasattr(data, "tocsr"):
            return data
        return data[slice(None) if "row" in self.axes else 0, slice(None) if "feature" in self.axes else 0]

    @property
    def converged(self) -> AnyArray | None:
        """For each row, whether it reached the `tolerance` that was asked for; None if none was."""
        return self.diagnostics.get("converged")

    def __getitem__(self, key: Any) -> "Explanation":
        keys = list(key) if isinstance(key, tuple) else [key]
        keys = [on_host(part.values)[()] if isinstance(part, Explanation) else part for part in keys]
        if any(part is Ellipsis for part in keys):
            at = next(i for i, part in enumerate(keys) if part is Ellipsis)
            keys[at : at + 1] = [slice(None)] * (len(self.axes) - len(keys) + 1)
        if len(keys) > len(self.axes):
            raise IndexError(f"too many indices for an explanation with the axes {self.axes}")
        keys += [slice(None)] * (len(self.axes) - len(keys))
        result = self
        features = [part for part, axis in zip(keys, self.axes, strict=True) if axis == "feature"]
        if "row" in self.axes and not _is_everything(keys[0]):
            result = result._take_rows(keys[0])
        if "output" in self.axes and not _is_everything(keys[-1]):
            result = result._take_outputs(_positions(keys[-1], self.output_names or [], "output"))
        if not all(map(_is_everything, features)):
            result = result._take_features(
                [_positions(part, self.feature_names, "feature") for part in features]
            )
        return result

    def _take_rows(self, key: Any) -> "Explanation":
        if isinstance(key, pd.Series) and key.dtype.kind == "b":
            is_frame = isinstance(self.inputs, pd.DataFrame)
            plain = self.inputs.index if is_frame else pd.RangeIndex(len(self))
            is_labelled = self.row_labels is not None and not isinstance(key.index, pd.RangeIndex)
            key = aligned_mask(key, self.index if is_labelled else plain)
        if not isinstance(key, slice):
            key = np.asarray(on_host(key))
            key = np.arange(len(self))[key if key.size else []]
        single = not isinstance(key, slice) and key.ndim == 0
        kept = [key] if single else key
        inputs = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        return replace(
            self,
            **self._each(_ARRAYS, lambda array: array[key]),
            diagnostics={name: array[key] for name, array in self.diagnostics.items()},
            row_numbers=self.row_numbers[kept],
            row_labels=None
            if self.row_labels is None
            else self.row_labels[np.atleast_1d(key) if single else key],
            axes=self.axes[1:] if single else self.axes,
            inputs=None if inputs is None else inputs[kept],
        )

    def _take_outputs(self, key: Array) -> "Explanation":
        return replace(
            self,
            **self._each(_ARRAYS, lambda a: a[..., key][()]),
            diagnostics=self._diagnostics(BY_OUTPUT, lambda array: array[..., key]),
            output_names=[(self.output_names or [])[k] for k in key.ravel()],
            axes=self.axes if key.ndim else self.axes[:-1],
        )

    def _take_features(self, keys: list[Array]) -> "Explanation":
        """With two feature axes, those that remain must list the same features."""
        listed = [key for key in keys if key.ndim]
        if len(listed) == 2 and not np.array_equal(listed[0], listed[1]):
            raise IndexError(
                "choose the same features on both axes of an interaction matrix, or one feature on either"
            )
        kept = listed[0] if listed else keys[0].reshape(1)
        first = self.axes.index("feature")

        def take(array: AnyArray) -> AnyArray:
            for offset, key in reversed(list(enumerate(keys))):
                array = array[(slice(None),) * (first + offset) + (key,)]
            return array

        inputs = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        part = replace(
            self,
            **self._each(("values", "error_std"), take),
            feature_names=[self.feature_names[j] for j in kept],
            pairs=None,
            pair_values=None,
            diagnostics=self._diagnostics(BY_FEATURE, take),
            axes=self.axes[:first] + ("feature",) * len(listed) + self.axes[first + len(keys) :],
            inputs=None if inputs is None else inputs[:, kept],
        )
        if len(listed) == len(keys) and np.array_equal(np.sort(kept), np.arange(len(self.feature_names))):
            return part
        return replace(part, omitted=self._total - part._sum())

    def _sum(self) -> AnyArray:
        return self.values.sum(
            tuple(at for at, axis in enumerate(self.axes) if axis == "feature"), np.float64
        )

    @cached_property
    def _total(self) -> AnyArray:
        """The prediction less the base value. It is kept, since a loop may take each feature in turn."""
        return self._sum() if self.omitted is None else self._sum() + self.omitted

    def _diagnostics(self, names: tuple[str, ...], change: Any) -> dict[str, AnyArray]:
        return {name: change(array) if name in names else array for name, array in self.diagnostics.items()}

    def _each(self, names: tuple[str, ...], change: Any) -> dict[str, Any]:
        return {name: change(getattr(self, name)) for name in names if getattr(self, name) is not None}

    def to_frame(self, index: bool = False) -> pd.DataFrame:
        """One line for each row (and output), in the columns of a result folder. `index` keeps the rows'."""
        from gpushap.results.layout import to_arrow

        require_choice("index", index, (False, True))
        lines = to_arrow(self).to_pandas()
        return self._indexed(lines) if index else lines

    def reasons(self, k: int, direction: str = "both") -> pd.DataFrame:
        """Each row's `k` leading features with their values: of "both" signs, or that push "up" or "down".

        It has the rows' index, and NaN where a row has fewer.
        """
        from gpushap.results.layout import to_reasons

        return self._indexed(to_reasons(self, whole_number("k", k), direction).to_pandas())

    def _indexed(self, lines: pd.DataFrame) -> pd.DataFrame:
        return lines.set_axis(self.index.repeat(self.shape[-1]) if "output" in self.axes else self.index)

    def cohorts(self, cohorts: Any) -> Cohorts:
        """Its rows in groups: by a label for each, by a feature's name, or in so many that differ most."""
        return split(self, cohorts)

    def to_shap(self) -> Any:
        """The same result as a `shap.Explanation`, which shap's plots draw."""
        import shap

        data = on_host(self.data)
        return shap.Explanation(
            on_host(self.values),
            base_values=on_host(self.base_values),
            data=data.toarray().reshape(self.shape[: 1 + ("row" in self.axes)])
            if hasattr(data, "tocsr")
            else data,
            feature_names=self.feature_names if "feature" in self.axes else self.feature_names[0],
            output_names=self.output_names if "output" in self.axes else None,
            error_std=on_host(self.error_std),
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a result folder, which `gpushap.load` reads."""
        from gpushap.results.saving import save

        save(self, folder)


def as_explanation(result: Any, or_else: str = "") -> Explanation:
    if is_shaps(result):
        return Explanation(result)
    if isinstance(flat := getattr(result, "flat", None), Explanation):
        return flat
    if not isinstance(result, Explanation):
        kind = f"{type(result).__module__.partition('.')[0]}.{type(result).__name__}"
        raise InputError(f"expected a gpushap Explanation, as explainer(X) returns{or_else}, not a {kind}")
    return result


def with_all_axes(e: Explanation) -> Explanation:
    """With the row and feature axes that indexing may have removed."""
    if "row" not in e.axes:

        def as_row(array: AnyArray) -> Array:
            return np.asarray(on_host(array))[None]

        diagnostics = e._diagnostics(tuple(e.diagnostics), as_row)
        e = replace(e, **e._each(_ARRAYS, as_row), diagnostics=diagnostics, axes=("row", *e.axes))
    if "feature" not in e.axes:
        e = replace(
            e,
            **e._each(("values", "error_std"), lambda array: array[:, None]),
            diagnostics=e._diagnostics(BY_FEATURE, lambda array: array[:, None]),
            axes=("row", "feature", *e.axes[1:]),
        )
    return e


def with_output_axis(e: Explanation) -> Explanation:
    """For a result of one output."""

    def widened(array: AnyArray) -> AnyArray:
        return array[..., None]

    diagnostics = e._diagnostics(BY_OUTPUT, widened)
    return replace(e, **e._each(_ARRAYS, widened), diagnostics=diagnostics, axes=(*e.axes, "output"))


def all_on_host(e: Explanation) -> Explanation:
    diagnostics = e._diagnostics(tuple(e.diagnostics), on_host)
    return replace(e, **e._each((*_ARRAYS, "inputs"), on_host), diagnostics=diagnostics)


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _positions(key: Any, names: list[str], kind: str) -> Array:
    """An index of any kind as positions: a 0-d array where it removes the axis."""
    if isinstance(key, pd.Series) and key.dtype.kind == "b" and set(map(str, key.index)) == set(names):
        key = key.rename(str).reindex(names)
    try:
        if isinstance(key, slice) or np.asarray(key).dtype == bool:
            return np.arange(len(names))[key]
        if np.ndim(key):
            return np.array([find_name(part, names, kind) for part in key], np.intp)
        return np.array(find_name(key, names, kind))
    except InputError as error:
        raise IndexError(str(error)) from None
