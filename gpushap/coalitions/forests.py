"""A forest, evaluated inside the engine."""

import functools
from typing import Self

import numpy as np

from gpushap.coalitions.evaluator import Evaluator, require_finite, weighted_means
from gpushap.coalitions.heads import Head
from gpushap.data.table import Table
from gpushap.models.forest import Forest
from gpushap.models.link import Link
from gpushap.models.witness import confirm
from gpushap.runtime.arrays import module_of, placed
from gpushap.runtime.memory import tile_bytes
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import bundles
from gpushap_kernels.cpu import coalitions as host
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import coalitions as device
from gpushap_kernels.cuda.mixing import accumulate
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import LinkedForest, plan_linked_forest

_ROWS_PER_TASK, _SAMPLES_PER_TASK = 4096, 2**15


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

    def mean_tiles(self) -> tuple[int, int]:
        if self.on_device:
            return super().mean_tiles()
        return min(self.tile_size(), _SAMPLES_PER_TASK), self.settings.threads

    def means(self, samples: AnyArray, weights: AnyArray) -> AnyArray:
        if self.on_device:
            return super().means(samples, weights)
        walked = self._plan, self.forest.routing.columns, self.features_of(samples)
        if self.head.link.function == "identity":
            means = self.head.link(bundles.mean_tree_sums(*walked, weights) + self._plan.intercept)
        else:
            with np.errstate(over="ignore"):
                outputs = self.head.link(bundles.tree_sums(*walked, len(weights)) + self._plan.intercept)
            means = weighted_means(outputs, weights)
        require_finite(means, len(weights))
        return self.head.completed(means)

    def _worth(
        self,
        rows: AnyArray,
        coalitions: AnyArray,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        rows, background = self.features_of(rows), self.features_of(background)
        players = player_of_column[self.inputs_of(np.arange(self.forest.trees.n_features))]
        walk = self._walk_on_device if self.on_device else self._walk_on_host
        means = walk(rows, coalitions, players, background, weights)
        require_finite(means, len(background))
        return self.head.completed(means)

    def _walk_on_host(
        self, rows: Array, coalitions: Array, players: Array, background: Array, weights: Array
    ) -> Array:
        walk = functools.partial(
            host.worth, self._plan, self.forest.routing.columns, rows, coalitions, players
        )
        if isinstance(self.head.link, Link):
            return walk(background, weights, self.settings.threads)

        def part(b: int) -> Array:
            """The kernel knows only plain links, so for a blend it gives one background row's raw outputs."""
            with np.errstate(over="ignore"):
                return weights[b] * self.head.link(walk(background[b : b + 1], np.ones(1), 1))

        return np.asarray(sum(in_threads(part, range(len(background)), self.settings.threads)))

    def _walk_on_device(
        self, rows: AnyArray, coalitions: AnyArray, players: Array, background: AnyArray, weights: AnyArray
    ) -> AnyArray:
        xp, link, of_column = module_of(rows), self.head.link, players[self.forest.routing.columns.feature]
        means = xp.zeros((len(rows), coalitions.shape[1], link.n_outputs(self.forest.n_outputs)))
        tiles = device.raw_outputs(*self._uploaded, rows, coalitions, of_column, background, tile_bytes(True))
        for block, tile, part, raw in tiles:
            totals, outputs = placed(means[block, tile], True), raw if link == Link() else link(raw, xp)
            accumulate(outputs.reshape(-1, means.shape[2]), weights[part], 0, totals)
            means[block, tile] = totals
        return means
