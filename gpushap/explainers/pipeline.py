"""The tree engine behind a Pipeline whose every transformed column comes from one input column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.background import as_background
from gpushap.coalitions.backend import module_of, placed
from gpushap.coalitions.formats import read_loosely
from gpushap.errors import InputError
from gpushap.explainers.base import make_explanation
from gpushap.explainers.tree import Interactions, TreeExplainer
from gpushap.explanation import Explanation, on_host
from gpushap.models.errors import NotAForest
from gpushap.models.importing import import_forest
from gpushap.models.pipeline import column_sources, input_columns, split_pipeline
from gpushap.players import Groups, Players, find_players, read_interactions
from gpushap.tables.names import by_position, numbered
from gpushap.tables.schema import Schema
from gpushap.tables.table import Table
from gpushap_kernels.arrays import AnyArray, Array


class PipelineExplainer:
    """The columns made from one input play as one player, so the values are those of the input columns."""

    def __init__(
        self,
        model: Any,
        data: Any = None,
        feature_names: Sequence[str] | None = None,
        *,
        groups: Groups | None = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        device: str = "auto",
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._steps, last = split_pipeline(model)
        forest = import_forest(last)
        self._count, self._columns = input_columns(self._steps, forest.schema)
        sources = column_sources(self._steps, self._count)
        if sources is None or len(sources) != forest.schema.n_features:
            raise NotAForest("This Pipeline has a step that may compute one column from several")
        if feature_names is not None and len(feature_names) != self._count:
            raise InputError(
                f"the Pipeline takes {self._count} columns, but {len(feature_names)} names were given"
            )
        self._names = self._columns if feature_names is None else tuple(map(str, feature_names))
        self._players = find_players(self._names or numbered(self._count), groups)
        player = self._players.of_column[sources]
        self._seen = pd.unique(player)  # the players that reach the trees, in the inner explainer's order
        if data is not None:
            given = as_background(data)
            data = replace(given, data=self._transformed(self._read(given.data)))
        self._inner = TreeExplainer(
            forest,
            data,
            model_output,
            feature_perturbation,
            numbered(len(sources)),
            groups={str(each): np.flatnonzero(player == each).tolist() for each in self._seen},
            device=device,
            precision=precision,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.settings = self._inner.settings

    @property
    def expected_value(self) -> float | Array:
        return self._inner.expected_value

    def shap_values(self, X: Any, y: Any = None) -> AnyArray:
        return self(X, y).values

    def shap_interaction_values(self, X: Any, y: Any = None) -> AnyArray:
        return self(X, y, interactions=True).values

    def __call__(
        self,
        X: Any,
        y: Any = None,
        *,
        interactions: Interactions = False,
        offset: Any = None,
        first_row: int = 0,
    ) -> Explanation:
        table = self._read(X)
        listed, players = self._arranged(table)
        wanted, inner_place = (
            read_interactions(interactions, players.names),
            pd.Index(self._seen).get_indexer(listed),
        )
        asked: Any = (
            wanted if isinstance(wanted, int) else [p for p in inner_place[wanted].tolist() if min(p) >= 0]
        )
        found = self._inner(self._transformed(table), y, interactions=asked, offset=offset)

        def full(array: AnyArray) -> AnyArray:
            return placed(array if "output" in found.axes else array[..., None], table.on_device)

        values = _spread(full(found.values), inner_place, 1)
        pairs, pair_values = None, None
        if wanted is True:
            values = _spread(values, inner_place, 2)
        elif isinstance(wanted, np.ndarray):
            is_live = (inner_place[wanted] >= 0).all(axis=1)
            pair_values = _spread(full(found.pair_values), np.where(is_live, is_live.cumsum() - 1, -1), 1)
            pairs = [(players.names[i], players.names[j]) for i, j in wanted]
        elif found.pairs is not None:
            name = {str(each): name for each, name in zip(listed, players.names, strict=True)}
            pairs, pair_values = [(name[i], name[j]) for i, j in found.pairs], full(found.pair_values)
        result = make_explanation(
            values,
            full(found.base_values),
            table.inputs,
            players,
            found.output_names,
            first_row,
            pair_values=pair_values,
            pairs=pairs,
            method=found.method,
            device=found.device,
        )
        return result[0] if table.single else result

    def _read(self, X: Any) -> Table:
        table = read_loosely(X, self._columns)
        by_position(len(table.names), Schema(self._count))
        return table

    def _arranged(self, table: Table) -> tuple[Array, Players]:
        """The players in the order of the table's columns."""
        of_column, listed = pd.factorize(self._players.of_column[table.order])
        own = self._names is None and len(listed) == self._count
        return listed, Players(
            table.names if own else tuple(self._players.names[j] for j in listed), of_column
        )

    def _transformed(self, table: Table) -> Any:
        rows = on_host(table.inputs)
        if self._columns is not None:
            frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).infer_objects()
            rows = frame.iloc[:, np.argsort(table.order)].set_axis(self._columns, axis=1)
        if not table.n_rows:  # which scikit-learn's transformers refuse
            return np.zeros((0, self._inner.forest.schema.n_features))
        try:
            return self._steps.transform(rows)
        except (TypeError, ValueError) as error:
            raise InputError(f"the Pipeline cannot transform the data: {error}") from error


def _spread(array: AnyArray, places: Array, axis: int) -> AnyArray:
    """The entries at those places along an axis, and zeros where a place is -1."""
    xp, before = module_of(array), (slice(None),) * axis
    spread = xp.zeros((*array.shape[:axis], len(places), *array.shape[axis + 1 :]), array.dtype)
    spread[(*before, np.flatnonzero(places >= 0))] = array[(*before, places[places >= 0])]
    return spread
