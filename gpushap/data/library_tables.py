"""The tables of XGBoost and CatBoost, as ordinary ones."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from gpushap.errors import InputError
from gpushap_kernels.arrays import Array

_DENSE_CELLS = 1 << 24  # a larger DMatrix stays sparse if most of its cells are absent


def is_library_table(X: object) -> bool:
    return _is(X, "xgboost", "DMatrix") or _is(X, "catboost", "Pool")


def _is(X: object, library: str, name: str) -> bool:
    return isinstance(X, getattr(sys.modules.get(library), name, ()))


def offset_of(X: Any) -> Array | None:
    """A DMatrix's base_margin or a Pool's baseline, as (rows, outputs)."""
    if not is_library_table(X):
        return None
    offset = np.asarray(X.get_base_margin() if _is(X, "xgboost", "DMatrix") else X.get_baseline())
    return offset.reshape(X.num_row(), -1) if offset.size else None


def opened(X: Any, may_stay_sparse: bool = False) -> Any:
    """Its cells. With `may_stay_sparse`, those that a sparse matrix leaves out are read as missing."""
    return _of_dmatrix(X, may_stay_sparse) if _is(X, "xgboost", "DMatrix") else _of_pool(X)


def _of_dmatrix(X: Any, may_stay_sparse: bool) -> Any:
    if _is(X, "xgboost", "QuantileDMatrix") or _is(X, "xgboost", "ExtMemQuantileDMatrix"):
        raise InputError(
            "a QuantileDMatrix keeps only bins of its values: pass the table that it was made from"
        )
    stored, names = X.get_data().tocoo(), X.feature_names
    if may_stay_sparse and names is None and X.num_row() * X.num_col() > max(_DENSE_CELLS, 4 * stored.nnz):
        return stored.tocsr()
    cells = np.full((X.num_row(), X.num_col()), np.nan, np.float32)
    cells[stored.row, stored.col] = stored.data
    if names is None:
        return cells
    frame = pd.DataFrame(cells, columns=names, copy=False)
    if "c" in (X.feature_types or ()):
        try:
            listed = X.get_categories(export_to_arrow=True).to_arrow() or ()
        except (AttributeError, ValueError):  # it was made from codes, or by a release that keeps no labels
            listed = ()
        for name, labels in listed:
            if labels is not None:
                frame[name] = pd.Categorical.from_codes(
                    frame[name].fillna(-1).astype(int), labels.to_pylist()
                )
    return frame


def is_sealed(X: Any) -> bool:
    """Whether it is a Pool whose cells only CatBoost can read."""
    kinds = (getattr(X, f"get_{kind}_feature_indices") for kind in ("cat", "text", "embedding"))
    return _is(X, "catboost", "Pool") and (X.is_quantized() or any(listed() for listed in kinds))


def _of_pool(X: Any) -> Any:
    if is_sealed(X):
        raise InputError(
            "CatBoost does not give back the cells of a Pool that is quantized or holds more than numbers: "
            "pass the table that it was made from"
        )
    cells, names = X.get_features(), X.get_feature_names()
    is_named = all(names) and names != [str(j) for j in range(len(names))]
    return pd.DataFrame(cells, columns=names, copy=False) if is_named else cells
