"""The tree engine on a GPU: runs a schedule over rows, in tiles that fit the device's memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime, transfer
from gpushap_kernels.cuda.cross_check import cross_check
from gpushap_kernels.cuda.interventional import mixing_arguments
from gpushap_kernels.cuda.programs import NO_ROOM, THREADS, Tile, upload
from gpushap_kernels.cuda.readout import add_lines, read_out
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.cuda.sections import Loaded, residence_of
from gpushap_kernels.cuda.tables import ROWS
from gpushap_kernels.plans.interventional import InterventionalPlan
from gpushap_kernels.plans.readout import Readout
from gpushap_kernels.plans.schedule import Machine, Rescale, Rows, Schedule
from gpushap_kernels.plans.tables import TablePlan

MOST_ROWS = 1 << 18  # in a tile: the codes of a narrow table then stay in the L2 cache
_WARP = 32
_BLOCK_ROWS = ROWS * THREADS  # the most that a block of any kernel takes
_TILE_BYTES = 4 << 30
_PINNED_BYTES = 16 << 20  # for a tile
MOST_THREADS = 8  # for host rows, and never fewer than two, so that copies and kernels overlap
_LONGEST_CYCLES = 4e11  # of one CPU core: Ctrl-C waits for a tile
_MIXING_COPIES = 10  # the temporaries of a `Rescale`
_RECHECK_GROWTH = 16  # a first batch of one row says little of later, larger ones


def machine(dtype: np.dtype[Any], threads: int) -> Machine:
    return Machine(dtype, register_bytes=32, permuted_bits=0, shares_walks=False, threads=threads)


def explain(
    schedule: Schedule,
    readout: Readout,
    rows: Rows,
    threads: int,
    advance: Callable[[float], object],
    rescale: Rescale | None = None,
) -> AnyArray:
    """As `cpu.trees.explain`, with the result on the side where the rows are."""
    on_device, shape = runtime.is_device_array(rows.matrix(0, 0)), (rows.n_rows, len(readout.start) - 1)
    xp, carriers = (runtime.xp(), 1) if on_device else (np, min(max(threads, 2), MOST_THREADS))
    if on_device:
        advice = "explain fewer rows or pairs at a time, or pass host arrays"
        runtime.require_room(math.prod(shape) * schedule.dtype.itemsize, "the result", advice)
    if not schedule.sections or 0 in shape:
        return xp.zeros(shape, schedule.dtype)

    out, home, map_on_device = xp.empty(shape, schedule.dtype), residence_of(schedule), upload(readout)
    whole_cost, checked_rows, adds = sum(section.cost for section in schedule.sections), 0, False

    def finish(work: _Round, adds: bool, done: transfer.Done) -> int:
        nonlocal checked_rows
        if done.span.start == 0 and len(done.matrix) > _RECHECK_GROWTH * home.checked_rows:
            cross_check(work.as_schedule(), readout, rescale, done)
            checked_rows = max(checked_rows, len(done.matrix))
        out[done.span] = out[done.span] + done.result if adds else done.result
        return len(done.matrix)

    for sections in home.rounds(rows, threads):
        work = _Round(schedule, home.router, sections, map_on_device, rescale)
        job = (
            rows,
            row_slices(rows.n_rows, work.tile_rows(on_device, carriers)),
            work.compute,
            partial(finish, work, adds),
        )
        for count in transfer.in_place(*job) if on_device else transfer.round_trip(*job, carriers):
            advance(count * work.cost / whole_cost)
        adds = True
        del sections, work, job  # a section that is not kept must go before the next is loaded
    home.checked_rows = max(home.checked_rows, checked_rows)
    if on_device:
        runtime.synchronize()
    return out


@dataclass(frozen=True)
class _Round:
    """Sections that are on the device together."""

    schedule: Schedule
    router: Router
    sections: list[Loaded]
    readout: tuple[Any, ...]
    rescale: Rescale | None

    @property
    def cost(self) -> float:
        return sum(loaded.section.cost for loaded in self.sections)

    def as_schedule(self) -> Schedule:
        return replace(self.schedule, sections=[loaded.section for loaded in self.sections])

    def tile_rows(self, on_device: bool, carriers: int) -> int:
        game = self.schedule.game
        copied = 8 * game.trees.n_features + (len(self.readout[0]) - 1) * self.schedule.dtype.itemsize
        held = 4 * len(game.routing.columns.feature) + 8 * (self.schedule.sums.size + game.trees.n_outputs)
        # Each carrier's stream has a tile and a pool of its own, and scratch comes in whole blocks.
        row_bytes = max(carriers, 2) * (2 * copied + held + max(map(self._section_bytes, self.sections)))
        runtime.require_room(_BLOCK_ROWS * row_bytes, "the smallest batch of rows", NO_ROOM)
        limits = [
            min(0.9 * runtime.free_memory(), _TILE_BYTES) / row_bytes,
            _LONGEST_CYCLES / carriers / self.cost,
        ]
        limits += [] if on_device else [_PINNED_BYTES / copied]
        return min(max(int(min(limits)) // _BLOCK_ROWS, 1) * _BLOCK_ROWS, MOST_ROWS)

    def _section_bytes(self, section: Loaded) -> int:
        plan, size = section.plan, section.program.row_bytes
        if isinstance(plan, InterventionalPlan):
            size += 2 * plan.codes.nbytes * (section.section.pairing is not None)
            cells = len(plan.weights) * self.schedule.game.trees.n_outputs * (self.rescale is not None)
            size += 8 * cells * (_MIXING_COPIES + 3 * self.schedule.sums.n_outputs)
        return size

    def compute(self, matrix: AnyArray, span: slice) -> AnyArray:
        n_rows = len(matrix)
        tile = Tile(self.router.encode(matrix, runtime.blocks(n_rows, _WARP) * _WARP), self.router.sets)
        raw = None if self.rescale is None else self.router.predict(tile.codes)[:n_rows]
        out = runtime.xp().empty((n_rows, len(self.readout[0]) - 1), self.schedule.dtype)
        for number, section in enumerate(self.sections):
            own, term, pairing = tile, section.section.term, section.section.pairing
            if pairing is not None:
                pitch = tile.codes.shape[1]
                paired = pairing(np.pad(runtime.to_host(matrix), [(0, pitch - n_rows), (0, 0)], "edge"))
                own = Tile(runtime.to_device(paired.reshape(-1, pitch)), tile.sets)
            lines = section.program.run(own, *self._last_arguments(section, span, raw))
            sums = add_lines(lines, section.listing, n_rows)
            if self.rescale is not None and term is not None:
                sums[:, :n_rows] *= self.rescale(span, raw, term, runtime.xp())
            read_out(sums, self.readout, number > 0, out)
            del own, lines, sums
        return out

    def _last_arguments(self, section: Loaded, span: slice, raw: AnyArray) -> tuple[Any, ...]:
        plan, xp = section.plan, runtime.xp()
        if isinstance(plan, TablePlan):
            return (np.int32(span.start),)
        if not isinstance(plan, InterventionalPlan):
            return ()
        if self.rescale is None:
            mixing = xp.ones((1, 1, self.schedule.game.trees.n_outputs, 1))
        else:
            mixing = self.rescale(span, raw, slice(plan.first, plan.first + len(plan.weights)), xp)
        weighted = mixing * xp.asarray(plan.weights)[:, None, None]
        return mixing_arguments(weighted, span.stop - span.start, section.section.pairing is not None)
