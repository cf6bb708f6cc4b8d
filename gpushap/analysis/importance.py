"""Global importance: the mean absolute attribution."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Result, labelled_blocks, plain
from gpushap.results.cohorts import require_few
from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array


def importance(result: Result, *, by: Any = None) -> pd.Series | pd.DataFrame:
    """Each feature's mean absolute attribution over all rows of an Explanation or a result folder.

    The largest comes first. Several outputs give a DataFrame with a column for each, ranked by their sum.
    `by` gives a column for each cohort: it is a label for each row, or names a feature or a kept column.
    """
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
    if by is None:
        return sums.ranking()
    names = pd.Index(list(cohorts), labels.dtype, name="cohort", tupleize_cols=False)  # type: ignore[union-attr]
    order = np.argsort(pd.factorize(names, True, False)[0])
    each, overall = [list(cohorts.values())[k] for k in order], sums.ranking()
    table = pd.concat([own.ranking().reindex(overall.index) for own in each], axis=1, keys=names[order])
    table.attrs = {"rows": [own.n_rows for own in each], "scale": block.scale}
    return table


class AbsoluteSums:
    def __init__(self) -> None:
        self.n_rows = 0
        self._total: Array = np.zeros(())  # then (features,) or (features, outputs)
        self._features: list[str] = []
        self._outputs: list[str] | None = None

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
