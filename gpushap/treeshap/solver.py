"""Stands between a table's players and the tree engine of either back end, and keeps its plans."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpushap.data.table import Table
from gpushap.models.forest import Forest
from gpushap.results.building import require_range
from gpushap.runtime.arrays import on_host
from gpushap.runtime.memory import require_memory
from gpushap.runtime.settings import Settings
from gpushap.treeshap.combinations import cast_players, shared_pairs, shares_of_pairs
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime
from gpushap_kernels.plans.game import cover_mean, make_game, make_sums
from gpushap_kernels.plans.joints import joint_pairs
from gpushap_kernels.plans.lookups import Lookup
from gpushap_kernels.plans.paths import interacting_players
from gpushap_kernels.plans.readout import Readout, list_readout, mapped_readout, matrix_readout
from gpushap_kernels.plans.schedule import Rescale, Schedule, Term, make_schedule
from gpushap_kernels.plans.table_values import Reference

_NO_PAIRS = np.empty((0, 2), np.int64)
_RANKING_CELLS = 1 << 24
_SMALLER_JOB = "explain fewer rows at a time, or stream them to a folder with `gpushap explain`"


@dataclass(frozen=True)
class Job:
    """Consecutive rows of a table, and what to do while they are explained."""

    table: Table
    span: slice
    advance: Callable[[float], object]
    rescale: Rescale | None  # counts rows as the table does
    device: str  # which computes
    on_device: bool  # where the result is wanted

    @property
    def n_rows(self) -> int:
        return self.span.stop - self.span.start

    def matrix(self, start: int, stop: int) -> AnyArray:
        """The GPU engine leaves its result on the side where it finds the rows."""
        rows = self.table.matrix(self.span.start + start, self.span.start + stop)
        return runtime.to_device(rows) if self.on_device and self.device == "cuda" else on_host(rows)

    def mixing(self, rows: slice, *others: Any) -> AnyArray:
        assert self.rescale is not None
        return self.rescale(slice(self.span.start + rows.start, self.span.start + rows.stop), *others)


class Solver:
    """For one arrangement of columns into players. Pairs and results are in terms of those players.

    `rescaled_outputs` is the number of outputs if jobs will rescale the raw ones, and otherwise None.
    """

    def __init__(
        self,
        forest: Forest,
        n_players: int,
        player_of_feature: Array,
        reference: Reference | None,
        rescaled_outputs: int | None,
        settings: Settings,
        lookups: Sequence[Lookup] = (),
        terms: Sequence[Term] = (),
    ) -> None:
        self._reference, self._settings, self._terms, self._count = reference, settings, terms, n_players
        player_of_feature, joints, self._shares = cast_players(
            lookups, player_of_feature, n_players, reference is not None
        )
        n_players = n_players if self._shares is None else self._shares.shape[1]
        self._rescaled, self._n_outputs = rescaled_outputs is not None, rescaled_outputs or forest.n_outputs
        # The game numbers a player by its first feature, so the order of the columns changes no bit.
        leader = np.full(n_players, len(player_of_feature))
        np.minimum.at(leader, player_of_feature, np.arange(len(player_of_feature)))
        self._game = make_game(
            forest.trees, forest.routing, leader[player_of_feature], not self._rescaled, joints
        )
        self._place = player_of_feature[self._game.players].astype(np.int64)
        self._slot = np.full(n_players, -1)
        self._slot[self._place] = np.arange(len(self._place))
        self._latest: tuple[Array, Schedule] | None = None

    def values(self, job: Job) -> AnyArray:
        """(rows, players, outputs)"""
        return self._run(*self._plain, job, (self._count,), _SMALLER_JOB)

    def matrices(self, job: Job) -> AnyArray:
        """(rows, players, players, outputs)"""
        size = self._count
        advice = f"ask for the strongest pairs (interactions=20) or a list of pairs, or {_SMALLER_JOB}"
        self._require_room(job, (size, size), advice)
        return self._run(*self._of_matrix(None), job, (size, size), advice)

    def _of_matrix(self, pairs: Array | None) -> tuple[Schedule, Readout]:
        """For the whole matrix or, where players share credit, for the values and those pairs."""
        schedule = self._schedule_for(self._possible)
        readout = matrix_readout(self._game, schedule.sums, self._place, len(self._slot))
        if self._shares is None:
            return schedule, readout
        return schedule, mapped_readout(readout, shares_of_pairs(self._shares, pairs), schedule.sums)

    def values_and_pairs(self, job: Job, pairs: Array) -> tuple[AnyArray, AnyArray]:
        """(rows, players, outputs) and (rows, pairs, outputs)"""
        plan = self._of_list(pairs) if self._shares is None else self._of_matrix(pairs)
        both = self._run(*plan, job, (self._count + len(pairs),), f"ask for fewer pairs, or {_SMALLER_JOB}")
        return both[:, : self._count], both[:, self._count :]

    def _of_list(self, pairs: Array) -> tuple[Schedule, Readout]:
        n = len(self._place)
        low, high = np.sort(self._slot[pairs], axis=1).T
        is_possible = (low >= 0) & np.isin(low * n + high, self._possible @ [n, 1])
        keys, rank = np.unique((low * n + high)[is_possible], return_inverse=True)
        slots = np.append(self._slot, np.full(len(pairs), -1))
        slots[len(self._slot) :][is_possible] = n + rank
        schedule = self._schedule_for(np.stack(np.divmod(keys, max(n, 1)), axis=1))
        return schedule, list_readout(self._game, schedule.sums, slots)

    def interacting_pairs(self) -> Array:
        pairs = np.unique(np.sort(self._place[self._possible], axis=1), axis=0)
        return pairs if self._shares is None else shared_pairs(self._shares, pairs)

    def pair_blocks(self, job: Job, cells: int) -> Iterator[tuple[slice, AnyArray, AnyArray]]:
        """Values and all interacting pairs, about `cells` numbers at a time, on the computing side."""
        pairs = self.interacting_pairs()
        size = max(cells // ((len(pairs) + self._count) * self._n_outputs), 1)
        for span in row_slices(job.n_rows, size):
            yield span, *self.values_and_pairs(replace(job, span=span, on_device=job.device == "cuda"), pairs)

    def strongest_pairs(self, job: Job, count: int) -> Array:
        """By the mean magnitude over the job's rows and the outputs, strongest first."""
        pairs = self.interacting_pairs()
        strength = np.zeros(len(pairs))
        for _, _, block in self.pair_blocks(job, _RANKING_CELLS):
            strength += on_host(abs(block).sum((0, 2), np.float64))
        return pairs[np.argsort(-strength, kind="stable")[:count]]

    @functools.cached_property
    def cover_mean(self) -> Array:
        return cover_mean(self._game)

    @functools.cached_property
    def _possible(self) -> Array:
        pairs = interacting_players(self._game.paths)
        if not self._game.joints:
            return pairs
        return np.unique(np.vstack([pairs, joint_pairs(self._game)]), axis=0)

    @functools.cached_property
    def _plain(self) -> tuple[Schedule, Readout]:
        schedule = self._make_schedule(_NO_PAIRS)
        readout = list_readout(self._game, schedule.sums, self._slot)
        return schedule, readout if self._shares is None else mapped_readout(
            readout, self._shares, schedule.sums
        )

    def _schedule_for(self, pairs: Array) -> Schedule:
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], pairs):
            latest = self._latest = pairs, self._make_schedule(pairs)
        return latest[1]

    @property
    def _engine(self) -> Any:
        return importlib.import_module(f"gpushap_kernels.{self._settings.device}.trees")

    def _make_schedule(self, pairs: Array) -> Schedule:
        sums = make_sums(len(self._place), self._n_outputs, pairs)
        machine = self._engine.machine(self._settings.dtype, self._settings.threads)
        return make_schedule(self._game, sums, machine, self._reference, self._rescaled, self._terms)

    def _require_room(self, job: Job, shape: tuple[int, ...], advice: str) -> None:
        if not (job.on_device and job.device == "cuda"):
            require_memory((job.n_rows, *shape, self._n_outputs), self._settings.dtype, advice)

    def _run(
        self, schedule: Schedule, readout: Readout, job: Job, shape: tuple[int, ...], advice: str
    ) -> AnyArray:
        self._require_room(job, shape, advice)
        rescale = job.mixing if self._rescaled else None
        lines = self._engine.explain(schedule, readout, job, self._settings.threads, job.advance, rescale)
        if self._settings.dtype == np.float32 and not 1e-30 < self._game.scale < 1e30:
            require_range(lines, self._game.scale)
        lines = runtime.to_device(lines) if job.on_device else lines
        return lines.reshape(job.n_rows, *shape, self._n_outputs)
