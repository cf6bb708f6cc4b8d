"""An explanation from plain arrays, or from shap's."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.names import numbered
from gpushap.errors import InputError
from gpushap.runtime.arrays import on_host


def is_shaps(result: object) -> bool:
    return isinstance(result, getattr(sys.modules.get("shap"), "Explanation", ()))


def fields_from(values: Any, base_values: Any, data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """All of an `Explanation`'s fields that follow from those."""
    if is_shaps(values):
        return _of_shaps(values, given)
    try:
        is_list = (
            isinstance(values, list) and len(values) > 0 and np.ndim(values[0]) >= 2
        )  # one for each output
        labels = values if isinstance(values, pd.DataFrame | pd.Series) else None
        values = np.stack(values, axis=-1) if is_list else np.asarray(on_host(values))
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
        base = np.asarray(np.nan if base_values is None else on_host(base_values), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the values and base values must be arrays of numbers: {error}") from None
    names, outputs = given.get("feature_names"), given.get("output_names")
    axes = given.get("axes") or _axes(
        values, names, data, outputs is not None or (is_list and values.ndim == 3)
    )
    count = values.shape[axes.index("feature")] if "feature" in axes else 1
    n_rows, n_outputs = len(values) if "row" in axes else 1, values.shape[-1] if "output" in axes else None
    inputs = _inputs(data, n_rows, count)
    if names is None:
        own = inputs if isinstance(inputs, pd.DataFrame) else labels
        names = numbered(count) if own is None else own.axes[-1]
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(names) != count or len(set(names)) < count:
        raise InputError(f"the values have {count} features, which need as many different names")
    if isinstance(inputs, pd.DataFrame) and set(map(str, inputs.columns)) == set(names):
        inputs = inputs.rename(columns=str)[names]
    outputs = (
        [outputs]
        if isinstance(outputs, str)
        else range(n_outputs)
        if n_outputs and outputs is None
        else outputs
    )
    if outputs is not None and len(outputs) != (n_outputs or 1):
        raise InputError(
            f"the values have {n_outputs or 1} outputs, but {len(outputs)} output_names were given"
        )
    shape = tuple(size for size, kind in zip(values.shape, axes, strict=True) if kind != "feature")
    try:
        base = np.broadcast_to(base.reshape(shape) if base.size == np.prod(shape) else base, shape)[()]
    except ValueError:
        raise InputError(
            f"base values of the shape {base.shape} do not suit values of {values.shape}"
        ) from None
    return {
        "values": values,
        "base_values": base,
        "feature_names": names,
        "output_names": None if outputs is None else [str(name) for name in outputs],
        "axes": axes,
        "inputs": inputs,
        "row_numbers": given.get("row_numbers", np.arange(n_rows)),
        "row_labels": inputs.index
        if isinstance(inputs, pd.DataFrame) and given.get("row_labels") is None
        else given.get("row_labels"),
    }


def _axes(values: Any, names: Any, data: Any, has_outputs: bool) -> tuple[str, ...]:
    """Interactions are told from as many outputs as features by their symmetry."""
    if not 1 <= values.ndim <= 4:
        raise InputError(f"the values must be (rows, features), or the like, not of the shape {values.shape}")
    if values.ndim == 1:
        return ("row",) if isinstance(names, str) else ("feature",)
    if values.ndim == 2:
        return (
            ("feature", "output")
            if has_outputs and np.ndim(data) == 1 and len(data) == len(values)
            else ("row", "feature")
        )
    few = values[:100]
    is_square = values.ndim == 4 or (not has_outputs and values.shape[1] == values.shape[2] > 1)
    is_matrix = is_square and (
        values.ndim == 4 or np.allclose(few, few.swapaxes(1, 2), atol=1e-3 * abs(few).max(initial=0))
    )
    return (
        ("row", "feature", "feature", "output")[: values.ndim] if is_matrix else ("row", "feature", "output")
    )


def _inputs(data: Any, n_rows: int, count: int) -> Any:
    if data is None:
        return None
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects() if n_rows == 1 else data.to_frame()
    elif not (isinstance(data, pd.DataFrame) or hasattr(data, "tocsr")):
        data = data.to_pandas() if hasattr(data, "to_pandas") else np.asarray(on_host(data))
        data = data.reshape(n_rows, -1) if data.ndim < 2 and data.size == n_rows * count else data
    if data.shape != (n_rows, count):
        raise InputError(
            f"the values are of {n_rows:,} rows and {count:,} features, but the data is {data.shape}"
        )
    return data.tocsr() if hasattr(data, "tocsr") else data


def _of_shaps(e: Any, given: dict[str, Any]) -> dict[str, Any]:
    """shap does not record the scale, nor whether its values still add up."""
    data, names = e.data if e.display_data is None else e.display_data, e.feature_names
    outputs = (
        e.output_names
        if np.ndim(e.output_names) == 1 and np.shape(e.values)[-1:] == np.shape(e.output_names)
        else None
    )
    is_whole = all(step.name == "__getitem__" for step in e.op_history)
    own = {"feature_names": names, "output_names": outputs} | {
        k: v for k, v in given.items() if v is not None
    }
    fields = fields_from(e.values, e.base_values if is_whole else None, data, own)
    errors = e.error_std if np.shape(e.error_std) == fields["values"].shape else None
    return fields | {"method": "shap", "error_std": errors}
