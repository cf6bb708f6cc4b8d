"""Matches a pandas object that has an entry for each row to the rows, by their index.

An index of 0, 1, 2 and so on may be no more than pandas' default, so it does not settle the order.
"""

from typing import Any

import pandas as pd

from gpushap.errors import InputError
from gpushap.validation import warn


def aligned(option: str, entries: Any, rows: Any) -> Any:
    """In the order of `rows`, if both are of pandas and have the same labels. If not, they go by position."""
    if not (isinstance(entries, pd.Series | pd.DataFrame) and isinstance(rows, pd.DataFrame)):
        return entries
    if (
        len(entries) != len(rows)
        or entries.index.equals(rows.index)
        or not _covers(entries.index, rows.index)
    ):
        return entries
    if not _has_default(entries.index, rows.index):
        return entries.reindex(rows.index)
    warn(
        f"{option} has the index of the rows in another order, and is matched by position. "
        f"Pass {option}.to_numpy() if that is meant, or else {option}.loc[X.index]."
    )
    return entries


def aligned_mask(mask: pd.Series, index: pd.Index) -> pd.Series:
    """In the order of the rows that have that index."""
    if mask.index.equals(index):
        return mask
    covers, has_default = _covers(mask.index, index), _has_default(mask.index, index)
    is_as_long = len(mask) == len(index)
    if covers and not (has_default and is_as_long):
        return mask.reindex(index)
    if has_default and is_as_long and not covers:
        return mask
    raise InputError(
        "the mask's index is not that of the rows that were explained, so it is unclear which rows it means: "
        "pass mask.loc[X.index].to_numpy() to go by the index, or mask.to_numpy() to go by position"
    )


def _covers(own: pd.Index, wanted: pd.Index) -> bool:
    return bool(own.is_unique and own.nlevels == wanted.nlevels and wanted.isin(own).all())


def _has_default(*indexes: pd.Index) -> bool:
    return any(index.equals(pd.RangeIndex(len(index))) for index in indexes)
