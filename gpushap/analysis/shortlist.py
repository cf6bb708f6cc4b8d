"""Keeps a fixed number of rows out of a stream: a uniform sample, or the most extreme."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpushap.results.explanation import Explanation
from gpushap.results.joining import joined
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array


class Shortlist:
    """The `size` rows with the smallest keys, smallest first. Their inputs are a DataFrame or None."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._limit = np.inf
        self._offered = 0
        self._keys: list[Array] = []
        self._places: list[Array] = []
        self._pieces: list[Explanation] = []

    def add(self, block: Explanation, keys: Array) -> None:
        """Offers a plain block, with a finite key for each row."""
        taken = np.flatnonzero(keys < self._limit)
        if len(taken) > self._size:
            last = np.partition(keys[taken], self._size - 1)[self._size - 1]
            taken = taken[keys[taken] <= last]
            taken = taken[np.argsort(keys[taken], kind="stable")[: self._size]]
        if len(taken):
            self._keys.append(keys[taken])
            self._places.append(self._offered + taken)
            self._pieces.append(_with_frame(block[taken]))
        self._offered += len(block)
        if sum(map(len, self._keys)) >= 2 * self._size:
            self._merge()

    def rows(self) -> Explanation:
        self._merge()
        return self._pieces[0]

    def places(self) -> Array:
        """Where each of the rows stood in the stream."""
        self._merge()
        return self._places[0]

    def _merge(self) -> None:
        keys = np.concatenate(self._keys)
        best = np.argsort(keys, kind="stable")[: self._size]
        self._keys, self._pieces = [keys[best]], [joined(self._pieces)[best]]
        self._places = [np.concatenate(self._places)[best]]
        if len(best) == self._size:
            self._limit = keys[best[-1]]


def lottery(positions: Array) -> Array:
    """A fixed pseudo-random key for each position (SplitMix64), so that no sample depends on block sizes."""
    z = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (z ^ (z >> np.uint64(31))).astype(np.float64)


def _with_frame(block: Explanation) -> Explanation:
    inputs = block.inputs
    if inputs is None:
        return block
    if not isinstance(inputs, pd.DataFrame):
        inputs = pd.DataFrame(inputs.toarray() if hasattr(inputs, "tocsr") else on_host(inputs))
    return replace(block, inputs=inputs.set_axis(block.feature_names, axis=1).reset_index(drop=True))
