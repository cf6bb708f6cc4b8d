"""Asks CatBoost for its own values, where no forest over a model's input columns expresses the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.schema import loose_schema
from gpushap.data.table import Table, as_table
from gpushap.errors import InputError
from gpushap.models.outputs import column_names, library_of
from gpushap_kernels.arrays import Array


def is_catboost(model: object) -> bool:
    return any(library_of(kind) == "catboost" for kind in type(model).__mro__)


class CatBoostValues:
    """Path-dependent values. CatBoost shares a combination's credit evenly among the columns in it."""

    def __init__(self, model: Any, cause: str) -> None:
        self.cause = cause  # why it has no forest
        self._model, self.schema = model, loose_schema(len(model.feature_names_), column_names(model, None))
        self.n_outputs, classes = np.size(model.get_scale_and_bias()[1]), getattr(model, "classes_", None)
        labels = classes if classes is not None and len(classes) == self.n_outputs else range(self.n_outputs)
        self.output_names = tuple(map(str, labels)) if self.n_outputs > 1 else None

    def table_of(self, pool: Any) -> Table:
        """It has the Pool as its inputs, and no cells."""
        names = pool.get_feature_names()
        blank = pd.DataFrame(np.zeros((1, len(names))), columns=names if all(names) else None)
        table = as_table(blank, self.schema)
        if (np.diff(table.order) < 0).any():
            raise InputError("a Pool with categories must have its columns in the model's order")
        return replace(table, n_rows=pool.num_row(), inputs=pool)

    def values(self, table: Table, threads: int, verbose: bool) -> Array:
        """(rows, features + 1, outputs), with the base value last."""
        options = {"type": "ShapValues", "thread_count": threads, "verbose": verbose}
        found = self._ask(table, lambda pool: self._model.get_feature_importance(pool, **options))
        return found.reshape(table.n_rows, self.n_outputs, self.schema.n_features + 1).transpose(0, 2, 1)

    def raw_output(self, table: Table) -> Array:
        found = self._ask(table, lambda pool: self._model.predict(pool, prediction_type="RawFormulaVal"))
        return found.reshape(table.n_rows, self.n_outputs)

    def _ask(self, table: Table, question: Callable[[Any], Any]) -> Array:
        import catboost

        model = self._model
        if not table.n_rows:
            return np.zeros(0)
        try:
            if isinstance(table.inputs, catboost.Pool):
                return np.asarray(question(table.inputs))
            pool = catboost.Pool(
                table.as_frame().set_axis(model.feature_names_, axis=1),
                cat_features=model.get_cat_feature_indices(),
                text_features=model.get_text_feature_indices() or None,
                embedding_features=model.get_embedding_feature_indices() or None,
            )
            return np.asarray(question(pool))
        except catboost.CatBoostError as error:
            raise InputError(f"CatBoost cannot explain this data: {error}") from error
