"""Global importance: the mean absolute attribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Result, labelled_blocks, plain
from gpushap.data.table import is_spark_frame
from gpushap.results.cohorts import require_few
from gpushap.results.explanation import Explanation


def importance(result: Result, *, by: Any = None) -> pd.Series | pd.DataFrame:
    """Each feature's mean absolute attribution over all rows of an Explanation, a folder or a Spark frame.

    The largest comes first. Several outputs give a DataFrame with a column for each, ranked by their sum.
    `by` gives a column for each cohort: it is a label for each row, or names a feature or a kept column.
    """
    sums, cohorts, names, scale = (_on_spark if is_spark_frame(result) else _in_blocks)(result, by)
    if by is None:
        return sums.ranking()
    order = np.argsort(pd.factorize(names, True, False)[0])
    each, overall = [cohorts[k] for k in order], sums.ranking()
    table = pd.concat([own.ranking().reindex(overall.index) for own in each], axis=1, keys=names[order])
    table.attrs = {"rows": [own.n_rows for own in each], "scale": scale}
    return table


def _in_blocks(result: Result, by: Any) -> "Gathered":
    sums, cohorts = AbsoluteSums(), dict[Any, AbsoluteSums]()
    for block, labels in labelled_blocks(result, by):
        sums.add(block := plain(block))
        if labels is not None:
            codes, names = pd.factorize(labels, use_na_sentinel=False)
            require_few(len(names))
            values = replace(block, inputs=None, row_labels=None)
            for code, name in enumerate(names.tolist()):
                cohorts.setdefault(np.nan if pd.isna(name) else name, AbsoluteSums()).add(
                    values[codes == code]
                )
            require_few(len(cohorts))
    index = pd.Index(list(cohorts), getattr(labels, "dtype", None), name="cohort", tupleize_cols=False)
    return sums, list(cohorts.values()), index, block.scale


def _on_spark(frame: Any, by: Any) -> "Gathered":
    from gpushap.analysis.spark_results import SparkResult

    result = SparkResult(frame)
    labels, counts, totals, outputs = result.absolute_sums(by)
    cohorts = [
        AbsoluteSums(int(n), own, result.features, outputs) for n, own in zip(counts, totals, strict=True)
    ]
    sums = AbsoluteSums(int(counts.sum()), totals.sum(axis=0), result.features, outputs)
    return sums, cohorts, pd.Index(labels, name="cohort"), result.scale


@dataclass
class AbsoluteSums:
    n_rows: int = 0
    _total: Any = 0  # then (features,) or (features, outputs)
    _features: Sequence[str] = ()
    _outputs: list[str] | None = None

    def add(self, block: Explanation) -> None:
        self.n_rows += len(block)
        self._total = self._total + np.abs(block.values).sum(axis=0, dtype=np.float64)
        self._features, self._outputs = block.feature_names, block.output_names

    def ranking(self) -> pd.Series | pd.DataFrame:
        means, index = self._total / self.n_rows, pd.Index(self._features, name="feature")
        order = np.argsort(-means.reshape(len(means), -1).sum(axis=1), kind="stable")
        if means.ndim == 1:
            return pd.Series(means, index, name="importance").iloc[order]
        return pd.DataFrame(means, index, pd.Index(self._outputs, name="output")).iloc[order]


Gathered: TypeAlias = tuple[
    AbsoluteSums, list[AbsoluteSums], pd.Index, str | None
]  # all, cohorts, names, scale
