"""Holds a file's labels against a forest's categories."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpushap.data.cells import CellError, codes_of
from gpushap.data.schema import Categories
from gpushap.errors import listed
from gpushap.runtime.storage import Place

_TRUTHS = {"true": "1", "false": "0"}
_log = logging.getLogger("gpushap")


def texts(labels: Collection[object]) -> frozenset[str]:
    return frozenset(label for label in labels if isinstance(label, str))


def with_truths_as_numbers(cells: pa.Array) -> pa.Array:
    """As CatBoost spells them. Where its labels are not known, all other cells must stay as they are."""
    place = pc.index_in(pc.utf8_lower(cells), pa.array(list(_TRUTHS)))
    return pc.coalesce(pa.array(list(_TRUTHS.values())).take(place), cells)


def as_hashed(cells: pa.Array, categories: Categories) -> pa.Array:
    """A CSV file's labels as a model that keeps only hashes knows them: as is, trimmed, or as 1 and 0."""
    assert categories.hashes is not None
    encoded = cells.dictionary_encode()
    choices = [
        (label, label.strip(), _TRUTHS.get(label.strip().lower(), label.strip().removesuffix(".0")))
        for label in encoded.dictionary.to_pylist()
    ]
    spellings = list({spelling for each in choices for spelling in each})
    hashes = set(categories.labels)
    known = {s for s, found in zip(spellings, categories.hashes(spellings), strict=True) if found in hashes}
    chosen = [next((spelling for spelling in each if spelling in known), each[0]) for each in choices]
    return pa.array(chosen, pa.string()).take(encoded.indices)


@dataclass
class UnseenLabels:
    """A label that the model has not seen is legal, but it may be a misspelling or a category's code."""

    name: str
    categories: Categories
    is_encoded: bool  # by a Pipeline's step, which has a rule of its own
    _counts: Counter[Any] = field(default_factory=Counter)
    _rows: int = 0
    _warned: bool = False

    def check(self, cells: pa.Array, path: Place, first_row: int) -> None:
        if self.categories.unseen == "error":
            return
        self._rows += len(cells)
        found = {each["values"]: each["counts"] for each in pc.value_counts(cells.drop_null()).to_pylist()}
        labels = np.array([label for label in found if label == label], object)
        if self.is_encoded:
            unseen = [label for label in labels if label not in self.categories.codes]
        else:
            codes = codes_of(labels, self.name, replace(self.categories, unseen="missing"))
            unseen = labels[np.isnan(codes)].tolist()
        self._counts.update({label: found[label] for label in unseen})
        if self._warned or not unseen:
            return
        row = first_row + pc.index(cells, unseen[0]).as_py()
        problem = f"{unseen[0]!r} is not one of the model's categories"
        if not self.is_encoded and self._are_codes(unseen, len(labels)):
            raise CellError(row, self.name, f"{problem}; a file holds labels, not codes")
        rule = "missing" if self.categories.unseen == "missing" else "one further category"
        outcome = "are left to its encoder" if self.is_encoded else f"count as {rule}"
        _log.warning(f"{path}, {CellError(row, self.name, problem)}, so it and any others {outcome}")
        self._warned = True

    def _are_codes(self, unseen: list[Any], n_distinct: int) -> bool:
        labels = self.categories.labels
        if not any(str(label)[:1].isdigit() for label in labels):
            return str(unseen[0]).removesuffix(".0").isdigit()
        return 1 < len(unseen) == n_distinct and all(label in range(len(labels)) for label in unseen)

    def restart(self) -> None:
        self._counts, self._rows = Counter(), 0

    def include(self, other: "UnseenLabels") -> None:
        """What a worker's copy has counted."""
        self._counts, self._rows = self._counts + other._counts, self._rows + other._rows

    def report(self) -> None:
        if self._counts:
            commonest = [label for label, _ in self._counts.most_common()]
            _log.warning(
                f"column {self.name!r}: {self._counts.total():,} of the {self._rows:,} rows read have a "
                f"label that the model never saw: {listed(commonest, 5)}"
            )
