"""The sums over rows from which every statistic of a pair of features follows."""

from typing import Any

import numpy as np

from gpushap.analysis.blocks import has_matrix
from gpushap.results.explanation import Explanation
from gpushap.runtime.memory import require_memory
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

_MATRICES = 12  # of features by features, which the relations need at once


class PairSums:
    """Inner products of the vectors p_i (a feature's values) and p_ij (a pair's), in float64.

    They are summed where the blocks lie, on the host or the device.
    """

    def __init__(self, first: Explanation) -> None:
        self.names = first.feature_names
        square = (len(self.names),) * 2
        require_memory(
            (_MATRICES, *square), np.dtype(np.float64), "join features with groups=, or take fewer"
        )
        self.n_rows = 0
        self._xp: Any = runtime.xp() if runtime.is_device_array(first.values) else np
        self._pairs = _positions(first)  # (2, pairs)
        self._left, self._right = (self._xp.asarray(side) for side in self._pairs)
        self._gram = self._xp.zeros(square)
        self._sums = self._xp.zeros((4, self._pairs.shape[1]))

    def add(self, block: Explanation) -> None:
        """Takes a block with one output, and with the first block's pairs."""
        values = block.values.astype(np.float64)
        if has_matrix(block):
            self._add_pairs(values.sum(axis=2), values[:, self._left, self._right])
        else:
            assert block.pair_values is not None
            self._add_pairs(values, block.pair_values.astype(np.float64))
        self.n_rows += len(block)

    def _add_pairs(self, values: AnyArray, joint: AnyArray) -> None:
        self._gram += values.T @ values
        self._sums[0] += (values[:, self._left] * joint).sum(axis=0)
        self._sums[1] += (values[:, self._right] * joint).sum(axis=0)
        self._sums[2] += (joint * joint).sum(axis=0)
        self._sums[3] += abs(joint).sum(axis=0)

    def gram(self) -> Array:
        """<p_i, p_j>."""
        return runtime.to_host(self._gram)

    def overlap(self, others: float) -> Array:
        """<p_i, p_ij>. Here and below, the diagonal is zero and pairs that were not given hold `others`."""
        return self._matrix(0, 1, others)

    def squares(self, others: float) -> Array:
        """<p_ij, p_ij>."""
        return self._matrix(2, 2, others)

    def strength(self) -> Array:
        """The mean of |p_ij|, and NaN for pairs that were not given."""
        return self._matrix(3, 3, np.nan) / self.n_rows

    def _matrix(self, upper: int, lower: int, others: float) -> Array:
        sums, (left, right) = runtime.to_host(self._sums), self._pairs
        matrix = np.full((len(self.names),) * 2, others, np.float64)
        matrix[left, right], matrix[right, left] = sums[upper], sums[lower]
        np.fill_diagonal(matrix, 0)
        return matrix


def _positions(block: Explanation) -> Array:
    if has_matrix(block):
        return np.array(np.triu_indices(len(block.feature_names), 1))
    place = {name: j for j, name in enumerate(block.feature_names)}
    return np.array([[place[pair[side]] for pair in block.pairs or ()] for side in (0, 1)], np.intp)
