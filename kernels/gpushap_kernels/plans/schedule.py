"""Chooses the cheapest exact route for each tree, and cuts the work into sections that fit in memory.

The choice never depends on the rows, so a row gets the same bits in a batch of any size.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.plans.contrast import ContrastPlan, contrast_visits, plan_contrasts
from gpushap_kernels.plans.game import END, ROOT, Game, Sums, per_part
from gpushap_kernels.plans.table_values import Reference, plan_tables
from gpushap_kernels.plans.tables import MIN_ENTRIES, TablePlan, table_sizes
from gpushap_kernels.plans.walk import FIELDS, WalkPlan, plan_walk, walk_sizes

KEPT_BYTES = 640 << 20  # sections beyond this are built again for each batch
SECTION_BYTES = 128 << 20  # a single tree may be larger, but never its tables beyond MOST_TABLE_BYTES
MOST_TABLE_BYTES = 512 << 20
MOST_BITS = 20
# The rows over which the cost of building tables is spread. Against a background even the largest tables
# win in the end, and the smaller number keeps a call for a few rows from waiting on them.
TYPICAL_BATCH, TYPICAL_BATCH_WITH_BACKGROUND = 20_000, 4000
_MIXING_GAIN = 1.1

Plan: TypeAlias = TablePlan | WalkPlan | ContrastPlan
# (the rows, the sums of their trees (rows, outputs), the background rows, the array module) -> `mixing`,
# as `plans.contrast` has it, in float64 and without the background's weights
Rescale: TypeAlias = Callable[[slice, AnyArray, slice, Any], AnyArray]


class Rows(Protocol):
    @property
    def n_rows(self) -> int: ...

    def matrix(self, start: int, stop: int) -> AnyArray: ...


class Machine(NamedTuple):
    dtype: np.dtype[Any]
    fast_bits: int  # the widest table that the back end reads without scalar loads
    threads: int  # for building


@dataclass(eq=False)
class Section:
    build: Callable[[], Plan]
    cost: float  # roughly, in CPU cycles for a row
    is_kept: bool  # a back end may keep its own copy too
    _plan: Plan | None = None

    def plan(self) -> Plan:
        plan = self._plan or self.build()
        if self.is_kept:
            self._plan = plan
        return plan


@dataclass(frozen=True, eq=False)
class Schedule:
    """A row's result is the sum, in order, of what each section's sums give through the readout."""

    game: Game
    sums: Sums
    dtype: np.dtype[Any]
    sections: list[Section]


def make_schedule(
    game: Game, sums: Sums, machine: Machine, reference: Reference | None = None, rescaled: bool = False
) -> Schedule:
    """`rescaled`: the back end will be given a `Rescale`, which only the contrast walk can apply."""
    if not len(game.parts):
        return Schedule(game, sums, machine.dtype, [])
    table_cost, build_cost, table_bytes = _table_costs(game, sums, machine, reference)
    if reference is None:
        points, steps, coefficients = walk_sizes(game, sums)
        other_cost = steps * (0.3 + points * machine.dtype.itemsize / 16)
        walk_bytes = steps * FIELDS * 4 + coefficients * machine.dtype.itemsize
    else:
        players = per_part(game, game.paths.distinct, np.maximum)
        other_cost = (
            contrast_visits(game) * len(reference.weights) * (25 + 5 * players * bool(len(sums.partner)))
        )
    batch = TYPICAL_BATCH if reference is None else TYPICAL_BATCH_WITH_BACKGROUND
    by_table = _choose(
        np.where(table_bytes <= MOST_TABLE_BYTES, table_cost + build_cost / batch, np.inf), other_cost
    )
    if reference is None:  # the walk is never far behind, and is better than building tables again and again
        by_table &= np.cumsum(table_bytes * by_table) <= KEPT_BYTES // 2
    tabled, others = np.flatnonzero(by_table & (not rescaled)), np.flatnonzero(~by_table | rescaled)

    sections, held = [], 0.0

    def add(chosen: Array, size: Array, cost: Array, build: Callable[[Array], Plan]) -> None:
        nonlocal held
        for group in _groups(chosen, size):
            held += size[group].sum()
            sections.append(Section(functools.partial(build, group), cost[group].sum(), held <= KEPT_BYTES))

    dtype, threads = machine.dtype, machine.threads
    add(tabled, table_bytes, table_cost, lambda own: plan_tables(game, sums, own, dtype, reference, threads))
    if reference is None:
        add(others, walk_bytes, other_cost, lambda own: plan_walk(game, sums, own, dtype))
    elif len(others):
        for plan in plan_contrasts(game, others, reference, keeps_outputs=not rescaled):
            cost = other_cost[others].sum() * len(plan.weights) / len(reference.weights)
            sections.append(Section(functools.partial(ContrastPlan._make, plan), cost, True))
    return Schedule(game, sums, dtype, sections)


def _choose(table_cost: Array, other_cost: Array) -> Array:
    """Whether each part takes tables. A second route costs a pass and a compilation, so it must earn them."""
    bound = _MIXING_GAIN * np.minimum(table_cost, other_cost).sum()
    if min(table_cost.sum(), other_cost.sum()) <= bound:
        return np.full(len(table_cost), table_cost.sum() < other_cost.sum())
    return table_cost < other_cost


def _table_costs(
    game: Game, sums: Sums, machine: Machine, reference: Reference | None
) -> tuple[Array, Array, Array]:
    """For each part: the cycles to look a row up, the cycles to build the tables, and their bytes."""
    bits, count = table_sizes(game.paths, len(sums.partner))
    too_wide = per_part(game, bits, np.maximum) > MOST_BITS
    size = np.where(count > 0, np.maximum(2.0 ** np.minimum(bits, MOST_BITS), MIN_ENTRIES), 0)
    itemsize = machine.dtype.itemsize
    lookup = np.where(bits <= machine.fast_bits, itemsize * (0.025 + size * itemsize / 8192), 1.5 + bits / 8)
    counting = 0 if reference is None else 1.0 * len(reference.weights) * (count > 0)
    return (
        per_part(game, count * lookup) + 0.15 * (game.parts[:, END] - game.parts[:, ROOT]),
        per_part(game, size * (24 * count + bits * bits) + counting),
        np.where(too_wide, 2.0 * MOST_TABLE_BYTES, per_part(game, size * count * itemsize)),
    )


def _groups(chosen: Array, size: Array) -> Iterator[Array]:
    """Runs of parts of about SECTION_BYTES each."""
    if len(chosen):
        section = np.cumsum(size[chosen]) // SECTION_BYTES
        yield from np.split(chosen, np.flatnonzero(np.diff(section)) + 1)
