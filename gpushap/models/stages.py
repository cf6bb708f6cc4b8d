"""The ways in which a wrapper changes a table before a model inside it sees it, one column at a time.

Here a table is just its cells, in the model's order: a data frame, or a dense or sparse matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.data.table import Table
from gpushap.errors import InputError
from gpushap.models.errors import NotAForest
from gpushap.models.pipeline import Steps, column_sources, input_columns
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of the columns, without their names."""

    count: int
    sources: Array
    names: None = None

    def __call__(self, cells: Any) -> Any:
        return cells.iloc[:, self.sources] if isinstance(cells, pd.DataFrame) else cells[:, self.sources]


@dataclass(frozen=True, eq=False)
class Transform:
    """A Pipeline's steps."""

    steps: Steps
    count: int
    names: tuple[str, ...] | None
    sources: Array  # the one input from which each output is made

    @classmethod
    def of(cls, steps: Steps) -> "Transform":
        count, names = input_columns(steps)
        if (sources := column_sources(steps, count)) is None:
            raise NotAForest("This Pipeline has a step that may compute one column from several")
        return cls(steps, count, names, sources)

    def __call__(self, cells: Any) -> Any:
        try:
            return self.steps.transform(with_names(cells, self.names))
        except (TypeError, ValueError) as error:
            raise InputError(f"the Pipeline cannot transform the data: {error}") from error


Stage: TypeAlias = Subset | Transform


def cells_of(table: Table) -> Any:
    return table.as_frame() if isinstance(table.inputs, pd.DataFrame) else table.inputs


def with_names(cells: Any, names: Sequence[str] | None) -> Any:
    """On the host, as scikit-learn takes them if it was fitted with those names, or without any."""
    cells = on_host(cells)
    if isinstance(cells, pd.DataFrame):
        return cells.set_axis(range(cells.shape[1]) if names is None else list(names), axis=1)
    if names is None:
        return cells
    return pd.DataFrame(
        cells.toarray() if hasattr(cells, "tocsr") else cells, columns=list(names)
    ).infer_objects()


def through(stages: Sequence[Stage], cells: Any) -> Any:
    for stage in stages:
        cells = stage(cells)
    return cells


def sources_of(stages: Sequence[Stage], count: int) -> Array:
    """The input behind each of the `count` columns that come out."""
    sources = np.arange(count)
    for stage in reversed(stages):
        if len(stage.sources) != count:
            raise NotAForest("This Pipeline has a step that may compute one column from several")
        sources, count = stage.sources[sources], stage.count
    return sources
