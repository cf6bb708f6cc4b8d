"""Explains a Dask DataFrame lazily, a partition at a time."""

import operator
import uuid
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import make_meta

from gpushap.batch.recipe import require_same_pairs, stored_pairs
from gpushap.data.cells import rows_from
from gpushap.errors import InputError
from gpushap.results.layout import layout_of, to_arrow
from gpushap.validation import whole_number


def explain_dask(
    explainer: Any,
    X: Any,
    y: Any = None,
    *,
    offset: Any = None,
    interactions: Any = False,
    first_row: int = 0,
    **options: Any,
) -> Any:
    """A Dask DataFrame with the columns of a result folder, and the index and partitions of `X`."""
    if not isinstance(X, dd.DataFrame):
        raise InputError(
            f"of Dask's collections only a DataFrame can be explained, not this {type(X).__name__}"
        )
    require_same_pairs(interactions, "X.head(10_000)")
    beside = {name: column for name, column in (("y", y), ("offset", offset)) if column is not None}
    for name, column in beside.items():
        if not isinstance(column, dd.Series | dd.DataFrame) or column.npartitions != X.npartitions:
            raise InputError(f"{name} must be a Dask Series or DataFrame with the partitions of X")
    options |= {} if interactions is False else {"interactions": interactions}
    empty = {name: make_meta(column) for name, column in beside.items()}
    meta = _Task(explainer, options)(make_meta(X), 0, empty)
    # One node of the graph holds the explainer, so it reaches each worker once.
    task = dask.delayed(
        _Task(explainer, options), name=f"gpushap-explainer-{uuid.uuid4().hex}", traverse=False
    )
    # Dask may join partitions when it optimises, and not alike in two collections.
    X = X if beside else X.optimize()
    partitions = {name: column.to_delayed(optimize_graph=False) for name, column in beside.items()}
    results, start = [], whole_number("first_row", first_row, 0)
    for number, rows in enumerate(X.to_delayed(optimize_graph=False)):
        columns = {name: each[number] for name, each in partitions.items()}
        results.append(dask.delayed(operator.call)(task, rows, start, columns))
        start = dask.delayed(operator.add)(start, dask.delayed(len)(rows))
    return dd.from_delayed(results, meta, X.divisions if X.known_divisions else None, verify_meta=False)


class _Task:
    def __init__(self, explainer: Any, options: dict[str, Any]) -> None:
        self._explainer, self._options = explainer, options

    def __call__(self, rows: pd.DataFrame, first_row: int, beside: dict[str, Any]) -> pd.DataFrame:
        explainer = self._explainer
        given = {name: column.to_numpy() for name, column in beside.items()}
        with rows_from(first_row):
            e = explainer(rows, first_row=first_row, **self._options, **given)
        interacting = stored_pairs(explainer, rows) if self._options.get("interactions") is True else None
        layout = layout_of(e, interacting)
        return to_arrow(e, layout).to_pandas().set_axis(rows.index.repeat(layout.lines_per_row))
