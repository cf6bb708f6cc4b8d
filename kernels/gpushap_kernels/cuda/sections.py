"""A schedule's sections on the device."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.contrast import pack_contrast, upload_forest
from gpushap_kernels.cuda.programs import Program, upload
from gpushap_kernels.cuda.readout import list_lines
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.cuda.tables import pack_tables
from gpushap_kernels.cuda.walk import pack_walk
from gpushap_kernels.plans.schedule import Plan, Schedule
from gpushap_kernels.plans.tables import TablePlan
from gpushap_kernels.plans.walk import WalkPlan


class Loaded(NamedTuple):
    plan: Plan
    cost: float
    program: Program
    listing: tuple[Any, ...]  # for `add_lines`


class Residence:
    """What one GPU keeps of a schedule between calls: its first sections, in up to half the free memory."""

    def __init__(self, schedule: Schedule) -> None:
        self._game, self._sums, self._dtype = schedule.game, schedule.sums, schedule.dtype
        self._sections, self._forests = schedule.sections, dict[int, tuple[Any, ...]]()
        self.router = Router(self._game.trees, self._game.routing)
        self.checked_rows = 0  # in the largest tile that the CPU has confirmed
        self._kept: list[Loaded] = []
        room = runtime.free_memory() // 2
        for section in self._sections:
            if not section.is_kept:
                break
            program = self._pack(section.plan())
            room -= program.nbytes
            if room < 0:
                break
            self._kept.append(self._load(section.plan(), section.cost, program))

    def rounds(self) -> Iterator[list[Loaded]]:
        """The sections in order: the kept ones together, and then each of the others, while it is needed."""
        if self._kept:
            yield list(self._kept)
        for section in self._sections[len(self._kept) :]:
            plan = section.plan()
            yield [self._load(plan, section.cost, self._pack(plan))]
            del plan

    def _pack(self, plan: Plan) -> Program:
        if isinstance(plan, TablePlan):
            return pack_tables(plan, self._sums)
        if isinstance(plan, WalkPlan):
            return pack_walk(plan, self._sums)
        shared = id(plan.parts)  # which the schedule's sections keep alive
        if shared not in self._forests:
            self._forests[shared] = upload_forest(plan, self._game, self._dtype)
        return pack_contrast(plan, self._forests[shared], self._sums, self._dtype)

    def _load(self, plan: Plan, cost: float, program: Program) -> Loaded:
        return Loaded(
            plan, cost, program.to_device(), upload(list_lines(program.sum_of_line, self._sums.size))
        )


_RESIDENCES: weakref.WeakKeyDictionary[Schedule, dict[int, Residence]] = weakref.WeakKeyDictionary()


def residence_of(schedule: Schedule) -> Residence:
    """On the current GPU. Its memory is released with the schedule."""
    by_device, device = _RESIDENCES.setdefault(schedule, {}), runtime.current_device()
    if device not in by_device:
        by_device[device] = Residence(schedule)
    return by_device[device]
