"""The quadrature walk: path-dependent values at any depth, in O(nodes x points) for a row.

For a leaf of value v, let z_j be the product of the cover shares on player j along its path, o_j be 1 if
the row satisfies all of those splits, g_j(t) = o_j t + z_j (1 - t), and r_j = (o_j - z_j) / g_j. Then

    phi_j  = the sum over leaves of  v * the integral over [0, 1] of  r_j * the product of all g
    phi_ij = the same with r_i r_j / 2

(Quadrature-TreeSHAP: Wettenstein, Mitchell and Yu, arXiv 2605.04497). The product passes down the tree,
and its sum over leaves passes up. Each edge is credited with that sum times the change that it makes in
its player's r, and these changes telescope to the r of each leaf.

Every row takes the same steps. At a split it is in one of three states: it goes LEFT, it goes RIGHT, or it
is OFF, having failed an earlier split on the same player. A row has a stack of slots, each of POINTS
numbers and one flag, which says that the row is still on the path as far as that edge's player goes.
The flag of slot 0 is always set, and its numbers hold the latest credit. With c the step's coefficients:

    START  slot OWN = 1
    DOWN   slot CHILD + side = slot OWN * c[side, state], and its flag = (state is side)
    UP     credit = the sum over sides of slot CHILD + side * c[side, state], or 0 if OFF;
           slot OWN = the sum of the two
    TWIG   credit = slot OWN * c[1, state];  slot OWN *= c[0, state]   (DOWN and UP above two leaves)
    PAIR   sum SUM += the sum over points of credit * c[0 if the flag of slot ON else 1]

UP and TWIG add their credit, summed over the points, to sum SUM. The point is the first axis of c, which
has the shape (POINTS, 2, 3) for DOWN and TWIG, (POINTS, 2, 2) for UP and (POINTS, 2) for PAIR.

A leaf's value is part of its coefficients, so a tree with several value columns is written once for each.
A *shared* plan has it once: its sums are those of one column, it has no TWIG, and DOWN goes on to multiply
slot CHILD + side by values[VALUE + side][column], unless that field is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.jit import compact, helper, kernel
from gpushap_kernels.plans.game import (
    END,
    OUTPUT,
    ROOT,
    VALUE_COLUMN,
    Game,
    Sums,
    by_column,
    pair_slot,
    per_part,
)
from gpushap_kernels.plans.paths import Paths
from gpushap_kernels.plans.quadrature import Rules, rules_of

START, DOWN, UP, TWIG, PAIR = range(5)
# A step's fields follow the three of its split's test. A row is OFF unless the flag of slot ON is set.
KIND, POINTS, OWN, CHILD, ON, SUM, COEFFICIENTS, VALUE = range(3, 11)
FIELDS = 12
_SPARE_VALUES = 64  # a kernel reads a leaf's values in whole vectors
OFF = 2


class WalkPlan(NamedTuple):
    steps: Array  # (steps, FIELDS) int32
    coefficients: Array  # flat; a step's start at its COEFFICIENTS
    part_start: Array  # (parts + 1,) int64, into steps: the stack carries nothing across these
    slots: int
    points: int  # the most that any step has
    has_pairs: bool
    values: Array  # flat, and empty unless the plan is shared


def walk_sizes(game: Game, sums: Sums) -> tuple[Array, Array, Array]:
    """For each part: its points, and upper bounds on its steps and on its coefficients."""
    paths = game.paths
    is_split = (paths.left >= 0).astype(np.int64)
    points = (per_part(game, paths.distinct, np.maximum) + 1) // 2
    splits = per_part(game, is_split)
    partners = per_part(game, is_split * np.minimum(paths.distinct, len(sums.partner)))
    return points, 1 + 2 * splits + partners, splits * points * (14 if len(sums.partner) else 10)


def plan_walk(game: Game, sums: Sums, chosen: Array, dtype: np.dtype[Any], shared: bool = False) -> WalkPlan:
    """The plan for the parts whose numbers are `chosen`."""
    parts, values = game.parts[chosen] if shared else by_column(game, chosen), np.empty(0, dtype)
    copies = len(parts) // len(chosen)
    points, n_steps, n_coefficients = (size[chosen].repeat(copies) for size in walk_sizes(game, sums))
    if shared:
        own = game.leaves[parts[0, ROOT] : parts[-1, END]].ravel()
        values, sums = np.zeros(len(own) + _SPARE_VALUES, dtype), sums._replace(n_outputs=1)
        values[: len(own)] = own
    plan = WalkPlan(
        np.zeros((n_steps.sum(), FIELDS), np.int32),
        np.zeros(n_coefficients.sum(), dtype),
        np.zeros(len(parts) + 1, np.int64),
        2 * int(per_part(game, game.paths.depth, np.maximum)[chosen].max()) + 2,
        int(points.max()),
        len(sums.partner) > 0,
        values,
    )
    scratch = np.zeros(2 * plan.points, np.int32), np.empty(plan.slots, np.int64)
    used = _write(
        plan, game.paths, game.routing.tests, game.leaves, sums, parts, points, rules_of(points), *scratch
    )
    return plan._replace(steps=plan.steps[: plan.part_start[-1]], coefficients=plan.coefficients[:used])


@helper
def _slot(paths: Paths, node: int) -> int:
    if node < 0:
        return 0
    parent = paths.parent[node]
    return 1 if parent < 0 else 2 * paths.depth[node] + node - paths.left[parent]


@helper
def _write_split(
    c: Array, at: int, kind: int, paths: Paths, node: int, values: Any, t: float, w: float
) -> int:
    """Writes one point's coefficients, and returns their end. `values` is 1 for a child that splits."""
    first = paths.left[node]
    z_before = 1.0 if paths.previous[first] < 0 else paths.z[paths.previous[first]]
    g_before = t + z_before * (1 - t)
    for side in range(2):
        z = paths.z[first + side]
        g = t + z * (1 - t)
        for state in range(3):
            if state == OFF:
                factor, change = paths.share[first + side], 0.0
            elif state == side:
                factor, change = g / g_before, (z_before - z) / (g * g_before)
            else:
                factor, change = z * (1 - t) / g_before, -1 / ((1 - t) * g_before)
            if kind == DOWN:
                c[at + 3 * side + state] = values[side] * factor
            elif kind == TWIG:
                c[at + state] += values[side] * factor
                c[at + 3 + state] += values[side] * factor * change * w
            elif state != OFF:
                c[at + 2 * side + state] = change * w
    return at + (4 if kind == UP else 6)


@kernel
def _write(
    plan: WalkPlan,
    paths: Paths,
    tests: Array,
    leaves: Array,
    sums: Sums,
    parts: Array,
    points: Array,
    rules: Rules,
    edge_of_bit: Array,
    ratios: Array,
) -> int:
    """`edge_of_bit` has each player's lowest edge on the path, and `ratios` each slot's PAIR coefficients."""
    compact()
    steps, c, shared = plan.steps, plan.coefficients, len(plan.values) > 0
    s = at = 0
    for part in range(len(parts)):
        n_points, column, output = points[part], parts[part, VALUE_COLUMN], parts[part, OUTPUT]
        rule = rules.start[n_points]
        steps[s, KIND], steps[s, POINTS], steps[s, OWN] = START, n_points, 1
        s += 1
        for event in range(2 * parts[part, ROOT], 2 * parts[part, END]):
            entering = paths.tour[event] >= 0
            node = paths.tour[event] if entering else ~paths.tour[event]
            first = paths.left[node]
            if first < 0:
                continue
            if entering and plan.has_pairs and paths.parent[node] >= 0:
                edge_of_bit[paths.bit[node]], ratios[_slot(paths, node)] = node, at
                for q in range(rule, rule + n_points):
                    t, z = rules.t[q], paths.z[node]
                    c[at], c[at + 1] = (1 - z) / (t + z * (1 - t)) / 2, -1 / (1 - t) / 2
                    at += 2
            is_twig = paths.left[first] < 0 and paths.left[first + 1] < 0 and not shared
            if is_twig and entering:
                continue
            kind = DOWN if entering else TWIG if is_twig else UP
            for field in range(3):
                steps[s, field] = tests[node, field]
            steps[s, KIND], steps[s, POINTS], steps[s, COEFFICIENTS] = kind, n_points, at
            steps[s, OWN], steps[s, CHILD] = _slot(paths, node), _slot(paths, first)
            steps[s, ON] = _slot(paths, paths.previous[first])
            steps[s, SUM] = paths.player[node] * sums.n_outputs + output
            for side in range(2 * shared):
                if paths.left[first + side] < 0:
                    steps[s, VALUE + side] = (first + side - parts[0, ROOT]) * leaves.shape[1]
            s += 1
            values = (
                leaves[first, column] if paths.left[first] < 0 and not shared else 1.0,
                leaves[first + 1, column] if paths.left[first + 1] < 0 and not shared else 1.0,
            )
            for q in range(rule, rule + n_points):
                at = _write_split(c, at, kind, paths, node, values, rules.t[q], rules.w[q])
            if entering or not plan.has_pairs or paths.parent[node] < 0:
                continue
            for bit in range(paths.distinct[node]):
                edge = edge_of_bit[bit]
                slot = pair_slot(sums, paths.player[paths.parent[edge]], paths.player[node])
                if slot >= 0:
                    steps[s, KIND], steps[s, POINTS], steps[s, ON] = PAIR, n_points, _slot(paths, edge)
                    steps[s, SUM], steps[s, COEFFICIENTS] = (
                        slot * sums.n_outputs + output,
                        ratios[steps[s, ON]],
                    )
                    s += 1
            edge_of_bit[paths.bit[node]] = paths.previous[node]
        plan.part_start[part + 1] = s
    return at
