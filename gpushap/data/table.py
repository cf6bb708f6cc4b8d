"""Any table that a user may pass, read a block of rows at a time in a model's own terms."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.data.cells import CellError, codes_of, numbers_of
from gpushap.data.library_tables import is_library_table, offset_of, opened
from gpushap.data.names import by_position, match_columns, numbered
from gpushap.data.schema import Schema
from gpushap.errors import InputError
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

Reader: TypeAlias = Callable[[int, int], AnyArray]  # dense rows, with the columns in the model's order
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Table:
    n_rows: int
    names: tuple[str, ...]  # in the order passed
    order: Array  # the model's number for each column passed
    single: bool  # one row was passed, with no row axis
    on_device: bool
    inputs: Any  # a DataFrame, or a two-dimensional array or sparse matrix
    schema: Schema
    _read: Reader

    def matrix(self, start: int = 0, stop: int | None = None) -> AnyArray:
        """Those rows as dense floats in the model's column order, with category codes, and NaN if missing.

        The result may be a view of the user's data, so it must not be written to.
        """
        start, stop, _ = slice(start, stop).indices(self.n_rows)
        with np.errstate(over="ignore"):  # as in the model libraries, too large a value rounds to infinity
            rows = self._read(start, max(start, stop))
            if rows.dtype != _FLOAT32 and rows.dtype != self.schema.dtype:
                rows = rows.astype(self.schema.dtype)
        if not (self.schema.allows_nan and self.schema.allows_infinity) and rows.size:
            self._refuse_unfit(rows, start)
        return rows

    def as_frame(self) -> pd.DataFrame:
        """The cells as they were passed, on the host and in the model's column order."""
        cells = on_host(self.inputs)
        if not isinstance(cells, pd.DataFrame):
            return pd.DataFrame(cells.toarray() if hasattr(cells, "tocsr") else cells).infer_objects()
        return cells.iloc[:, np.argsort(self.order)]

    def _refuse_unfit(self, rows: AnyArray, start: int) -> None:
        xp = runtime.xp() if self.on_device else np
        if not self.schema.allows_nan and (bad := xp.isnan(rows)).any():
            problem = "the value is missing (NaN), which this model does not accept"
        elif not self.schema.allows_infinity and (bad := xp.isinf(rows)).any():
            problem = f"the value is infinite or too large for {rows.dtype}, which this model does not accept"
        else:
            return
        row, column = np.argwhere(on_host(bad)[:, self.order])[0]
        raise CellError(start + int(row), self.names[column], problem)


def as_table(X: Any, schema: Schema) -> Table:
    """Checks the columns of `X` against the schema. Frames are matched by name, arrays by position."""
    if isinstance(X, pd.DataFrame):
        return _from_frame(X, schema, single=False)
    if isinstance(X, np.ndarray):
        return _from_array(X, schema)
    if is_library_table(X):
        if offset_of(X) is not None:
            raise InputError(
                f"this {type(X).__name__} has an offset, which applies only to a tree explainer's rows"
            )
        return as_table(opened(X, schema.absent_is_missing), schema)
    if is_spark_frame(X):
        raise InputError(
            "a Spark frame can only be the rows of gpushap.explain, or the background of such rows"
        )
    if isinstance(X, pd.Series):
        row = pd.DataFrame(
            X.to_numpy()[None], None if X.name is None else pd.Index([X.name]), X.index, copy=False
        )
        return _from_frame(row.infer_objects() if X.dtype.kind == "O" else row, schema, single=True)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        return _from_sparse(X, schema)
    if isinstance(X, Mapping):
        single = not any(map(np.ndim, X.values()))
        return _from_frame(_converted(pd.DataFrame, [X] if single else X), schema, single)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return _from_frame(_converted(_arrow_to_pandas, X), schema, single=False)
    if runtime.is_device_array(X):
        return _from_matrix(runtime.as_device_array(X), schema, on_device=True)
    return _from_array(_converted(_as_array, X), schema)


def is_spark_frame(X: Any) -> bool:
    return hasattr(type(X), "mapInArrow")


def _converted(convert: Callable[[Any], Any], X: Any) -> Any:
    try:
        return convert(X)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot read this {type(X).__name__} as a table: {error}") from None


def _arrow_to_pandas(X: Any) -> pd.DataFrame:
    import pyarrow as pa

    table = X.to_arrow() if hasattr(X, "to_arrow") else X
    if not isinstance(table, pa.Table | pa.RecordBatch):
        return table.to_pandas()
    signed = [  # older releases of PyArrow cannot convert the unsigned codes that Polars gives
        each.with_type(pa.dictionary(pa.int32(), each.type.value_type, each.type.ordered))
        if pa.types.is_dictionary(each.type)
        else each
        for each in table.schema
    ]
    # Left in separate blocks, numeric columns without nulls are not copied.
    return table.cast(pa.schema(signed, table.schema.metadata)).to_pandas(split_blocks=True)


def _as_array(X: Any) -> Array:
    array = np.asarray(on_host(X))
    if array.ndim == 0:
        raise TypeError(
            "pass a NumPy or CuPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix"
            + (" (call .collect() first)" if hasattr(X, "collect") else "")
        )
    return np.array(X, object) if array.dtype.kind in "US" else array  # keeps a list's numbers as numbers


def _from_array(X: Array, schema: Schema) -> Table:
    if X.dtype.names:
        return _from_frame(_converted(pd.DataFrame, X), schema, single=False)
    if type(X) is not np.ndarray:
        X = np.where(X.mask, np.nan, X.data) if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    return _from_matrix(X, schema, on_device=False)


def _from_matrix(X: AnyArray, schema: Schema, on_device: bool) -> Table:
    single, names, order = _check_shape(X, schema)
    X = X[None] if single else X
    read: Reader
    if X.dtype.kind in "iu" and schema.rounds_integer_arrays:
        read = partial(_recoded, lambda start, stop: X[start:stop].astype(_FLOAT32), schema, names)
    elif X.dtype.kind in "fiub":
        read = partial(_recoded, lambda start, stop: X[start:stop], schema, names)
    elif X.dtype.kind in "OUT":
        read = _column_reader(pd.DataFrame(X, dtype=object), names, order, schema)
    else:
        raise InputError(f"the data has the type {X.dtype}, but the model takes real numbers")
    return Table(X.shape[0], names, order, single, on_device, X, schema, read)


def _check_shape(X: Any, schema: Schema) -> tuple[bool, tuple[str, ...], Array]:
    if X.ndim not in (1, 2):
        raise InputError(f"the data must be a table or one row, but it has the shape {tuple(X.shape)}")
    advice = "; a one-dimensional array is read as one row" if X.ndim == 1 else ""
    order = by_position(X.shape[-1], schema, advice)
    return X.ndim == 1, schema.names or numbered(schema.n_features), order


def _recoded(read: Reader, schema: Schema, names: tuple[str, ...], start: int, stop: int) -> AnyArray:
    """Rows of a numeric array, with codes in the columns where such an array holds labels."""
    rows = read(start, stop)
    labelled = {j: kinds for j, kinds in schema.categories.items() if kinds.arrays_hold_labels}
    if not labelled:
        return rows
    labels = on_host(rows)
    coded = labels.astype(schema.dtype)
    for j, categories in labelled.items():
        coded[:, j] = codes_of(labels[:, j], names[j], categories, start)
    return coded if labels is rows else runtime.xp().asarray(coded)


def _from_sparse(X: Any, schema: Schema) -> Table:
    single, names, order = _check_shape(X, schema)
    X = (X.reshape(1, -1) if single else X).tocsr()
    if X.dtype.kind not in "fiub":
        raise InputError(f"the data has the type {X.dtype}, but the model takes real numbers")
    if (np.diff(X.indptr) < 0).any() or (X.nnz and not 0 <= X.indices.min() <= X.indices.max() < X.shape[1]):
        raise InputError("the sparse matrix is malformed: its indices lie outside its shape")

    def read(start: int, stop: int) -> Array:
        block = X[start:stop].tocoo()
        block.sum_duplicates()
        dtype = _FLOAT32 if X.dtype == _FLOAT32 else schema.dtype
        rows = np.full(block.shape, np.nan if schema.absent_is_missing else 0, dtype)
        rows[block.row, block.col] = block.data
        return rows

    return Table(X.shape[0], names, order, single, False, X, schema, partial(_recoded, read, schema, names))


def _from_frame(X: pd.DataFrame, schema: Schema, single: bool) -> Table:
    labels = X.columns.tolist()
    names = tuple(" ".join(map(str, name)) if type(name) is tuple else str(name) for name in labels)
    if schema.names and labels == list(range(len(labels))) and set(names) != set(schema.names):
        names, order = schema.names, by_position(len(labels), schema)  # an array, wrapped without names
    else:
        order = match_columns(names, schema)
    places = np.argsort(order)
    schema = schema.for_frame(X.dtypes.to_numpy()[places].tolist(), [names[at] for at in places])
    dtypes = set(X.dtypes.to_numpy())
    if schema.categories or not all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in dtypes):
        read = _column_reader(X, names, order, schema)
    else:
        read = _block_reader(X, order, _FLOAT32 if dtypes == {_FLOAT32} else np.dtype(schema.dtype))
    return Table(len(X), names, order, single, False, X, schema, read)


def _block_reader(X: pd.DataFrame, order: Array, dtype: np.dtype[Any]) -> Reader:
    """For plain numbers. A frame of one type in the model's order gives views."""
    places = None if (order[1:] > order[:-1]).all() else np.argsort(order)

    def read(start: int, stop: int) -> Array:
        rows = (X if stop - start == len(X) else X.iloc[start:stop]).to_numpy(dtype)
        return rows if places is None else rows.T[places].T

    return read


def _column_reader(X: pd.DataFrame, names: tuple[str, ...], order: Array, schema: Schema) -> Reader:
    columns = {}
    for (_, series), name, j in zip(X.items(), names, order.tolist(), strict=True):
        cells = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        categories = schema.categories.get(j)
        columns[j] = numbers_of(cells, name) if categories is None else codes_of(cells, name, categories)

    def read(start: int, stop: int) -> Array:
        rows = np.empty((len(columns), stop - start), schema.dtype)
        for j, column in columns.items():
            cells = column[start:stop]
            rows[j] = cells if isinstance(cells, np.ndarray) else cells.to_numpy(_FLOAT64, na_value=np.nan)
        return rows.T

    return read


def count_columns(data: Any) -> int:
    if isinstance(data, Mapping):
        return len(data)
    if is_library_table(data):
        return data.num_col()
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return len(fields)
    shape = getattr(data, "shape", None) or np.array(data, object).shape
    return int(shape[-1]) if shape else 0
