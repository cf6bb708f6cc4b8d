"""A schedule's sections on the device."""

import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.cpu.routing import encode
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.interventional import pack_interventional, upload_forest
from gpushap_kernels.cuda.programs import Program, upload
from gpushap_kernels.cuda.readout import list_lines
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.cuda.tables import pack_tables
from gpushap_kernels.cuda.walk import pack_walk
from gpushap_kernels.plans.schedule import SECTION_BYTES, Deferral, Plan, Rows, Schedule, Section
from gpushap_kernels.plans.tables import TablePlan
from gpushap_kernels.plans.walk import WalkPlan


class Loaded(NamedTuple):
    plan: Plan
    section: Section  # the same work, for the CPU
    program: Program
    listing: tuple[Any, ...]  # for `add_lines`


class Residence:
    """What one GPU keeps of a schedule between calls: its first sections, in up to half the free memory."""

    def __init__(self, schedule: Schedule) -> None:
        self._game, self._sums, self._dtype = schedule.game, schedule.sums, schedule.dtype
        self._sections, self._forests = schedule.sections, dict[int, tuple[Any, ...]]()
        self.router = Router(self._game.trees, self._game.routing)
        self.checked_rows = 0  # in the largest tile that the CPU has confirmed
        self._kept: dict[int, Loaded] = {}
        self._layouts: dict[int, Loaded] = {}  # of tables that are deferred
        self._room = runtime.free_memory() // 2

    def rounds(self, rows: Rows, threads: int) -> Iterator[list[Loaded]]:
        """The sections in order: the first ones together, as far as they are kept, and then one at a time."""
        together: list[Loaded] | None = []
        for number, section in enumerate(self._sections):
            if together and not (section.is_kept and (number in self._kept or self._room > 0)):
                yield together
                together = None
            loaded = self._kept.get(number) or self._load(number, section, rows, threads)
            if together is not None and (number in self._kept or number in self._layouts):
                together.append(loaded)
            else:
                yield [*(together or ()), loaded]
                together = None
            del loaded
        if together:
            yield together

    def _load(self, number: int, section: Section, rows: Rows, threads: int) -> Loaded:
        deferral = section.deferred(rows.n_rows)
        if (
            deferral
            and rows.n_rows * deferral.tables.layout.targets.size * self._dtype.itemsize <= SECTION_BYTES
        ):
            return self._load_for_rows(number, section, deferral, rows, threads)
        self._layouts.pop(number, None)
        plan = section.plan()
        program = self._pack(plan)
        if isinstance(plan, TablePlan):
            program = program.extended(plan.entries, np.int32(0))
        loaded = self._on_device(plan, replace(section, build=lambda: plan, deferral=None), program)
        self._room -= program.nbytes if section.is_kept else 0
        if section.is_kept and self._room >= 0:
            self._kept[number] = loaded
        return loaded

    def _load_for_rows(
        self, number: int, section: Section, deferral: Deferral, rows: Rows, threads: int
    ) -> Loaded:
        """With just the entries of these rows, which the host works out."""
        tables = deferral.tables
        if (layout := self._layouts.get(number)) is None:
            on_cpu = replace(section, deferral=replace(deferral, whole_cost=math.inf))
            layout = self._layouts[number] = self._on_device(tables.layout, on_cpu, self._pack(tables.layout))
        codes = encode(self._game.routing.columns, runtime.to_host(rows.matrix(0, rows.n_rows)))
        entries = upload((tables.for_rows(codes, threads).entries, np.int32(rows.n_rows)))
        return layout._replace(program=layout.program.extended(*entries))

    def _pack(self, plan: Plan) -> Program:
        if isinstance(plan, TablePlan):
            return pack_tables(plan, self._sums, self._dtype)
        if isinstance(plan, WalkPlan):
            return pack_walk(plan, self._sums)
        shared = id(plan.parts)  # which the schedule's sections keep alive
        if shared not in self._forests:
            self._forests[shared] = upload_forest(plan, self._dtype)
        return pack_interventional(plan, self._forests[shared], self._sums, self._dtype)

    def _on_device(self, plan: Plan, section: Section, program: Program) -> Loaded:
        listing = list_lines(program.sum_of_line, self._sums.size)
        return Loaded(plan, section, program.to_device(), upload(listing))


_RESIDENCES: weakref.WeakKeyDictionary[Schedule, dict[int, Residence]] = weakref.WeakKeyDictionary()


def residence_of(schedule: Schedule) -> Residence:
    """On the current GPU. Its memory is released with the schedule."""
    by_device, device = _RESIDENCES.setdefault(schedule, {}), runtime.current_device()
    if device not in by_device:
        by_device[device] = Residence(schedule)
    return by_device[device]
