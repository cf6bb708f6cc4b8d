"""The entries of cluster tables: all of them, or just those that some rows select, with the same bits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.entries import Source, fill_entries
from gpushap_kernels.cpu.lanes import aligned_zeros
from gpushap_kernels.cpu.leaves import MOST_POINTS
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cpu.tracing import as_blocks, index_dtype
from gpushap_kernels.plans.clusters import PIECE, Cut
from gpushap_kernels.plans.game import END, ROOT, Game, Sums
from gpushap_kernels.plans.quadrature import beta_integrals, padded_rules
from gpushap_kernels.plans.tables import TablePlan, lay_out_tables

MOST_BITS, MOST_BITS_WITH_BACKGROUND = 2 * MOST_POINTS, 20  # of an index
_SPARE_NUMBERS = 256  # kernels read whole vectors, and so past the end
_TASK_STEPS = 50_000  # times rows: fewer do not pay for the hand-over to a thread


class Reference(NamedTuple):
    """A background, encoded."""

    codes: Array  # (columns, rows) int32
    weights: Array  # (rows,) float64, which are positive and sum to 1
    lines: Array | None = None  # (features, rows) float64: its values, for a forest with lookups


@dataclass(frozen=True, eq=False)
class Tables:
    """Makes the plans for the parts whose numbers are `chosen`."""

    game: Game
    sums: Sums
    cut: Cut
    chosen: Array
    dtype: np.dtype[Any]
    reference: Reference | None

    def in_full(self, threads: int) -> TablePlan:
        return self._filled(self.layout, self._no_rows, threads)

    def for_rows(self, codes: Array, threads: int) -> TablePlan:
        """`codes` has the shape (columns, rows), with at least one row."""
        start = np.arange(len(self.layout.start)) * codes.shape[1] * PIECE
        return self._filled(self.layout._replace(start=start, by_row=True), codes, threads)

    def weighted(self, weights: Array) -> "Tables":
        """For other weights of the background's rows."""
        assert self.reference is not None
        tables = replace(self, reference=self.reference._replace(weights=weights))
        vars(tables)["layout"] = self.layout
        return tables

    @cached_property
    def layout(self) -> TablePlan:
        return lay_out_tables(self.game, self.sums, self.cut, self.chosen, self.dtype.itemsize)

    @property
    def _no_rows(self) -> Array:
        return np.empty((len(self.game.routing.columns.feature), 0), np.int32)

    @cached_property
    def _source(self) -> Source:
        sums, reference = self.sums, self.reference
        codes, weights = reference[:2] if reference else (self._no_rows, np.empty(0))
        nobody, own = [sums.n_players], np.arange(sums.n_players)
        first = np.concatenate([own, np.repeat(own, np.diff(sums.pair_start)), [sums.n_players + 1]])
        second = np.concatenate([nobody * len(own), sums.partner, nobody])
        return Source(
            np.stack([first, second], axis=1).repeat(sums.n_outputs, axis=0),
            as_blocks(codes, index_dtype(self.layout)),
            np.array(weights),
            padded_rules(MOST_POINTS) if reference is None else beta_integrals(MOST_BITS_WITH_BACKGROUND),
        )

    def _filled(self, plan: TablePlan, codes: Array, threads: int) -> TablePlan:
        plan = plan._replace(entries=aligned_zeros((plan.start[-1] + _SPARE_NUMBERS,), self.dtype))
        by_row = np.array(codes.T, np.int32, order="C")
        source, events = self._source, 2 * self.game.parts[self.chosen][:, [ROOT, END]]

        def fill(parts: slice) -> None:
            clusters = slice(plan.part_start[parts.start], plan.part_start[parts.stop])
            fill_entries(plan, clusters, events[parts].copy(), self.game, source, by_row)

        tasks = min(4 * threads, len(plan.steps) * (codes.shape[1] or _TASK_STEPS // 1000) // _TASK_STEPS + 1)
        for _ in in_threads(fill, row_slices(len(events), -(-len(events) // tasks)), threads):
            pass
        return plan
