"""Runs an `InterventionalPlan`, one row at a time and in float64."""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import item
from gpushap_kernels.cpu.routing import goes_left
from gpushap_kernels.jit import allocating_kernel, helper
from gpushap_kernels.plans.game import OUTPUT, ROOT, VALUE_COLUMN, Sums, pair_slot
from gpushap_kernels.plans.interventional import FIELDS, LEFT, PLAYER, InterventionalPlan
from gpushap_kernels.plans.routing import COLUMN, LOW, WIDTH

LANES = 16  # only for the layout of codes and sums
FREE, PRESENT, ABSENT = range(3)


class _Forks(NamedTuple):
    state: Array  # for each player
    player: Array  # this and the following: for each fork on the current path
    other: Array  # the child that the background row leads to
    credit: Array


def run_interventional(
    plan: InterventionalPlan, kept: Sums, sets: Array, codes: Array, mixing: Array, sums: Array
) -> None:
    """`codes` has the shape (rows, 1 or background rows, columns) here."""
    depth = len(plan.integrals)
    player, other = np.zeros((2, depth), np.uint32)
    forks = _Forks(np.zeros(kept.n_players + 1, np.uint8), player, other, np.zeros(depth))
    forks.state[-1] = PRESENT  # for `plans.joints`
    _run(plan, kept, sets, codes, mixing, forks, sums)


@helper
def _add(sums: Array, first: int, amount: float, mix: Array) -> None:
    for c in range(len(mix)):
        sums[np.uint64(first + c)] += amount * mix[c]


@helper
def _add_pairs(
    kept: Sums, forks: _Forks, top: int, shares: tuple[float, ...], mix: Array, sums: Array
) -> None:
    """`shares` is what a pair gets when 0, 1 or 2 of its players are present."""
    for i in range(top):
        for j in range(i):
            a, b = forks.player[i], forks.player[j]
            slot = pair_slot(kept, a, b)
            if slot >= 0:
                _add(sums, slot * kept.n_outputs, shares[2 * ABSENT - forks.state[a] - forks.state[b]], mix)


@helper
def _walk(
    plan: InterventionalPlan,
    part: int,
    kept: Sums,
    sets: Array,
    x: Array,
    y: Array,
    mix: Array,
    forks: _Forks,
    sums: Array,
) -> None:
    nodes, w = plan.nodes, plan.integrals
    node, column = plan.parts[part, ROOT], plan.parts[part, VALUE_COLUMN]
    top = absent = 0
    # Running totals, over the leaves so far, of what a present player gains and an absent one loses.
    gained = lost = 0.0
    while True:
        while item(nodes, node * FIELDS + LEFT) >= 0:
            left = item(nodes, node * FIELDS + LEFT)
            at, player = item(nodes, node * FIELDS + COLUMN), np.uint32(item(nodes, node * FIELDS + PLAYER))
            low, width = item(nodes, node * FIELDS + LOW), item(nodes, node * FIELDS + WIDTH)
            state = forks.state[player]
            if state == ABSENT:
                node = left + 1 - goes_left(item(y, at), low, width, sets)
                continue
            own = goes_left(item(x, at), low, width, sets)
            node = left + 1 - own
            if state == FREE and own != goes_left(item(y, at), low, width, sets):
                place = np.uint64(top)
                forks.player[place], forks.other[place], forks.credit[place] = player, left + own, -gained
                forks.state[player] = PRESENT
                top += 1
        value, at = (
            item(plan.leaves, node * plan.leaves.shape[1] + column),
            (top - absent + 2) * len(w) + absent + 2,
        )
        gained += value * item(w, at - len(w))
        lost += value * item(w, at - 1)
        if len(kept.partner):
            shares = (
                item(w, at - 2) * value / 2,
                item(w, at - len(w) - 1) * value / -2,
                item(w, at - 2 * len(w)) * value / 2,
            )
            _add_pairs(kept, forks, top, shares, mix, sums)
        while top:
            place = np.uint64(top - 1)
            player = forks.player[place]
            if forks.state[player] == PRESENT:
                break
            _add(sums, player * kept.n_outputs, forks.credit[place] - lost, mix)
            forks.state[player] = FREE
            top, absent = top - 1, absent - 1
        if not top:
            return
        place = np.uint64(top - 1)
        forks.state[forks.player[place]] = ABSENT
        forks.credit[place] += gained + lost
        node, absent = np.int64(forks.other[place]), absent + 1


@allocating_kernel
def _run(
    plan: InterventionalPlan, kept: Sums, sets: Array, codes: Array, mixing: Array, forks: _Forks, sums: Array
) -> None:
    lines = np.zeros((len(codes), sums.shape[1]))
    for part in range(len(plan.parts)):
        output = plan.parts[part, OUTPUT]
        for row in range(len(codes)):
            line, mixes = lines[row, output if plan.keeps_outputs else 0 :], mixing[min(row, len(mixing) - 1)]
            for b in range(len(plan.codes)):
                own = codes[row, b if codes.shape[1] > 1 else 0]
                _walk(plan, part, kept, sets, own, plan.codes[b], mixes[b, output], forks, line)
    for row in range(len(codes)):
        for i in range(sums.shape[1]):
            sums[row // LANES, i, row % LANES] = lines[row, i]
