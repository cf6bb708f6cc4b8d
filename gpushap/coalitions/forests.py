"""A forest, evaluated inside the engine."""

import functools
from typing import Self

import numpy as np

from gpushap.coalitions.evaluator import Evaluator, require_finite
from gpushap.coalitions.heads import Head
from gpushap.data.table import Table
from gpushap.models.forest import Forest
from gpushap.models.witness import confirm
from gpushap.runtime.arrays import module_of
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import coalitions as host
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import coalitions as device
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import LinkedForest, plan_linked_forest

_ROWS_PER_TASK = 4096


class ForestEvaluator(Evaluator):
    def __init__(self, forest: Forest, head: Head, settings: Settings, batch_size: int | None) -> None:
        super().__init__(settings, batch_size)
        self.forest, self.head, self.schema, self.classes = forest, head, forest.schema, forest.classes
        self.output_names = head.names(forest.output_names, forest.classes)
        link = head.link
        self._plan = plan_linked_forest(
            forest.trees, forest.routing, forest.intercept, link.function, link.scale
        )

    @functools.cached_property
    def _uploaded(self) -> tuple[LinkedForest, Router]:
        return device.uploaded(self._plan), Router(self.forest.trees, self.forest.routing)

    def read(self, table: Table) -> tuple[Self, AnyArray]:
        confirm(self.forest, table)
        return super().read(table)

    def used_columns(self) -> Array:
        return np.isin(np.arange(self.schema.n_features), self.forest.routing.columns.feature)

    def call(self, samples: AnyArray) -> AnyArray:
        samples = self.schema.rounded(samples)
        if self.on_device:
            plan, router = self._uploaded
            raw = router.predict(router.encode(samples)) + plan.intercept
        else:
            parts = [samples[part] for part in row_slices(len(samples), _ROWS_PER_TASK)]
            raw = np.concatenate(list(in_threads(self.forest.raw_output, parts, self.settings.threads)))
        with np.errstate(over="ignore"):
            return self.head.completed(self.head.link(raw, module_of(raw)))

    def _worth(
        self,
        rows: AnyArray,
        coalitions: Array,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        rows, background, columns = (
            self.schema.rounded(rows),
            self.schema.rounded(background),
            self.forest.routing.columns,
        )
        if self.on_device:
            players = player_of_column[columns.feature]
            means = device.worth(*self._uploaded, rows, coalitions, players, background, weights)
        else:
            threads = self.settings.threads
            means = host.worth(
                self._plan, columns, rows, coalitions, player_of_column, background, weights, threads
            )
        require_finite(means, len(background))
        return self.head.completed(means)
