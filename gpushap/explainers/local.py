"""What LIME, break-down and anchors share: options, and diagnostics that have feature and output axes."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.coalitions.backend import placed
from gpushap.coalitions.engine import Engine, Game
from gpushap.coalitions.images import Superpixels
from gpushap.errors import InputError
from gpushap.explainers.base import squeeze_output
from gpushap.explanation import Explanation
from gpushap.players import Groups
from gpushap.settings import resolve_settings
from gpushap_kernels.arrays import AnyArray, Array

_BY_FEATURE = ("step", "low", "high")
_BY_OUTPUT = ("step", "r_squared", "model_output")


def table_engine(
    model: Any,
    data: Any,
    feature_names: Sequence[str] | None,
    *,
    model_output: str = "auto",
    groups: Groups | None = None,
    batch_size: int | None = None,
    **settings: Any,
) -> Engine:
    """`settings` are device, precision, n_jobs and progress."""
    if isinstance(data, Superpixels):
        raise InputError("this method explains tables: for images, use KernelExplainer")
    if unknown := settings.keys() - {"device", "precision", "n_jobs", "progress"}:
        raise InputError(f"this method takes no option {min(unknown)!r}")
    return Engine(
        model,
        data,
        resolve_settings(**settings),
        model_output=model_output,
        feature_names=feature_names,
        groups=groups,
        batch_size=batch_size,
    )


def whole_number(option: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{option} must be a whole number from {least:,}, not {value!r}")
    return int(value)


class LocalExplanation(Explanation):
    """Indexing by feature or by output applies to the diagnostics too."""

    def _take_outputs(self, key: Array) -> Explanation:
        return self._with_taken(super()._take_outputs(key), _BY_OUTPUT, (..., key))

    def _take_features(self, keys: list[Array]) -> Explanation:
        before = (slice(None),) * self.axes.index("feature")
        return self._with_taken(super()._take_features(keys), _BY_FEATURE, (*before, keys[0]))

    def _with_taken(self, taken: Explanation, names: tuple[str, ...], key: tuple[Any, ...]) -> Explanation:
        parts = {name: array[key] if name in names else array for name, array in self.diagnostics.items()}
        return replace(taken, diagnostics=parts)


def with_diagnostics(
    explanation: Explanation, game: Game, diagnostics: Mapping[str, AnyArray]
) -> LocalExplanation:
    """Adds arrays (rows[, players][, outputs]), arranged as `Game.explanation` has arranged the values."""
    engine, table, arranged = game.engine, game.table, {}
    listed = pd.unique(engine.players.of_column[np.argsort(engine.order)[table.order]])
    for name, array in diagnostics.items():
        array = placed(array[:, listed] if name in _BY_FEATURE else array, table.on_device)
        array = squeeze_output(array) if name in _BY_OUTPUT else array
        arranged[name] = array[0] if table.single else array
    return LocalExplanation(**{**vars(explanation), "diagnostics": arranged})
