"""A forest behind a Pipeline's steps or a wrapper, which are applied to rows and never to mixed samples."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, Self

from gpushap.coalitions.forests import ForestEvaluator
from gpushap.coalitions.formats import find_format
from gpushap.coalitions.heads import Head
from gpushap.data.table import Table, as_table
from gpushap.models.assembly import Unwrapped
from gpushap.models.link import Link
from gpushap.runtime.arrays import beside, on_host
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray


class WrappedEvaluator(ForestEvaluator):
    """Each of the forest's features is made from one input, so mixing before or after is the same."""

    def __init__(
        self, model: Unwrapped, head: Head, settings: Settings, batch_size: int | None, data: Any, names: Any
    ) -> None:
        """`names` are those of the model's columns, as the background `data` spells them."""
        super().__init__(model.forest, head, settings, batch_size)
        self._model, self.sources = model, model.sources
        self.scale = model.scale if head.link == Link() else self.scale
        self._format = find_format(data, names) if model.blocks else None
        self.schema = model.schema if self._format is None else self._format.schema

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        return super().labels if self._format is None else self._format.labels

    def read(self, table: Table) -> tuple[Self, AnyArray]:
        extended = copy.copy(self)
        if self._format is None:
            return extended, self._model.confirmed(table).matrix()
        extended._format, matrix = self._format.read(table)
        if table.n_rows:
            self._model.confirmed(extended._as_table(matrix[:: table.n_rows // 32 + 1]))
        return extended, matrix

    def mean_tiles(self) -> tuple[int, int]:
        """The steps are the user's own code, which need not be safe in threads."""
        return super().mean_tiles() if self._format is None else (self.tile_size(), 1)

    def features_of(self, samples: AnyArray) -> AnyArray:
        if self._format is not None:
            samples = beside(samples, self._model.prepared(self._as_table(samples)).matrix())
        return self.forest.schema.rounded(samples)

    def _as_table(self, samples: AnyArray) -> Table:
        assert self._format is not None
        return as_table(self._format.written(on_host(samples)), self._model.schema)
