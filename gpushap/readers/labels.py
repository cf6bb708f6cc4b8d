"""Holds a file's labels against a forest's categories."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpushap.data.cells import CellError, codes_of
from gpushap.data.schema import Categories

_TRUTHS = {"true": "1", "false": "0"}
_log = logging.getLogger("gpushap")


def texts(labels: Collection[object]) -> frozenset[str]:
    return frozenset(label for label in labels if isinstance(label, str))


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
    _warned: bool = False

    def check(self, cells: pa.Array, path: Path, first_row: int) -> None:
        if self._warned or self.categories.unseen == "error":
            return
        found = np.array(pc.unique(cells).drop_null().to_pylist(), object)
        unseen = found[np.isnan(codes_of(found, self.name, replace(self.categories, unseen="missing")))]
        if not len(unseen):
            return
        row = first_row + pc.index(cells, unseen[0]).as_py()
        problem = f"{unseen[0]!r} is not one of the model's categories"
        if _is_code(unseen[0]) and not any(str(label)[:1].isdigit() for label in self.categories.labels):
            raise CellError(row, self.name, f"{problem}; a file holds labels, not codes")
        rule = "missing" if self.categories.unseen == "missing" else "one further category"
        _log.warning(f"{path}, {CellError(row, self.name, problem)}, so it and any others count as {rule}")
        self._warned = True


def _is_code(label: str) -> bool:
    return label.removesuffix(".0").isdigit()
