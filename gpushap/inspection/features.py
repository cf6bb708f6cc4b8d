"""One column of the studied rows: its numbers, or its categories under the user's own labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpushap.coalitions.engine import Game
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.errors import InputError
from gpushap.validation import read_keys
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime


@dataclass(frozen=True, eq=False)
class Levels:
    """The categories that occur. A missing value is not one."""

    labels: Array  # as in X
    codes: Array  # as the model takes them
    of_row: Array  # each row's place among them, or -1
    ordered: bool

    @property
    def counts(self) -> Array:
        return np.bincount(self.of_row[self.of_row >= 0], minlength=len(self.labels))


@dataclass(frozen=True, eq=False)
class Feature:
    column: int
    name: str
    values: Array  # (rows,) on the host, in the model's terms
    levels: Levels | None  # None for a numeric feature

    @property
    def known(self) -> Array:
        """False for each row whose value is missing or infinite."""
        return np.isfinite(self.values) if self.levels is None else self.levels.of_row >= 0


def read_feature(game: Game, column: int) -> Feature:
    values = np.ascontiguousarray(runtime.to_host(game.rows[:, column]))
    levels = _levels(_cells(game, column, values), values) if _is_categorical(game, column) else None
    return Feature(column, game.engine.names[column], values, levels)


def one_or_two(game: Game, features: Any) -> tuple[Feature, ...]:
    """From a name or a position, or a list of one or two."""
    keys = read_keys(features)
    if len(keys) not in (1, 2):
        raise InputError(f"features must be one feature or a pair, but it lists {len(keys)}")
    columns = [game.engine.columns.find(key) for key in keys]
    if len(set(columns)) < len(columns):
        raise InputError(f"a pair needs two different features, not {game.engine.names[columns[0]]!r} twice")
    return tuple(read_feature(game, column) for column in columns)


def _is_categorical(game: Game, column: int) -> bool:
    feature = int(game.engine.order[column])
    if feature in game.table.schema.categories:
        return True
    if not isinstance(game.evaluator, ForestEvaluator):
        return False
    trees = game.evaluator.forest.trees  # one that was trained on codes has no labels
    by_set = trees.is_categorical[trees.feature == feature]
    return bool(len(by_set) and by_set.all())


def _cells(game: Game, column: int, values: Array) -> pd.Series:
    inputs = game.table.inputs
    if isinstance(inputs, pd.DataFrame):
        return inputs.iloc[:, column]
    if hasattr(inputs, "toarray"):  # whether an absent entry is 0 or missing is the model's to say
        return pd.Series(inputs[:, [column]].toarray()[:, 0]).mask(np.isnan(values))
    return pd.Series(runtime.to_host(inputs[:, column]))


def _levels(cells: pd.Series, values: Array) -> Levels:
    of_row, labels = pd.factorize(cells, sort=True)
    places, first_row = np.unique(of_row, return_index=True)
    ordered = cells.dtype.kind in "mM" or bool(getattr(cells.dtype, "ordered", False))
    return Levels(np.fromiter(labels.tolist(), object), values[first_row[places >= 0]], of_row, ordered)
