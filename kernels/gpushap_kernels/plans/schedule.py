"""Chooses the cheapest exact route for each tree, and cuts the work into sections that fit in memory.

The choice never depends on the rows, so a row gets the same bits in a batch of any size. The number of rows
decides only whether a section's tables are built whole, which changes no entry. Costs are in CPU cycles.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.plans.clusters import LEAF_ENTRY, PIECE, Clusters, Subtrees
from gpushap_kernels.plans.game import END, OUTPUT, ROOT, Game, Sums, per_part
from gpushap_kernels.plans.interventional import (
    InterventionalPlan,
    interventional_visits,
    plan_interventional,
)
from gpushap_kernels.plans.joints import Pairing, has_joints, plan_joints
from gpushap_kernels.plans.table_values import MOST_BITS, MOST_BITS_WITH_BACKGROUND, Reference, Tables
from gpushap_kernels.plans.tables import TablePlan
from gpushap_kernels.plans.walk import FIELDS, WalkPlan, plan_walk, walk_sizes

KEPT_BYTES = 640 << 20  # sections beyond this are built again for each batch
SECTION_BYTES = 128 << 20  # a single tree may be larger, but never its tables beyond MOST_TABLE_BYTES
MOST_TABLE_BYTES = 512 << 20
# Larger tables are built only for a call that pays for them by itself. Without a background, small calls have
# less to spare, and so they add up towards the first section too.
SMALL_BYTES = 128 << 20
# The rows over which the cost of building tables is spread. Against a background even the largest tables
# win in the end, and in choosing a route the smaller number keeps a modest call from waiting on them.
TYPICAL_BATCH, TYPICAL_BATCH_WITH_BACKGROUND = 20_000, 4000
_MIXING_GAIN = 1.1
# With more players than this, few cluster tables share their sums. Runs are short, and cost this much more.
_SHARING_PLAYERS, _SHORT_RUNS = 4 * PIECE, 1.3
_JOINT_COST = 4  # times that of a walk through plain splits

Plan: TypeAlias = TablePlan | WalkPlan | InterventionalPlan
# (the rows, the sums of their trees (rows, outputs), the background rows, the array module) -> `mixing`,
# as `plans.interventional` has it, in float64 and without the background's weights. Given a `Term`'s number
# in place of the background rows, it gives each row's factor for that term.
Rescale: TypeAlias = Callable[[slice, AnyArray, slice | int, Any], AnyArray]


class Term(NamedTuple):
    """Weights for the background. A row's factors times the terms' weights add up to its mixing."""

    raw_output: int
    output: int  # of the result
    weights: Array  # as in `Reference`


class Rows(Protocol):
    @property
    def n_rows(self) -> int: ...

    def matrix(self, start: int, stop: int) -> AnyArray: ...


class Machine(NamedTuple):
    dtype: np.dtype[Any]
    register_bytes: int  # which the walk's cost depends on
    permuted_bits: int  # the widest look-up that it does with permutes, or 0
    shares_walks: bool  # it runs one walk for all of a tree's value columns
    threads: int  # for building


@dataclass(eq=False)
class Deferral:
    """Tables whose entries are worked out for each call's rows, until building them all would have paid."""

    tables: Tables
    whole_cost: float
    call_cost: float
    row_cost: float
    accrues: bool  # earlier calls count too
    spent: float = 0

    def serves(self, n_rows: int) -> bool:
        cost = self.spent + self.call_cost + n_rows * self.row_cost
        self.spent = cost * self.accrues
        return cost < self.whole_cost


@dataclass(eq=False)
class Section:
    build: Callable[[], Plan]
    cost: float  # for a row
    is_kept: bool  # a back end may keep its own copy too
    deferral: Deferral | None = None
    term: int | None = None  # whose factors multiply its sums
    pairing: Pairing | None = None
    _plan: Plan | None = None

    def plan(self) -> Plan:
        plan = self._plan or self.build()
        if self.is_kept:
            self._plan, self.deferral = plan, None
        return plan

    def deferred(self, n_rows: int) -> Deferral | None:
        """How to serve a call of that many rows without `plan`, if that is cheaper. Ask once for a call."""
        deferral = self.deferral
        return deferral if deferral and deferral.serves(n_rows) else None


@dataclass(frozen=True, eq=False)
class Schedule:
    """A row's result is the sum, in order, of what each section's sums give through the readout."""

    game: Game
    sums: Sums
    dtype: np.dtype[Any]
    sections: list[Section]


def make_schedule(
    game: Game,
    sums: Sums,
    machine: Machine,
    reference: Reference | None = None,
    rescaled: bool = False,
    terms: Sequence[Term] = (),
) -> Schedule:
    """`rescaled`: the back end will be given a `Rescale`. Tables can apply one only by `terms`."""
    if not len(game.parts):
        return Schedule(game, sums, machine.dtype, [])
    dtype, threads, has_background = machine.dtype, machine.threads, reference is not None
    sections: list[Section] = []
    held, others = 0.0, np.arange(len(game.parts))
    if reference is None:
        shared = machine.shares_walks and game.columns > 1
        points, steps, coefficients = walk_sizes(game, sums)
        other_cost = game.columns * steps * (0.3 + 4 * points * dtype.itemsize / machine.register_bytes)
        walk_bytes = (steps * FIELDS * 4 + coefficients * dtype.itemsize) * (1 if shared else game.columns)
    else:
        players = per_part(game, game.paths.distinct, np.maximum) * bool(len(sums.partner))
        other_cost = game.columns * interventional_visits(game) * len(reference.weights) * (25 + 5 * players)

    is_joint = has_joints(game) if game.joints else np.zeros(len(others), bool)
    if terms or not rescaled:
        subtrees = Subtrees(game, sums, MOST_BITS_WITH_BACKGROUND if has_background else MOST_BITS)
        raw = game.parts[:, OUTPUT]
        copies = np.bincount([term.raw_output for term in terms])[raw] if terms else np.ones(len(raw))
        clusters, costs, spread = _cheapest_tables(game, subtrees, machine, reference, other_cost / copies)
        by_table = _choose(np.where(is_joint, np.inf, spread * copies), other_cost)
        if not has_background:  # the walk is never far behind, and is better than building again and again
            by_table &= np.cumsum(np.where(by_table, costs.nbytes, 0)) <= KEPT_BYTES // 2
        others, is_small = np.flatnonzero(~by_table), (costs.nbytes * copies)[by_table].sum() <= SMALL_BYTES
        by_output = np.argsort(raw, kind="stable")  # so that neighbours share their sums
        cut = subtrees.describe(clusters) if by_table.any() else None
        chosen = by_output[by_table[by_output]]
        for lot in np.split(chosen, np.flatnonzero(np.diff(raw[chosen])) + 1) if terms else [chosen]:
            for group in _groups(lot, costs.nbytes):
                assert cut is not None
                own = _TableCosts(*(each[group].sum() for each in costs))
                for term, tables in _by_term(Tables(game, sums, cut, group, dtype, reference), terms):
                    accrues, held = (
                        is_small or (not has_background and not sections),
                        held + float(own.nbytes),
                    )
                    deferral = Deferral(tables, own.whole, own.call, own.row, accrues)
                    build = functools.partial(tables.in_full, threads)
                    sections.append(Section(build, own.look_up, held <= KEPT_BYTES, deferral, term))

    if reference is None:
        for group in _groups(others, walk_bytes):
            held += walk_bytes[group].sum()
            walk = functools.partial(plan_walk, game, sums, group, dtype, shared)
            sections.append(Section(walk, other_cost[group].sum(), held <= KEPT_BYTES))
    else:
        plain, joint = others[~is_joint[others]], np.flatnonzero(is_joint)
        walks: list[tuple[InterventionalPlan, Pairing | None]] = []
        if len(plain):
            walks += [(plan, None) for plan in plan_interventional(game, plain, reference, not rescaled)]
        if len(joint):
            walks += plan_joints(game, joint, reference, not rescaled)
        for plan, pairing in walks:
            cost = other_cost[joint].sum() * _JOINT_COST if pairing else other_cost[plain].sum()
            cost *= len(plan.weights) / len(reference.weights)
            sections.append(
                Section(functools.partial(InterventionalPlan._make, plan), cost, True, pairing=pairing)
            )
    return Schedule(game, sums, dtype, sections)


def _by_term(tables: Tables, terms: Sequence[Term]) -> list[tuple[int | None, Tables]]:
    """If there are terms, the tables' parts must have one raw output."""
    if not terms:
        return [(None, tables)]
    parts = tables.game.parts.copy()
    own = [number for number, term in enumerate(terms) if term.raw_output == parts[tables.chosen[0], OUTPUT]]
    parts[:, OUTPUT] = terms[own[0]].output
    tables = replace(tables, game=replace(tables.game, parts=parts))
    return [(number, tables.weighted(terms[number].weights)) for number in own]


def _choose(table_cost: Array, other_cost: Array) -> Array:
    """Whether each part takes tables. A second route costs a pass and a compilation, so it must earn them."""
    bound = _MIXING_GAIN * np.minimum(table_cost, other_cost).sum()
    if min(table_cost.sum(), other_cost.sum()) <= bound:
        return np.full(len(table_cost), table_cost.sum() < other_cost.sum())
    return table_cost < other_cost


class _TableCosts(NamedTuple):
    look_up: Any  # of a row
    whole: Any  # of building every entry
    call: Any  # of building some rows' entries: this once,
    row: Any  # and this for each row
    nbytes: Any


def _cheapest_tables(
    game: Game, subtrees: Subtrees, machine: Machine, reference: Reference | None, other_cost: Array
) -> tuple[Clusters, _TableCosts, Array]:
    """The cut, for cluster tables or for pattern tables, with its costs and each part's for a typical row."""
    choices = []
    for permuted_bits in sorted({0, machine.permuted_bits}):
        cut = subtrees.cheapest_cut(TYPICAL_BATCH, permuted_bits, machine.dtype.itemsize)
        costs = _table_costs(game, cut, machine.dtype, reference)
        typical = costs.look_up + costs.whole / TYPICAL_BATCH
        choices.append((cut, costs, np.where(costs.nbytes <= MOST_TABLE_BYTES, typical, np.inf)))
    runs = _SHORT_RUNS if len(game.players) > _SHARING_PLAYERS else 1
    cut, costs, typical = min(
        choices, key=lambda own: np.minimum(own[2] * (1 if own[0].permuted_bits else runs), other_cost).sum()
    )
    if reference is not None:
        typical += costs.whole / TYPICAL_BATCH_WITH_BACKGROUND - costs.whole / TYPICAL_BATCH
    return cut, costs, typical


def _table_costs(game: Game, cut: Clusters, dtype: np.dtype[Any], reference: Reference | None) -> _TableCosts:
    """For each part. One with a path that no cluster holds has infinitely many bytes."""
    roots, others = cut.root, 0 if reference is None else len(reference.weights)
    size, tables, leaves = cut.size, cut.tables, cut.leaves
    part = np.searchsorted(game.parts[:, END], roots, side="right")

    def total(each: Array) -> Array:
        return np.bincount(part, each, len(game.parts))

    # Half a cluster's own bits are about those that a leaf adds to the bits above it.
    bits = np.minimum(np.log2(size), game.paths.distinct[roots] / 2 + np.log2(size) / 2 + 0.5)
    distinct = np.minimum(others, 2**bits)
    pattern = 40 * np.minimum(1.5**bits, others * 0.6**bits + 1) if others else 10 * bits
    tally = 2 * others + 5 * leaves * np.minimum(others, size)
    numbers = cut.n_slots if cut.permuted_bits else tables * PIECE
    n_nodes = game.parts[:, END] - game.parts[:, ROOT]
    return _TableCosts(
        total(game.columns * cut.look_up_cost(dtype.itemsize)) + 0.1 * n_nodes,
        total(game.columns * cut.entry_cost + leaves * tables * 2**bits * pattern + tally),
        total(leaves * (100 + 150 * tables) + tally),
        total(tables * (game.columns * (30 + LEAF_ENTRY * leaves) + leaves * (10 * bits + distinct))),
        np.where(
            2 * total(leaves) - 1 == n_nodes, total(numbers * size) * game.columns * dtype.itemsize, np.inf
        ),
    )


def _groups(chosen: Array, size: Array) -> Iterator[Array]:
    """Runs of parts of about SECTION_BYTES each."""
    if len(chosen):
        section = np.cumsum(size[chosen]) // SECTION_BYTES
        yield from np.split(chosen, np.flatnonzero(np.diff(section)) + 1)
