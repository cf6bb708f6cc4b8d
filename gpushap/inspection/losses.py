"""How far a model's predictions are from the truth."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.coalitions.engine import Game
from gpushap.data.alignment import aligned
from gpushap.errors import InputError, listed
from gpushap.validation import require_choice
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime

Loss: TypeAlias = Callable[[Array], float]  # of host predictions (rows, outputs)
_LEAST_PROBABILITY = 1e-15
_SLACK = 1e-4  # in a sum of probabilities


def make_loss(game: Game, y: Any, loss: str | Callable[[Array, Array], Any]) -> tuple[str, Loss]:
    """The loss's name, and the loss against `y`."""
    truth, engine = _read_truth(aligned("y", y, game.table.inputs), len(game.rows)), game.engine
    if callable(loss):
        return getattr(loss, "__name__", "loss"), _custom(loss, truth, engine.output_names is None)
    require_choice("loss", loss, ("auto", "squared_error", "absolute_error", "log_loss", "error_rate"))
    truth = truth.reshape(len(truth), -1)
    if loss == "auto":
        has_fractions = truth.dtype.kind == "f" and (truth != truth.round()).any()
        is_classifier = engine.classes is not None or (engine.n_outputs > 1 and not has_fractions)
        loss = "log_loss" if is_classifier and truth.shape[1] == 1 else "squared_error"
    if loss in ("squared_error", "absolute_error"):
        numbers, power = _as_numbers(truth, engine.n_outputs, loss), 2 if loss == "squared_error" else 1
        return loss, lambda predictions: float(np.mean(np.abs(predictions - numbers) ** power))
    classes, rows = _as_classes(game, truth, loss), np.arange(len(truth))
    if loss == "error_rate":
        return loss, lambda predictions: float(np.mean(_probabilities(predictions).argmax(axis=1) != classes))
    return loss, lambda predictions: float(
        -np.log(np.maximum(_probabilities(predictions)[rows, classes], _LEAST_PROBABILITY)).mean()
    )


def _read_truth(y: Any, n_rows: int) -> Array:
    try:
        truth = runtime.to_host(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read y as an array: {error}") from None
    if truth.ndim not in (1, 2) or len(truth) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has the shape {truth.shape}")
    unusable = ~np.isfinite(truth) if truth.dtype.kind == "f" else pd.isna(truth)
    if unusable.any():
        raise InputError(f"y is missing or infinite in row {np.argwhere(unusable)[0, 0]:,} (counting from 0)")
    return truth


def _custom(function: Callable[[Array, Array], Any], truth: Array, one_output: bool) -> Loss:
    def loss(predictions: Array) -> float:
        returned = function(truth, predictions[:, 0] if one_output else predictions)
        if returned is None or not np.isfinite(value := float(np.mean(returned))):
            raise InputError(f"the loss function returned {str(returned)[:40]}, not finite numbers")
        return value

    return loss


def _as_numbers(truth: Array, n_outputs: int, loss: str) -> Array:
    if truth.shape[1] != n_outputs:
        raise InputError(
            f"{loss} needs a column of y for each of the model's {n_outputs} output(s), not {truth.shape[1]}"
        )
    try:
        return np.asarray_chkfinite(truth, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{loss} needs numbers in y: {error}") from None


def _as_classes(game: Game, truth: Array, loss: str) -> Array:
    """Each row's place among the model's probabilities."""
    count = max(game.engine.n_outputs, 2)
    labels = list(game.engine.classes or range(count))
    if truth.shape[1] != 1 or len(labels) != count:
        raise InputError(
            f"{loss} needs one label for each row in y, and one probability for each class from the model"
        )
    of_row, found = pd.factorize(truth[:, 0])
    if unknown := [label for label in found.tolist() if label not in labels]:
        raise InputError(f"y holds {unknown[0]!r}, but the model's classes are {listed(labels)}")  # type: ignore[arg-type]
    return np.array([labels.index(label) for label in found.tolist()])[of_row]


def _probabilities(predictions: Array) -> Array:
    """A single column is the probability of the second class."""
    if predictions.shape[1] == 1:
        predictions = np.concatenate([1 - predictions, predictions], axis=1)
    if predictions.min() < -_SLACK or np.abs(predictions.sum(axis=1) - 1).max() > _SLACK:
        raise InputError(
            "this loss needs probabilities, but the model's outputs are not: pass its predict_proba"
        )
    return predictions
