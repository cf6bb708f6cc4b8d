"""CatBoost keeps a hash in place of each one-hot label. This asks CatBoost for the hashes of a table's."""

import functools
import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import catboost
import numpy as np

from gpushap.models.catboost_json import exported

_MOST_MET = 1 << 16
_met: dict[str | None, int | None] = {}  # asking CatBoost takes milliseconds


def hashes(cells: Sequence[Hashable]) -> list[int | None]:
    """Each cell's hash as an unsigned 32-bit number, or None for what CatBoost refuses as a label."""
    texts = [_text(cell) for cell in cells]
    known: dict[str | None, int | None] = {None: None} | {text: _met[text] for text in texts if text in _met}
    # The export has one label for each hash, so labels that collide take another round.
    while wanted := set(texts) - known.keys():
        pool = catboost.Pool([[text] for text in wanted], cat_features=[0], thread_count=1)
        listed = exported(_one_column_model(), pool)["features_info"]["cat_features_hash"]
        found = {entry["value"]: entry["hash"] % 2**32 for entry in listed}
        known |= found if wanted & found.keys() else dict.fromkeys(wanted)
    if len(_met) + len(known) <= _MOST_MET:
        _met.update(known)
    return [known[text] for text in texts]


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode()
    is_whole = isinstance(cell, numbers.Real | np.bool_) and float(cell).is_integer()
    return str(int(cell)) if is_whole else None  # type: ignore[arg-type]


@functools.cache
def _one_column_model() -> Any:
    options = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False}
    return catboost.CatBoost(options).fit([["a"], ["b"]], [0, 1], cat_features=[0], silent=True)
