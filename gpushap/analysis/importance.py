"""Global importance: the mean absolute attribution."""

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Result, blocks, plain
from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array


def importance(result: Result) -> pd.Series | pd.DataFrame:
    """Each feature's mean absolute attribution over all rows of an Explanation or a result folder.

    The largest comes first. Several outputs give a DataFrame with a column for each, ranked by their sum.
    """
    sums = AbsoluteSums()
    for block in blocks(result):
        sums.add(plain(block))
    return sums.ranking()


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
