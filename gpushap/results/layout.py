"""An explanation's values as the columns of a result table, and back. See docs/result-format.md."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.errors import InputError, listed
from gpushap.results.explanation import Explanation, all_on_host, with_all_axes
from gpushap.results.reasons import reason_columns, require_reasons
from gpushap_kernels.arrays import Array

_CACHED_CELLS = 1 << 16  # a block that is transposed within the cache


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the columns of a result mean. Every part of a folder has the same one."""

    method: str
    device: str
    feature_names: list[str]
    output_names: list[str] | None
    output_axis: bool
    interactions: Literal["pairs", "matrix"] | None
    pairs: Sequence[Sequence[str]]  # of a matrix: the entries on or above its diagonal that can be non-zero
    standard_errors: bool
    inputs: Literal["frame", "array", "sparse"] | None
    diagnostics: list[str]
    keep: Sequence[str] = ()
    top_k: int = 0
    direction: str = "both"  # of the reasons
    index: list[str | None] | None = None  # the names of its levels, if the details hold the rows' index
    operation: str | None = None
    # The first release did not record these, and its jobs must resume.
    caveat: str | None = field(default=None, compare=False)
    scale: str | None = field(default=None, compare=False)

    @property
    def lines_per_row(self) -> int:
        return len(self.output_names or ()) if self.output_axis else 1

    @property
    def value_columns(self) -> list[str]:
        return [f"shap_{name}" for name in self.feature_names]

    @property
    def error_columns(self) -> list[str]:
        return [f"stderr_{name}" for name in self.feature_names] if self.standard_errors else []

    @property
    def pair_columns(self) -> list[str]:
        return [f"interaction_{first}:{second}" for first, second in self.pairs]

    @property
    def pair_positions(self) -> tuple[Array, Array]:
        place = {name: j for j, name in enumerate(self.feature_names)}
        both = np.array([[place[name] for name in pair] for pair in self.pairs], np.intp).reshape(-1, 2)
        return both[:, 0], both[:, 1]

    def of_features(self, names: list[str]) -> "Layout":
        chosen = set(names)
        return replace(self, feature_names=names, pairs=[p for p in self.pairs if chosen.issuperset(p)])


def layout_of(e: Explanation, interacting: Sequence[Sequence[int]] | None = None) -> Layout:
    """For an explanation with all its axes. Of a matrix, only the `interacting` pairs get a column."""
    matrix, names = e.axes.count("feature") == 2, e.feature_names
    if matrix and e.error_std is not None:
        raise InputError("a result table has no columns for the standard errors of interactions")
    pairs = [list(pair) for pair in e.pairs or ()]
    if matrix:
        found = np.argwhere(np.triu(np.ones((len(names),) * 2))) if interacting is None else interacting
        entries = {(min(pair), max(pair)) for pair in found} | {(j, j) for j in range(len(names))}
        pairs = [[names[i], names[j]] for i, j in sorted(entries)]
    return Layout(
        method=e.method,
        device=e.device,
        feature_names=list(names),
        output_names=e.output_names,
        output_axis="output" in e.axes,
        interactions="matrix" if matrix else None if e.pairs is None else "pairs",
        pairs=pairs,
        standard_errors=e.error_std is not None,
        inputs=_kind_of(e.inputs),
        diagnostics=list(e.diagnostics),
        caveat=e.caveat,
        scale=e.scale,
        operation=e.operation,
    )


def _kind_of(inputs: Any) -> Literal["frame", "array", "sparse"] | None:
    if inputs is None:
        return None
    return "frame" if isinstance(inputs, pd.DataFrame) else "sparse" if hasattr(inputs, "tocsr") else "array"


def to_arrow(e: Explanation, layout: Layout | None = None, kept: pa.Table | None = None) -> pa.Table:
    """One line for each row and output. `kept` holds columns to copy beside them, a line for each row."""
    e = with_all_axes(all_on_host(e))
    layout = layout or layout_of(e)
    values, pair_values, lines = e.values, e.pair_values, layout.lines_per_row
    if layout.interactions == "matrix":
        values, pair_values = values.sum(axis=2), values[:, *layout.pair_positions]
    shap, base = _columns(values), np.ravel(e.base_values)

    def for_each_line(array: Any) -> Any:
        return array if lines == 1 else array.take(np.arange(len(e)).repeat(lines))

    columns = [("row", for_each_line(e.row_numbers.astype(np.int64, copy=False)))]
    if layout.output_axis:
        columns.append(("output", _labels(np.tile(np.arange(lines), len(e)), layout.output_names or [])))
    if kept is not None:
        columns += zip(kept.column_names, map(for_each_line, kept.columns), strict=True)
    prediction = base + shap.sum(axis=0, dtype=np.float64)
    columns += [
        ("base_value", base),
        ("prediction", prediction if e.omitted is None else prediction + e.omitted.ravel()),
    ]
    columns += zip(layout.value_columns, shap, strict=True)
    if layout.standard_errors:
        columns += zip(layout.error_columns, _columns(e.error_std), strict=True)
    if e.converged is not None and e.converged.ndim == 1:
        columns.append(("converged", for_each_line(e.converged)))
    if layout.pairs:
        columns += zip(layout.pair_columns, _columns(pair_values), strict=True)
    reasons = reason_columns(shap, layout.feature_names, layout.top_k, layout.direction)
    optional = [name for name, _ in reasons if layout.direction != "both"]
    return _table(columns + reasons, may_be_null=[*layout.keep, *optional])


def _columns(array: Any) -> Array:
    """(rows, columns) or (rows, columns, outputs) as contiguous (columns, lines)."""
    moved = np.empty((array.shape[1], len(array), *array.shape[2:]), array.dtype)
    step = max(_CACHED_CELLS // max(array[:1].size, 1), 16)
    for start in range(0, len(array), step):
        moved[:, start : start + step] = array[start : start + step].swapaxes(0, 1)
    return moved.reshape(len(moved), array[:, :1].size)


def _labels(codes: Array, labels: list[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(labels, pa.string()))


def to_reasons(e: Explanation, count: int, direction: str) -> pa.Table:
    """Just those columns of `to_arrow`, with `output` if there is one."""
    e = with_all_axes(all_on_host(e))
    require_reasons("k", count, len(e.feature_names), direction)
    shap = _columns(e.values.sum(axis=2) if e.axes.count("feature") == 2 else e.values)
    columns = reason_columns(shap, e.feature_names, count, direction)
    if "output" in e.axes:
        columns.insert(0, ("output", _labels(np.tile(np.arange(e.shape[-1]), len(e)), e.output_names or [])))
    return pa.table(dict(columns))


def _table(columns: list[tuple[str, Any]], may_be_null: Sequence[str]) -> pa.Table:
    names = [name for name, _ in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the result would have two columns named {listed(repeated)}: rename the data's")
    arrays = [pa.array(cells) if isinstance(cells, np.ndarray) else cells for _, cells in columns]
    # Parquet writes a column that cannot be null with a plain copy.
    fields = [pa.field(n, array.type, n in may_be_null) for n, array in zip(names, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def stored_columns(layout: Layout) -> list[str]:
    """The columns that `from_arrow` needs."""
    return ["row", "base_value", *layout.value_columns, *layout.error_columns, *layout.pair_columns]


def from_arrow(table: pa.Table, layout: Layout) -> Explanation:
    """The explanation in a result table, without its inputs and diagnostics."""
    lines, n_features = layout.lines_per_row, len(layout.feature_names)
    shape = (len(table) // lines, lines) if layout.output_axis else (len(table),)
    dtype = table[layout.value_columns[0]].type.to_pandas_dtype()

    def stacked(names: list[str]) -> Array:
        array = np.empty((len(names), *shape), dtype)
        for place, name in zip(array, names, strict=True):
            place[...] = table[name].to_numpy().reshape(shape)
        return array.swapaxes(0, 1)

    if layout.interactions == "matrix":
        values = np.zeros((shape[0], n_features, n_features, *shape[1:]), dtype)
        first, second = layout.pair_positions
        values[:, first, second] = values[:, second, first] = stacked(layout.pair_columns)
    else:
        values = stacked(layout.value_columns)
    chosen = layout.interactions == "pairs"
    return Explanation(
        values=values,
        base_values=np.array(table["base_value"].to_numpy()).reshape(shape),
        feature_names=list(layout.feature_names),
        output_names=layout.output_names,
        method=layout.method,
        device=layout.device,
        caveat=layout.caveat,
        scale=layout.scale,
        operation=layout.operation,
        error_std=stacked(layout.error_columns) if layout.standard_errors else None,
        pairs=[(first, second) for first, second in layout.pairs] if chosen else None,
        pair_values=stacked(layout.pair_columns) if chosen else None,
        row_numbers=np.array(table["row"].to_numpy()[::lines]),
        axes=("row",) + ("feature",) * (values.ndim - len(shape)) + ("output",) * layout.output_axis,
    )
