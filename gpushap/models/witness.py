"""Holds a forest to its model's own `predict`, on a few of the user's real rows.

The check at load gives the library made-up numbers. This one shows what that cannot: a subclass that changes
its input, and a release that matches labels in another way.
"""

import copy
import functools
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.table import Table, as_table
from gpushap.errors import ModelError
from gpushap.models.forest import Forest
from gpushap.models.link import Link
from gpushap_kernels.arrays import Array

_ROWS = 32
_GROWTH = 16  # a first batch of one row says little of later, larger ones
_RARITY = 200  # times a check's own duration must pass before the next
_FILTERING = threading.RLock()  # two threads that change the warning filters would leave them changed


def with_witness(forest: Forest, model: Any, read_again: Callable[[], Forest] | None = None) -> Forest:
    """With no known link, nothing says what `predict` should give."""
    if forest.link is not None:
        vars(forest)["witness"] = Witness(model, read_again)
    return forest


def confirm(forest: Forest, table: Table) -> None:
    """Raises `ModelError` if the model disagrees. Most calls return at once."""
    if (witness := vars(forest).get("witness")) is not None and witness.turns.is_due(table.n_rows):
        with witness.turns.taken(table.n_rows):
            witness.check(forest, table)


class Turns:
    """When a check is due."""

    def __init__(self) -> None:
        self._largest = self._next = 0.0

    def is_due(self, n_rows: int) -> bool:
        return n_rows > _GROWTH * self._largest or (n_rows > 0 and time.monotonic() > self._next)

    @contextmanager
    def taken(self, n_rows: int) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._largest, now = max(self._largest, n_rows), time.monotonic()
        self._next = now + _RARITY * (now - started)


class Witness:
    def __init__(self, model: Any, read_again: Callable[[], Forest] | None) -> None:
        self._model, self._read_again, self.turns = model, read_again, Turns()

    def check(self, forest: Forest, table: Table) -> None:
        places, rows = sample_rows(table)
        if len(places) and (theirs := ask(functools.partial(self._predict, forest), rows)) is not None:
            matrix = as_table(rows, table.schema).matrix()
            raw = forest.raw_output(forest.schema.rounded(matrix))
            if (miss := _miss(forest, raw, theirs)) is not None:
                if self._read_again and not _is_same(self._read_again(), forest):
                    vars(forest).pop("witness", None)
                    return  # the model has been trained again, and the forest is of the one before
                raise ModelError(
                    f"{forest.source} cannot be explained by its trees: on row {places[miss[0]]:,} of a "
                    f"batch they give {miss[1]:.9g}, but its own predict gives {miss[2]:.9g}. It may change "
                    "its input, or come from a release that gpushap does not know. To explain it as a black "
                    "box, pass `lambda X: model.predict(X)` and a background to gpushap.explain."
                )

    def _predict(self, forest: Forest, rows: Any) -> Any:
        model = quiet_copy(self._model)
        if hasattr(model, "score_samples"):
            return -model.score_samples(rows)
        if hasattr(model, "inplace_predict"):
            return model.inplace_predict(rows, missing=forest.trees.blank[0])
        return getattr(model, "predict_proba", model.predict)(rows)


def quiet_copy(model: Any) -> Any:
    """A copy that prints nothing, starts no workers, and keeps its members if the model is fitted again."""
    if any(name in vars(model) for name in ("estimators_", "best_estimator_", "calibrated_classifiers_")):
        vars(model := copy.copy(model)).update(n_jobs=None, verbose=0)
    return model


def ask(method: Callable[[Any], Any], rows: Any) -> Array | None:
    """(rows, outputs), or None if the library refuses rows that gpushap reads, such as unnamed ones."""
    try:
        with _FILTERING, warnings.catch_warnings(action="ignore"):
            found = method(rows.copy())
        found = np.hstack(found) if isinstance(found, list) else found
        return np.asarray(found, np.float64).reshape(rows.shape[0], -1)
    except Exception:  # the libraries' errors share no base class
        return None


def rounding_of(forest: Forest, raw: Array) -> float:
    """The most by which a library that adds up the trees in float32 may miss those raw outputs."""
    size = np.abs(raw).max() + np.abs(forest.intercept).max() + np.abs(forest.trees.value).max(initial=0)
    return float((forest.trees.n_trees + 16) * np.finfo(np.float32).eps * size)


def spread_places(n_rows: int) -> Array:
    return np.unique(np.linspace(0, n_rows - 1, _ROWS).astype(np.int64))


def _is_same(one: Forest, other: Forest) -> bool:
    return np.array_equal(one.trees.value, other.trees.value) and np.array_equal(
        one.intercept, other.intercept
    )


def sample_rows(table: Table) -> tuple[Array, Any]:
    """Some rows' places, and those rows. Cells that gpushap reads more kindly than a library are left out."""
    places = spread_places(table.n_rows)
    inputs, schema = table.inputs, table.schema
    if not isinstance(inputs, pd.DataFrame):
        is_plain = not table.on_device and inputs.dtype.kind in "fiub"
        return (places, inputs[places]) if is_plain else (places[:0], None)
    rows = inputs.take(places)
    rows = rows if (np.diff(table.order) > 0).all() else rows.take(np.argsort(table.order), axis=1)
    if any(kind.kind not in "fiub" for j, kind in enumerate(rows.dtypes) if j not in schema.categories):
        return places[:0], None
    is_exact = np.ones(len(places), bool)
    for j, known in schema.categories.items():
        cells = rows.iloc[:, j]
        if known.hashes is None:
            is_exact &= [pd.isna(cell) or cell in known.codes for cell in cells.tolist()]
        if schema.reads_category_codes:
            rows.isetitem(j, cells.astype("category"))
    return (places, rows) if is_exact.all() else (places[is_exact], rows[is_exact])


def _miss(forest: Forest, raw: Array, theirs: Array) -> tuple[int, float, float] | None:
    """A row and both outputs there, unless `predict` gives the raw output or its link."""
    assert isinstance(forest.link, Link)
    with np.errstate(over="ignore"):
        linked = forest.link(raw)
    rounding, miss = rounding_of(forest, raw), None
    steepest = abs(forest.link.scale) * np.maximum(np.abs(linked) * (forest.link.function == "exp"), 1)
    for ours, slope in ((raw, 1), (linked, steepest)):
        allowed = rounding * slope + 1e-6 * np.abs(ours)
        found = theirs[:, 1:] if (ours.shape[1], theirs.shape[1]) == (1, 2) else theirs
        if found.shape != ours.shape:
            return None
        wrong = np.argwhere(np.abs(ours - found) > allowed)
        if not len(wrong):
            return None
        miss = int(wrong[0, 0]), float(ours[*wrong[0]]), float(found[*wrong[0]])
    return miss
