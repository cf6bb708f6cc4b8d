"""An explanation's inputs and diagnostics as a table with one line for each row, and back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.results.explanation import BY_FEATURE, Explanation
from gpushap.results.layout import Layout
from gpushap_kernels.arrays import Array


def details_to_arrow(e: Explanation, layout: Layout) -> pa.Table:
    """For an explanation with all its axes. The column `row` keeps the length where there is nothing else."""
    if layout.inputs in ("frame", "array"):
        table = _dense_inputs(pd.DataFrame(e.inputs, copy=False).set_axis(_input_columns(layout), axis=1))
        table = table.add_column(0, "row", pa.array(e.row_numbers, pa.int64()))
    else:
        table = pa.table({"row": pa.array(e.row_numbers, pa.int64())})
    if layout.inputs == "sparse":
        rows = e.inputs.tocsr()
        for name, cells in (("sparse_columns", rows.indices.astype(np.int64)), ("sparse_values", rows.data)):
            table = table.append_column(name, pa.LargeListArray.from_arrays(rows.indptr, cells))
    for level in range(len(layout.index or ())):
        labels = _storable(e.index.get_level_values(level).to_series(index=range(len(e))))
        table = table.append_column(f"index_{level}", pa.array(labels))
    for name in layout.diagnostics:
        table = table.append_column(f"diagnostic_{name}", _nested(e.diagnostics[name]))
    return table


def _input_columns(layout: Layout) -> list[str]:
    return [f"value_{name}" for name in layout.feature_names]


def _dense_inputs(frame: pd.DataFrame) -> pa.Table:
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in frame.dtypes):
        return pa.table({name: pa.array(column.to_numpy()) for name, column in frame.items()})  # no copy
    unusual = {
        name: _storable(frame[name])
        for name, kind in frame.dtypes.items()
        if kind == np.dtype(object) or isinstance(kind, pd.SparseDtype | pd.CategoricalDtype)
    }
    return pa.Table.from_pandas(frame.assign(**unusual), preserve_index=False, nthreads=1)


def _storable(column: pd.Series) -> pd.Series:
    """An Arrow column has one type, so a column of mixed values is stored as their text."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return column.astype("string")
    return column


def _nested(array: Array) -> pa.Array:
    cells = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, size)
    return cells


def _unnested(column: pa.ChunkedArray) -> Array:
    cells, shape = column.combine_chunks(), [len(column)]
    while pa.types.is_fixed_size_list(cells.type):
        shape.append(cells.type.list_size)
        cells = cells.flatten()
    return np.array(cells.to_numpy(zero_copy_only=False)).reshape(shape)


def with_details(e: Explanation, table: pa.Table, layout: Layout) -> Explanation:
    """Adds the inputs of the features of `e`, which may be fewer than those of `layout`."""
    inputs: Any = None
    place = {name: j for j, name in enumerate(layout.feature_names)}
    kept = [place[name] for name in e.feature_names]
    diagnostics = {name: _unnested(table[f"diagnostic_{name}"]) for name in layout.diagnostics}
    for name in diagnostics.keys() & BY_FEATURE:
        array = diagnostics[name]
        if array.shape[1:2] == (len(place),):  # a released slice may have been saved without that axis
            diagnostics[name] = array[:, kept]
    if layout.inputs == "sparse":
        inputs = _sparse_inputs(table, len(place))[:, kept]
    elif layout.inputs:
        names = _input_columns(layout.of_features(e.feature_names))
        inputs = table.select(names).to_pandas().set_axis(e.feature_names, axis=1)
    return replace(
        e,
        inputs=inputs.to_numpy() if layout.inputs == "array" else inputs,
        diagnostics=diagnostics,
        row_labels=_index(table, layout.index) if layout.index else None,
    )


def _index(table: pa.Table, names: list[str | None]) -> pd.Index:
    levels = [pd.Index(table[f"index_{level}"].to_pandas()) for level in range(len(names))]
    return pd.MultiIndex.from_arrays(levels, names=names) if len(names) > 1 else levels[0].rename(names[0])


def _sparse_inputs(table: pa.Table, n_features: int) -> Any:
    from scipy.sparse import csr_matrix

    columns, values = (table[name].combine_chunks() for name in ("sparse_columns", "sparse_values"))
    starts = np.concatenate([[0], np.cumsum(columns.value_lengths().to_numpy())])
    cells = (np.array(values.flatten()), np.array(columns.flatten()), starts)
    return csr_matrix(cells, shape=(len(table), n_features))
