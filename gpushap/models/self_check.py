"""Holds an imported forest to its library's own predictions, on rows chosen to show any misreading."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpushap.errors import ModelError
from gpushap.models.forest import Forest
from gpushap.models.probes import probe_rows
from gpushap_kernels.arrays import Array

Predict = Callable[[Array], ArrayLike]  # takes a matrix in the schema's terms


@dataclass(frozen=True)
class Imported:
    """A forest that is yet to be checked, and the library's functions that it must agree with."""

    forest: Forest
    raw: Predict
    prediction: Predict | None = None  # what the link should give; None where that is `raw` itself
    # The raw output without the intercept. In a float32 sum, a large intercept would drown a wrong leaf.
    tree_sum: Predict | None = None


def checked(imported: Imported) -> Forest:
    """The forest, if it predicts as its library does. It keeps its link only if that agrees too."""
    forest = imported.forest
    rows = probe_rows(forest)
    sums = dataclasses.replace(forest, intercept=np.zeros(forest.n_outputs))
    vars(sums)["routing"] = forest.routing  # planned once, for this check and for the engines
    ours = sums.raw_output(rows)
    raw = _ask(imported.raw, rows)
    _require_equal(forest, ours + forest.intercept, raw)
    if imported.tree_sum is not None:
        _require_equal(forest, ours, _ask(imported.tree_sum, rows))
    if forest.link is None or imported.prediction is None:
        return forest
    with np.errstate(over="ignore"):
        linked = forest.link(raw)
    predicted = _ask(imported.prediction, rows)
    if predicted.shape == linked.shape and np.allclose(predicted, linked, rtol=1e-4, atol=1e-7):
        return forest
    return dataclasses.replace(forest, link=None)


def _ask(predict: Predict, rows: Array) -> Array:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return np.asarray(predict(rows.copy())).reshape(len(rows), -1)


def _require_equal(forest: Forest, ours: Array, theirs: Array) -> None:
    fault = f"{forest.source} cannot be explained, because its trees do not give its own predictions"
    if ours.shape != theirs.shape:
        raise ModelError(f"{fault}: they have {ours.shape[1]} outputs, and it has {theirs.shape[1]}")
    # The library rounds once for each tree that it adds.
    magnitude = np.abs(ours).max() + np.abs(forest.trees.value).max(initial=0)
    tolerance = (forest.trees.n_trees + 16) * np.finfo(np.result_type(theirs, np.float32)).eps * magnitude
    wrong = ~(np.abs(ours - theirs) <= tolerance)
    if wrong.any():
        raise ModelError(
            f"{fault}: they differ on {wrong.any(axis=1).sum()} of {len(ours)} probe rows, as in "
            f"{ours[wrong][0]:.9g} against {theirs[wrong][0]:.9g}. The model may override its prediction, "
            "or come from a newer release than gpushap knows. To explain it as a black box, "
            "pass its predict function and a background to gpushap.explain."
        )
