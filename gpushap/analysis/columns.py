"""A feature's values, as numbers that can be placed on an axis, coloured or binned."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    numbers: Array  # float64, with NaN where missing; for categories, places in `labels`
    labels: list[str] | None  # None for a numeric feature

    @property
    def missing(self) -> Array:
        return np.isnan(self.numbers)

    def commonest(self, count: int) -> "Column":
        """At most `count` categories: the rarest are merged into a last one."""
        if self.labels is None or len(self.labels) <= count:
            return self
        codes = self.numbers[~self.missing].astype(np.intp)
        kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: count - 1])
        renumbered = np.full(len(self.labels), count - 1.0)
        renumbered[kept] = np.arange(count - 1)
        numbers = self.numbers.copy()
        numbers[~self.missing] = renumbered[codes]
        rest = f"({len(self.labels) - len(kept):,} others)"
        return Column(self.name, numbers, [*(self.labels[k] for k in kept), rest])

    def bins(self, count: int) -> Array:
        """Each row's bin, of `count` that are about equally full. Missing values get the number `count`."""
        numbers = self.commonest(count).numbers
        known = numbers[~self.missing]
        if self.labels is None and len(known):
            edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="lower"))
            numbers = np.searchsorted(edges[edges < known.max()], numbers)
            if not numbers[~self.missing].any():  # nearly all values are the largest
                numbers = self.numbers == known.max()
        return np.where(self.missing, count, numbers).astype(np.intp)


def column_of(sample: Explanation, feature: int) -> Column:
    """From rows that a Shortlist kept. If they have no inputs, every value is missing."""
    name = sample.feature_names[feature]
    if sample.inputs is None:
        return Column(name, np.full(len(sample), np.nan), None)
    cells = sample.inputs.iloc[:, feature].infer_objects()
    if cells.dtype.kind in "fiu":
        return Column(name, cells.to_numpy(np.float64, na_value=np.nan), None)
    if cells.dtype.kind in "mM":
        return Column(name, ((cells - cells.min()) / pd.Timedelta(days=1)).to_numpy(np.float64), None)
    codes, labels = pd.factorize(cells, sort=True)
    return Column(name, np.where(codes < 0, np.nan, codes), [str(label) for label in labels])
