"""Each row's leading features: by magnitude, or among those that push one way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpushap.errors import InputError
from gpushap.validation import require_choice
from gpushap_kernels.arrays import Array

DIRECTIONS = ("both", "up", "down")


def require_reasons(name: str, count: int, n_features: int, direction: str) -> None:
    require_choice("direction", direction, DIRECTIONS)
    if count > n_features:
        raise InputError(f"{name} is {count}, but there are only {n_features} features")


def reason_columns(shap: Array, names: Sequence[str], count: int, direction: str) -> list[tuple[str, Any]]:
    """`shap` is (features, lines). A tie goes to the earlier feature, and 0 pushes neither way."""
    if not count:
        return []
    strength = {"both": np.abs, "up": np.positive, "down": np.negative}[direction](shap.T, order="C")
    lines, labels, columns = np.arange(shap.shape[1]), pa.array(names, pa.string()), list[tuple[str, Any]]()
    for rank in range(1, count + 1):
        best = strength.argmax(axis=1)
        is_absent = None if direction == "both" else ~(strength[lines, best] > 0)
        strength[lines, best] = -np.inf
        codes = pa.array(best.astype(np.int32), mask=is_absent)
        columns.append((f"reason_{rank}", pa.DictionaryArray.from_arrays(codes, labels)))
        columns.append((f"reason_{rank}_shap", pa.array(shap[best, lines], mask=is_absent)))
    return columns
