"""A tree model as users hold it, as a forest and the way from their columns to its features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.schema import Schema, loose_schema
from gpushap.data.table import Table, as_table
from gpushap.errors import InputError
from gpushap.models.errors import NotAForest
from gpushap.models.forest import Forest
from gpushap.models.importing import import_forest, is_tree_model
from gpushap.models.pipeline import Steps, column_sources, input_columns, is_pipeline, split_pipeline
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Unwrapped:
    forest: Forest
    schema: Schema  # of the user's tables
    sources: Array  # the one input from which each of the forest's features is made
    steps: Steps | None = None

    def prepared(self, table: Table) -> Table:
        """The user's rows as the forest takes them."""
        if self.steps is None:
            return table
        if not table.n_rows:  # which scikit-learn's transformers refuse
            return as_table(np.zeros((0, len(self.sources))), self.forest.schema)
        if self.schema.names is not None:
            rows = table.as_frame().set_axis(self.schema.names, axis=1)
        else:
            rows = table.as_frame() if isinstance(table.inputs, pd.DataFrame) else on_host(table.inputs)
        try:
            transformed = self.steps.transform(rows)
        except (TypeError, ValueError) as error:
            raise InputError(f"the Pipeline cannot transform the data: {error}") from error
        return as_table(transformed, self.forest.schema)


def final_model(model: Any) -> Any:
    """What is left when the wrappers are taken off."""
    return split_pipeline(model)[1] if is_pipeline(model) else model


def holds_trees(model: Any) -> bool:
    return is_tree_model(final_model(model))


def unwrap(model: Any) -> Unwrapped:
    forest = import_forest(final_model(model))
    if not is_pipeline(model) or not (steps := split_pipeline(model)[0]).steps:
        return Unwrapped(forest, forest.schema, np.arange(forest.schema.n_features))
    count, names = input_columns(steps)
    sources = column_sources(steps, count)
    if sources is None or len(sources) != forest.schema.n_features:
        raise NotAForest("This Pipeline has a step that may compute one column from several")
    return Unwrapped(forest, loose_schema(count, names), sources, steps)
