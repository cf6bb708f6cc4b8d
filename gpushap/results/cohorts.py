"""An explanation's rows in named groups, on which its operations act together."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpushap.data.alignment import aligned
from gpushap.errors import InputError
from gpushap.runtime.arrays import on_host
from gpushap.validation import is_whole, whole_number
from gpushap_kernels.arrays import Array

if TYPE_CHECKING:
    from gpushap.results.explanation import Explanation

MOST_COHORTS = 1000
_SEARCHED_ROWS = 20_000


class Cohorts:
    """Explanations by name, in `cohorts`. Indexing and operations such as `abs.mean(0)` apply to each."""

    def __init__(self, cohorts: Mapping[Hashable, Any] | None = None, /, **named: Any) -> None:
        self.cohorts: dict[Any, Any] = dict(cohorts or {})
        self.cohorts.update(named)

    def __getitem__(self, key: Any) -> "Cohorts":
        return Cohorts({name: each[key] for name, each in self.cohorts.items()})

    def __getattr__(self, name: str) -> "Cohorts":
        if name.startswith("_") or name == "cohorts":
            raise AttributeError(name)
        return Cohorts({label: getattr(each, name) for label, each in self.cohorts.items()})

    def __call__(self, *arguments: Any, **options: Any) -> "Cohorts":
        return Cohorts({name: each(*arguments, **options) for name, each in self.cohorts.items()})

    def __repr__(self) -> str:
        return f"<Cohorts: {', '.join(map(repr, self.cohorts))}>"


def split(e: "Explanation", by: Any) -> Cohorts:
    if e.axes[:2] != ("row", "feature"):
        raise InputError("cohorts need an explanation with rows and features")
    codes, names = pd.factorize(
        _found(e, whole_number("cohorts", by)) if is_whole(by) else labels_for(e, by), True, False
    )
    require_few(len(names))
    return Cohorts({name: e[codes == code] for code, name in enumerate(names.tolist())})


def labels_for(e: "Explanation", by: Any) -> pd.Series:
    """A label for each row, from a list of them or a feature's name."""
    if isinstance(by, str):
        if by not in e.feature_names or e.inputs is None:
            raise InputError(f"the result holds no values of a feature or a kept column named {by!r}")
        return _frame(e[:, [by]] if e.axes.count("feature") == 1 else e[:, [by], [by]]).iloc[:, 0]
    return checked_labels(aligned("by", by, pd.DataFrame(index=e.index)), len(e))


def checked_labels(labels: Any, n_rows: int) -> pd.Series:
    if np.ndim(labels) != 1 or len(labels) != n_rows:
        raise InputError(f"the result has {n_rows:,} rows, but the labels have the shape {np.shape(labels)}")
    return pd.Series(on_host(labels)).reset_index(drop=True)


def require_few(count: int) -> None:
    if count > MOST_COHORTS:
        raise InputError(
            f"there are over {MOST_COHORTS:,} different labels: bin them first, as with pandas.qcut"
        )


def _frame(e: "Explanation") -> pd.DataFrame:
    cells = on_host(e.inputs)
    return pd.DataFrame(cells.toarray() if hasattr(cells, "tocsr") else cells).infer_objects()


def _found(e: "Explanation", count: int) -> pd.Series:
    """Splits on numeric features, each time where that most lessens the spread of the values."""
    if e.inputs is None or e.axes != ("row", "feature"):
        raise InputError("finding cohorts needs the features' values, and one output: pass labels instead")
    frame, names, codes = _frame(e), [""], np.zeros(len(e), np.intp)
    numeric = [j for j, kind in enumerate(frame.dtypes) if kind.kind in "fiub"]
    some = np.random.default_rng(0).choice(len(e), min(len(e), _SEARCHED_ROWS), replace=False)
    cells, values = frame.iloc[some, numeric].to_numpy(np.float64, na_value=np.nan), on_host(e.values[some])
    while len(names) < count:
        members = [codes[some] == code for code in range(len(names))]
        cuts = [
            (*_best_cut(cells[own, at], values[own]), code, j)
            for code, own in enumerate(members)
            for at, j in enumerate(numeric)
        ]
        gain, level, code, j = max(cuts, default=(0.0, 0.0, 0, 0))
        if gain <= 0:
            break
        column = frame.iloc[:, j].to_numpy(np.float64, na_value=np.nan)
        codes[(codes == code) & ~(column < level)] = len(names)
        start = f"{names[code]}{' & ' * bool(names[code])}{e.feature_names[j]}"
        names[code] = f"{start} < {level:.15g}"
        names.append(f"{start} >= {level:.15g}" + " or missing" * bool(np.isnan(column).any()))
    return pd.Series(pd.Categorical.from_codes(codes, [name or "all rows" for name in names]))


def _best_cut(column: Array, values: Array) -> tuple[float, float]:
    """The gain, and the roundest level that makes the cut."""
    order = np.argsort(column)
    column, sums = (
        column[order],
        np.cumsum(values[order] - values.mean(axis=0, dtype=np.float64), axis=0)[:-1],
    )
    below = np.arange(1, len(column))
    gains = (sums**2).sum(axis=1) / (below * (len(column) - below)) * len(column) * (column[1:] > column[:-1])
    if not gains.any():
        return 0.0, 0.0
    low, high = column[gains.argmax() : gains.argmax() + 2]
    levels = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 16))
    return float(gains.max()), next((level for level in levels if low < level <= high), float(high))
