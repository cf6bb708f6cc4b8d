"""Turns a table into a float matrix for mixing, and mixed samples back into the same kind of table.

A column that a float cannot hold (text, categories, dates, huge integers) is stored as codes into a list
of the cells seen so far. That list only grows, so a matrix stays valid as further tables are read.
"""

import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.cells import numbers_of
from gpushap.data.schema import Categories, Schema, loose_schema
from gpushap.data.table import Table, as_table, count_columns
from gpushap.errors import InputError
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

_EXACT_INTEGERS = 2**53


@dataclass(frozen=True, eq=False)
class Column:
    dtype: Any  # NumPy's or pandas'
    cells: tuple[Hashable, ...] | None = None  # what each code stands for; None for a column of numbers

    @cached_property
    def _pool(self) -> Any:
        cells = np.fromiter(self.cells or (), object)
        return cells if self.dtype == np.dtype(object) else pd.array(cells, self.dtype)

    def read(self, series: pd.Series, name: str) -> tuple["Column", Array]:
        if self.cells is not None:
            return self._read_cells(series, name)
        if _is_too_large(series):
            raise InputError(f"column {name!r} holds integers beyond 2**53, but the background's does not")
        numbers = pd.Series(numbers_of(series.array if series.dtype.kind != "O" else series.to_numpy(), name))
        own = series.dtype if series.dtype.kind in "fiub" else numbers.dtype
        values = numbers.to_numpy(np.float64, na_value=np.nan)
        # One row taken from a frame has lost its dtypes, so the background's stand wherever they can.
        plain = getattr(self.dtype, "numpy_dtype", self.dtype)
        holds_nan = plain is not self.dtype or plain.kind == "f"
        fits = _survives(values[~np.isnan(values)] if holds_nan else values, plain)
        return self if fits else Column(_common(self.dtype, own)), values

    def _read_cells(self, series: pd.Series, name: str) -> tuple["Column", Array]:
        known, cells = list(self.cells or ()), series.tolist()
        code_of = {_key(cell): code for code, cell in enumerate(known)}
        codes = np.empty(len(cells))
        try:
            for row, cell in enumerate(cells):
                code = codes[row] = code_of.setdefault(_key(cell), len(known))
                if code == len(known):
                    known.append(cell)
        except TypeError:
            raise InputError(f"column {name!r} holds lists or other nested values") from None
        dtype = self.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            labels = list(dict.fromkeys(cell for cell in known if not pd.isna(cell)))
            if len(labels) > len(dtype.categories):
                dtype = pd.CategoricalDtype(labels, dtype.ordered)
        elif len(known) > len(self.cells or ()):
            dtype = _common(dtype, series.dtype)
        return Column(dtype, tuple(known)), codes

    def written(self, values: Array) -> Any:
        if self.cells is not None:
            return pd.Series(self._pool.take(values.astype(np.intp)), dtype=self.dtype, copy=False)
        if isinstance(self.dtype, np.dtype):
            return narrowed(values, self.dtype)
        whole = self.dtype.kind == "f" or _survives(np.nan_to_num(values), self.dtype.numpy_dtype)
        return pd.Series(values).astype(self.dtype if whole else "Float64")


@dataclass(frozen=True, eq=False)
class Format:
    kind: str  # "array", "objects", "integers" (huge ones), "sparse", "pandas", "polars" or "arrow"
    schema: Schema
    columns: tuple[Column, ...]  # in the model's order; just one for a numeric matrix
    header: pd.Index | None = None
    sparse_type: Any = None

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        return {j: column.cells for j, column in enumerate(self.columns) if column.cells is not None}

    def read(self, table: Table) -> tuple["Format", AnyArray]:
        if self.kind in ("array", "sparse"):
            frame = isinstance(table.inputs, pd.DataFrame)
            if isinstance(table.inputs, np.ndarray) and _is_too_large(table.inputs):
                raise InputError("the data holds integers beyond 2**53, but the background does not")
            kinds = set(table.inputs.dtypes) if frame else {table.inputs.dtype}
            plain = (
                kind if isinstance(kind, np.dtype) and kind.kind in "fiub" else np.float64 for kind in kinds
            )
            return replace(
                self, columns=(Column(np.result_type(self.columns[0].dtype, *plain)),)
            ), table.matrix()
        frame = _as_frame(table)
        read = [
            column.read(frame.iloc[:, place], table.names[place])
            for column, place in zip(self.columns, np.argsort(table.order), strict=True)
        ]
        columns = tuple(column for column, _ in read)
        narrow = all(column.dtype == np.float32 and column.cells is None for column in columns)
        matrix = np.stack([values for _, values in read], axis=1, dtype=np.float32 if narrow else np.float64)
        return replace(self, columns=columns), matrix

    def written(self, samples: AnyArray) -> Any:
        """The samples as the model takes them. The result may share their memory."""
        if self.kind == "array":
            return narrowed(samples, self.columns[0].dtype)
        if self.kind == "sparse":
            return self.sparse_type(narrowed(samples, self.columns[0].dtype))
        if all(column.cells is None and column.dtype == samples.dtype for column in self.columns):
            frame = pd.DataFrame(samples, copy=False)
        else:
            written = {j: column.written(samples[:, j]) for j, column in enumerate(self.columns)}
            frame = pd.DataFrame(written, copy=False)
        if self.kind in ("objects", "integers"):
            return frame.to_numpy(self.columns[0].dtype if self.kind == "integers" else object)
        frame.columns = self.header
        if self.kind == "polars":
            return sys.modules["polars"].from_pandas(frame)
        return sys.modules["pyarrow"].Table.from_pandas(frame) if self.kind == "arrow" else frame


def find_format(data: Any, model_names: tuple[str, ...] | None) -> Format:
    """The format of a background. A model that knows its columns' names gets a pandas frame of those."""
    table = as_table(
        data, loose_schema(len(model_names) if model_names else count_columns(data), model_names)
    )
    inputs, count = table.inputs, len(table.names)
    if count == 0:
        raise InputError("the background has no columns")
    is_frame = isinstance(inputs, pd.DataFrame)
    if not is_frame and model_names is None and inputs.dtype.kind in "fiub":
        if hasattr(inputs, "tocsr"):
            return Format("sparse", Schema(count), (Column(inputs.dtype),), sparse_type=type(inputs))
        if table.on_device or not _is_too_large(inputs):
            return Format("array", Schema(count), (Column(inputs.dtype),))
    frame = _as_frame(table).iloc[:, np.argsort(table.order)]
    columns = tuple(_column(series) for _, series in frame.items())
    coded = {j: Categories(()) for j, column in enumerate(columns) if column.cells is not None}
    if model_names is not None:
        return Format("pandas", Schema(count, model_names, categories=coded), columns, pd.Index(model_names))
    if not is_frame:
        return Format(
            "integers" if inputs.dtype.kind in "iu" else "objects", Schema(count, categories=coded), columns
        )
    kind = {"polars": "polars", "pyarrow": "arrow"}.get(type(data).__module__.partition(".")[0], "pandas")
    return Format(kind, Schema(count, table.names, categories=coded), columns, frame.columns)


def _as_frame(table: Table) -> pd.DataFrame:
    inputs = table.inputs
    if isinstance(inputs, pd.DataFrame):
        return inputs
    cells = inputs.toarray() if hasattr(inputs, "toarray") else runtime.to_host(inputs)
    if cells.dtype.kind in "fiub":
        return pd.DataFrame(cells)
    columns = (pd.Series(column, dtype=object) for column in cells.T)
    inferred = ((series, series.infer_objects()) for series in columns)
    return pd.DataFrame(
        {j: new if new.dtype.kind in "fiub" else old for j, (old, new) in enumerate(inferred)}
    )


def _column(series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(series.dtype, tuple(series.dtype.categories.tolist()))
    if isinstance(series.dtype, pd.SparseDtype):
        return Column(series.dtype.subtype)
    return Column(series.dtype, None if series.dtype.kind in "fiub" and not _is_too_large(series) else ())


def _is_too_large(cells: Any) -> bool:
    if cells.dtype.kind not in "iu":
        return False
    return bool((cells > _EXACT_INTEGERS).any() or (cells < -_EXACT_INTEGERS).any())


def _key(cell: Any) -> tuple[type, Any]:
    """Keeps 1 and True apart, and None and NaN, since a model may; and makes every NaN the same."""
    return type(cell), "nan" if isinstance(cell, float) and cell != cell else cell


def _common(first: Any, second: Any) -> Any:
    """The dtype that holds the cells of both."""
    if first == second:
        return first
    if (
        isinstance(first, np.dtype)
        and isinstance(second, np.dtype)
        and {first.kind, second.kind} <= set("fiub")
    ):
        return np.result_type(first, second)
    common = pd.concat([pd.Series(dtype=first), pd.Series(dtype=second)]).dtype
    return np.dtype(np.float64) if common.kind == "O" and {first.kind, second.kind} <= set("fiub") else common


def _survives(values: AnyArray, dtype: Any) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(module_of(values).all(values.astype(dtype) == values))


def narrowed(values: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
    """Whole numbers stay floats if a method has put a fraction among them."""
    return values.astype(dtype, copy=False) if dtype.kind == "f" or _survives(values, dtype) else values
