"""A forest, evaluated inside the engine."""

import functools
from typing import Self

import numpy as np

from gpushap.coalitions.evaluator import Evaluator, require_finite
from gpushap.coalitions.heads import Head
from gpushap.data.table import Table
from gpushap.models.forest import Forest
from gpushap.models.link import Link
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
    sources: Array | None = None  # the input behind each of the forest's features, unless that is itself

    def __init__(self, forest: Forest, head: Head, settings: Settings, batch_size: int | None) -> None:
        super().__init__(settings, batch_size)
        self.forest, self.head, self.schema, self.classes = forest, head, forest.schema, forest.classes
        self.output_names = head.names(forest.output_names, forest.classes)
        self.scale, link = head.scale(forest), head.link if isinstance(head.link, Link) else Link()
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
        return np.isin(np.arange(self.schema.n_features), self.inputs_of(self.forest.routing.columns.feature))

    def inputs_of(self, features: Array) -> Array:
        return features if self.sources is None else self.sources[features]

    def features_of(self, samples: AnyArray) -> AnyArray:
        """As the forest takes them."""
        return self.schema.rounded(samples)

    def call(self, samples: AnyArray) -> AnyArray:
        samples = self.features_of(samples)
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
        rows, background = self.features_of(rows), self.features_of(background)
        players = player_of_column[self.inputs_of(np.arange(self.forest.trees.n_features))]
        if isinstance(self.head.link, Link):
            means = self._walk(rows, coalitions, players, background, weights, self.settings.threads)
        else:
            means = self._blended(rows, coalitions, players, background, weights)
        require_finite(means, len(background))
        return self.head.completed(means)

    def _blended(
        self, rows: AnyArray, coalitions: Array, players: Array, background: AnyArray, weights: AnyArray
    ) -> AnyArray:
        """The kernels know only plain links, so they give raw outputs, one background row at a time."""
        xp = module_of(rows)

        def part(b: int) -> AnyArray:
            raw = self._walk(rows, coalitions, players, background[b : b + 1], xp.ones(1), 1)
            with np.errstate(over="ignore"):
                return weights[b] * self.head.link(raw, xp)

        return sum(in_threads(part, range(len(background)), 1 if self.on_device else self.settings.threads))

    def _walk(
        self,
        rows: AnyArray,
        coalitions: Array,
        players: Array,
        background: AnyArray,
        weights: AnyArray,
        threads: int,
    ) -> AnyArray:
        columns = self.forest.routing.columns
        if self.on_device:
            return device.worth(
                *self._uploaded, rows, coalitions, players[columns.feature], background, weights
            )
        return host.worth(self._plan, columns, rows, coalitions, players, background, weights, threads)
