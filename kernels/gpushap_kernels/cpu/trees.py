"""The tree engine on the CPU: runs a schedule over rows, on a pool of threads."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu import interventional, tracing, walk
from gpushap_kernels.cpu.blocks import read_out
from gpushap_kernels.cpu.lanes import REGISTER_BYTES, aligned_zeros
from gpushap_kernels.cpu.patterns import run_patterns
from gpushap_kernels.cpu.permutes import permuted_bits
from gpushap_kernels.cpu.routing import encode, encode_blocks, predict
from gpushap_kernels.cpu.tables import run_tables
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.plans.interventional import InterventionalPlan
from gpushap_kernels.plans.readout import Readout
from gpushap_kernels.plans.runs import Runs
from gpushap_kernels.plans.schedule import Deferral, Machine, Plan, Rescale, Rows, Schedule, Section
from gpushap_kernels.plans.table_values import Tables
from gpushap_kernels.plans.tables import TablePlan
from gpushap_kernels.plans.walk import WalkPlan

_Work: TypeAlias = Plan | Tables
_LANES = {
    TablePlan: tracing.LANES,
    Tables: tracing.LANES,
    WalkPlan: walk.LANES,
    InterventionalPlan: interventional.LANES,
}
_BATCH_ROWS = 2048  # a plan passes through the cache once for each batch
_CACHED_ROW_BYTES = 2 << 20  # tables take more rows while those stay in the cache
_PATTERN_BATCH_ROWS = 8192  # pattern tables up to this many, while the rows are smaller than the tables
_BATCH_BYTES = 16 << 20
_FEW_ROWS = 4  # too few to share among threads, which take a section each
_SHARED_CYCLES = 1e7  # of working out those rows' entries: less does not pay for starting the threads
_TASK_CYCLES = 3e7  # enough to hide the hand-over to a thread
_LONGEST_CYCLES = 1.5e9  # Ctrl-C waits for a task


def machine(dtype: np.dtype[Any], threads: int) -> Machine:
    return Machine(dtype, REGISTER_BYTES, permuted_bits(dtype.itemsize), True, threads)


def explain(
    schedule: Schedule,
    readout: Readout,
    rows: Rows,
    threads: int,
    advance: Callable[[float], object],
    rescale: Rescale | None = None,
) -> Array:
    """The lines of the result, of shape (rows, entries). `advance` is told of progress, counted in rows."""
    shape = rows.n_rows, len(readout.start) - 1
    out = (np.empty if schedule.sections else np.zeros)(shape, schedule.dtype)
    whole_cost = sum(section.cost for section in schedule.sections)
    raw = (
        _sums_of_trees(schedule, rows, threads)
        if any(s.term is not None for s in schedule.sections)
        else None
    )
    tasks = [(section, section.deferred(rows.n_rows)) for section in schedule.sections if rows.n_rows]
    if threads > 1 and _shares_sections(tasks, rows.n_rows):
        matrix, spare = rows.matrix(0, rows.n_rows), max(threads // len(tasks), 1)
        plans = [(section, own.tables if own else section.plan()) for section, own in tasks]
        found = in_threads(
            lambda own: _add_up(schedule, *own, rescale, raw, spare, matrix, 0), plans, threads
        )
        for number, sums in enumerate(found):
            read_out(sums, readout, number > 0, out)
        advance(rows.n_rows)
        return out
    for number, (section, deferral) in enumerate(tasks):
        plan, cost = (deferral.tables, deferral.row_cost) if deferral else (section.plan(), section.cost)
        batch, task = _sizes(schedule, section, plan, cost, rows.n_rows, threads)
        add_up = functools.partial(
            _add_up, schedule, section, plan, rescale, raw, threads if rows.n_rows <= task else 1
        )

        def run(span: slice, add_up: Any = add_up, batch: int = batch, adds: bool = number > 0) -> int:
            matrix = rows.matrix(span.start, span.stop)
            for part in row_slices(len(matrix), batch):
                read_out(add_up(matrix[part], span.start + part.start), readout, adds, out[span][part])
            return len(matrix)

        for done in in_threads(run, row_slices(rows.n_rows, task), threads):
            advance(done * section.cost / whole_cost)
        del plan, add_up, run  # a section that is not kept must go before the next is built
    return out


def _shares_sections(tasks: list[tuple[Section, Deferral | None]], n_rows: int) -> bool:
    """Whether threads take a section each: the rows are too few to share, and their entries take long."""
    if n_rows > _FEW_ROWS or len(tasks) < 2 or not all(own or section.is_kept for section, own in tasks):
        return False
    return sum(own.call_cost + n_rows * own.row_cost for _, own in tasks if own) > _SHARED_CYCLES


def _sums_of_trees(schedule: Schedule, rows: Rows, threads: int) -> Array:
    trees, routing = schedule.game.trees, schedule.game.routing
    raw = np.empty((rows.n_rows, trees.n_outputs))

    def fill(span: slice) -> None:
        raw[span] = predict(trees, routing, encode(routing.columns, rows.matrix(span.start, span.stop)))

    size = min(_PATTERN_BATCH_ROWS, _BATCH_BYTES // (8 * trees.n_features) + 1)
    for _ in in_threads(fill, row_slices(rows.n_rows, size), threads):
        pass
    return raw


def _sizes(
    schedule: Schedule, section: Section, plan: _Work, cost: float, n_rows: int, threads: int
) -> tuple[int, int]:
    """The rows in one call of a kernel, and in one task of a thread."""
    game, lanes = schedule.game, _LANES[type(plan)]
    row_bytes = 12 * schedule.sums.size + 4 * len(game.routing.columns.feature)
    if isinstance(plan, WalkPlan):
        row_bytes += plan.slots * plan.points * schedule.dtype.itemsize
    if isinstance(plan, Tables):
        lanes, row_bytes = 1, row_bytes + plan.layout.targets.size * schedule.dtype.itemsize
        threads = 1 if n_rows * row_bytes <= _BATCH_BYTES else threads  # they share the trees of one batch
    if isinstance(plan, InterventionalPlan):
        lanes, row_bytes = 1, row_bytes + 2 * plan.codes.nbytes * (section.pairing is not None)
        row_bytes += (
            0
            if plan.keeps_outputs
            else 8 * len(plan.weights) * game.trees.n_outputs * schedule.sums.n_outputs
        )

    def in_lanes(count: float) -> int:
        return max(int(count) // lanes, 1) * lanes

    fair_share = -(-n_rows // (threads * lanes)) * lanes
    most: float = _BATCH_ROWS
    if isinstance(plan, TablePlan):
        most = max(most, _CACHED_ROW_BYTES / row_bytes)
        if not isinstance(plan.order, Runs):
            most = min(max(most, plan.entries.nbytes / row_bytes), _PATTERN_BATCH_ROWS)
    batch = in_lanes(min(most, _BATCH_BYTES / row_bytes, _LONGEST_CYCLES / cost, fair_share))
    wanted = min(_TASK_CYCLES / cost, _BATCH_BYTES / (8 * game.trees.n_features), fair_share / 4)
    return batch, max(int(wanted) // batch, 1) * batch


def _add_up(
    schedule: Schedule,
    section: Section,
    plan: _Work,
    rescale: Rescale | None,
    raw: Array | None,
    threads: int,
    matrix: Array,
    first: int,
) -> Array:
    """One section's sums for a batch of rows, of which the first has the number `first`."""
    game, lanes, n_rows = schedule.game, _LANES[type(plan)], len(matrix)
    columns, sets, blocks = game.routing.columns, game.routing.sets, -(-n_rows // lanes)
    if isinstance(plan, Tables):
        plan = plan.for_rows(encode(columns, matrix), threads)
    sums = aligned_zeros((blocks, schedule.sums.size + isinstance(plan, TablePlan), lanes), np.float64)
    if isinstance(plan, TablePlan):
        codes = encode_blocks(columns, matrix, lanes)
        if isinstance(plan.order, Runs):
            run_tables(plan, plan.order, sets, codes, n_rows, sums)
        else:
            run_patterns(plan, plan.order, sets, codes, n_rows, sums)
    elif isinstance(plan, WalkPlan) and len(plan.values):
        by_output = sums.reshape(blocks, -1, schedule.sums.n_outputs, lanes)
        walk.run_shared_walk(
            plan, sets, encode_blocks(columns, matrix, lanes), n_rows, game.columns, by_output
        )
    elif isinstance(plan, WalkPlan):
        walk.run_walk(plan, sets, encode_blocks(columns, matrix, lanes), sums)
    else:
        codes, mixing = encode(columns, matrix), np.ones((1, 1, game.trees.n_outputs, 1))
        if rescale is not None:
            own, others = slice(first, first + len(matrix)), slice(plan.first, plan.first + len(plan.weights))
            mixing = rescale(own, predict(game.trees, game.routing, codes), others, np)
        mixing = np.ascontiguousarray(mixing * plan.weights[:, None, None])
        codes = codes[:, None] if section.pairing is None else section.pairing(matrix)
        interventional.run_interventional(
            plan, schedule.sums, sets, np.ascontiguousarray(codes.T), mixing, sums
        )
    if rescale is not None and raw is not None and section.term is not None:
        own, factors = slice(first, first + n_rows), np.zeros(blocks * lanes)
        factors[:n_rows] = rescale(own, raw[own], section.term, np)
        sums *= factors.reshape(blocks, 1, lanes)
    return sums
