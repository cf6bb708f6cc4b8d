"""Reads the model and the rows that were given to one of shap's model-agnostic explainers."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpushap_kernels.arrays import Array


class Rows(NamedTuple):
    cells: Any  # an array or a sparse matrix, with the background's order of columns
    places: Array | slice  # of the columns that were passed, in `cells`


def aligned(X: Any, background_names: Sequence[Any] | None) -> Rows:
    """shap goes by position. So does this, unless a frame has the background's columns in another order."""
    if not isinstance(X, pd.DataFrame):
        return Rows(X.to_numpy() if isinstance(X, pd.Series) else X, slice(None))
    names = X.columns if background_names is None else pd.Index(background_names)
    is_shuffled = (
        X.columns.is_unique
        and names.is_unique
        and set(X.columns) == set(names)
        and not names.equals(X.columns)
    )
    if not is_shuffled:
        return Rows(X.to_numpy(), slice(None))
    return Rows(X.loc[:, names].to_numpy(), names.get_indexer(X.columns))


def as_function(model: Any) -> Any:
    """A method may be compiled. Anything else is only called, even if it has a `predict` too."""
    return model if inspect.ismethod(model) else functools.partial(model)


def next_seed() -> int:
    """From NumPy's global generator, as shap's draws are, so that `np.random.seed` repeats a result."""
    return int(np.random.randint(2**31 - 1))


def progress(silent: Any) -> bool | None:
    return False if silent else None
