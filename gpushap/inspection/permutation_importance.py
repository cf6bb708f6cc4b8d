"""How much a model's loss grows when a feature is shuffled (Breiman, 2001)."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpushap.errors import InputError
from gpushap.inspection.losses import make_loss
from gpushap.inspection.study import Options, predict_rows, predict_with, study
from gpushap.runtime.progress import progress_bar
from gpushap.validation import Groups, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime


@dataclass(frozen=True, eq=False)
class PermutationImportance:
    """The features run from the most important to the least."""

    importance: pd.Series  # the mean increase in loss
    error_std: pd.Series  # its standard error over the shuffles
    repeats: pd.DataFrame  # the increase for each feature (row) and shuffle (column)
    loss: str
    baseline: float  # the loss with nothing shuffled


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    loss: str | Callable[[Array, Array], Any] = "auto",
    n_repeats: int = 5,
    seed: int = 0,
    groups: Groups | None = None,
    **options: Unpack[Options],
) -> PermutationImportance:
    """The increase in the loss against `y` when each feature, or group, is shuffled among the rows of `X`.

    `loss` is "squared_error", "absolute_error", "log_loss", "error_rate", or a function of (y, prediction)
    for which lower is better. "auto" is log loss for a classifier, and squared error otherwise.
    """
    whole_number("n_repeats", n_repeats, 2)
    whole_number("seed", seed, 0)
    gives_labels = (
        inspect.ismethod(model)
        and model.__name__ == "predict"
        and np.size(getattr(model.__self__, "classes_", ()))
    )
    if gives_labels and not callable(loss):
        raise InputError(
            "a classifier's predict gives labels: pass the classifier itself, or its predict_proba"
        )
    if options.get("model_output", "auto") == "auto" and (hasattr(model, "predict") or not callable(model)):
        options["model_output"] = "response"  # a loss is of predictions, not of margins
    game = study(model, X, options, groups)
    if (n_rows := len(game.rows)) < 2:
        raise InputError("X needs at least 2 rows to shuffle")
    name, score = make_loss(game, y, loss)
    baseline = score(predict_rows(game))

    players, used = game.engine.players, np.flatnonzero(game.engine.used_players())
    increases, random = np.zeros((len(players.names), n_repeats)), np.random.default_rng(seed)
    with progress_bar(n_rows, game.engine.settings.progress) as advance:
        for repeat in range(n_repeats):
            shuffle = random.permutation(n_rows)  # shared by the features, which sharpens their comparison
            for player in used:
                columns = np.flatnonzero(players.of_column == player)
                values = game.rows[:, columns][shuffle][:, None]
                outputs = predict_with(game, np.arange(n_rows), columns.tolist(), values)
                increases[player, repeat] = score(runtime.to_host(outputs)[:, 0]) - baseline
                advance(n_rows / (n_repeats * len(used)))
    ranking = np.argsort(-increases.mean(axis=1), kind="stable")
    repeats = pd.DataFrame(increases, list(players.names)).iloc[ranking]
    return PermutationImportance(repeats.mean(axis=1), repeats.sem(axis=1), repeats, name, baseline)
