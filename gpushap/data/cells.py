"""One column's cells as numbers: plain values, or the codes of category labels."""

import datetime
import numbers
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.schema import Categories
from gpushap.errors import InputError
from gpushap_kernels.arrays import Array


class CellError(InputError):
    """One cell cannot be used."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"row {self.row:,} (counting from 0), column {self.column!r}: {self.problem}"


@contextmanager
def rows_from(first_row: int) -> Iterator[None]:
    """Numbers a bad cell of a chunk by its row in the whole table."""
    try:
        yield
    except CellError as error:
        raise CellError(first_row + error.row, error.column, error.problem) from None


def numbers_of(column: Any, name: str) -> Any:
    """A pandas array whose slices convert to floats, from one that may hold text or objects."""
    if column.dtype.kind in "fiub":
        return column
    if column.dtype.kind in "mMc":
        raise InputError(f"column {name!r} has the type {column.dtype}, but the model takes a number there")
    places, distinct = _factorize(column, name)
    found = [_as_number(value) for value in distinct]
    if None in found:
        at = found.index(None)
        problem = f"{distinct[at]!r} is not a number, and the model has no categories for this column"
        raise CellError(int(np.argmax(places == at)), name, problem)
    return np.array([*found, np.nan])[places]


def codes_of(column: Any, name: str, categories: Categories, first_row: int = 0) -> Array:
    """The model's code for each label in a column, as float64 with NaN for a missing one."""
    if categories == Categories(()):  # no label is known, as where the model reads the cells itself
        return np.broadcast_to(np.nan, len(column))
    places, distinct = _factorize(column, name)
    known = categories.codes
    if categories.hashes is not None:
        found = categories.hashes(distinct)
        if categories.unseen != "hashed":
            found = [None if key is None else known.get(key, len(known)) for key in found]
        hashed = np.array([*found, None], np.float64)[places]
        if (unusable := np.isnan(hashed)).any():
            problem = "the model takes a text or a whole number as this category, and no missing value"
            raise CellError(first_row + int(np.argmax(unusable)), name, problem)
        return hashed
    if all(value in known for value in distinct):  # spares a pass over all the labels
        return np.array([*(known[value] for value in distinct), np.nan])[places]
    if categories.has_dates or any(isinstance(value, datetime.date) for value in distinct):
        by_date = {date: label for label in known if (date := _as_date(label)) is not None}
        for at, value in enumerate(distinct):
            if value not in known and not (by_date and _as_date(value)):
                kinds = "is not a date as year-month-day, which" if by_date else "is a date, which none of"
                problem = f"{value!r} {kinds} the model's categories {'are' if by_date else 'is'}"
                raise CellError(first_row + int(np.argmax(places == at)), name, problem)
        distinct = [value if value in known else by_date.get(_as_date(value), value) for value in distinct]
    # A file does not say whether 7 is a number or a text, so each stands for the other.
    spelled = {_as_number(label): code for label, code in known.items() if _as_number(label) is not None}
    texts = all(isinstance(label, str) for label in known)
    truths = {str(label).lower(): code for label, code in known.items() if isinstance(label, bool | np.bool_)}
    unseen = len(categories.labels) if categories.unseen == "other" else np.nan
    codes = np.full(len(distinct) + 1, np.nan)
    for at, value in enumerate(distinct):
        code = known.get(value)
        if code is None and isinstance(value, str) != texts:
            code = truths.get(str(value).lower(), spelled.get(_as_number(value)))
        miscast = texts and known and not spelled and isinstance(value, numbers.Real)
        if code is None and (miscast or categories.unseen == "error"):
            listed = ", ".join(map(repr, categories.labels[:6])) + (", ..." if len(known) > 6 else "")
            problem = f"{value!r} is not one of the model's categories ({listed})"
            advice = "; a table with named columns holds labels, not codes" if miscast else ""
            raise CellError(first_row + int(np.argmax(places == at)), name, problem + advice)
        codes[at] = unseen if code is None else code
    return codes[places]


def _factorize(column: Any, name: str) -> tuple[Array, list[Hashable]]:
    """The distinct values that occur, and each row's place among them: -1 for a missing value."""
    try:
        places, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(f"column {name!r} holds lists or other nested values") from None
    return places, distinct.tolist()


def _as_date(value: Any) -> Any:
    """None unless it is a date, or text that can mean only one."""
    if isinstance(value, str) and re.match(r"\d{4}[-/]\d\d[-/]\d\d", value):
        value = pd.to_datetime(value, errors="coerce")
    return pd.Timestamp(value) if isinstance(value, datetime.date) and value is not pd.NaT else None


def _as_number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str) and "_" in value else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
