"""The entries of pattern tables.

Let P(b) be the share of the background whose pattern at a leaf is b. (The path-dependent game is the case
in which each player fails independently, with the chance 1 - z.) If each player is present with the chance
t, then a row of pattern a reaches the leaf with the chance

    V(a, t) = the sum over b of P(b) * the product over players of k(a_j, b_j)
    k(pass, pass) = 1    k(pass, fail) = t    k(fail, pass) = 1 - t    k(fail, fail) = 0

which one butterfly pass for each player gives for all a at once. A Shapley value is the integral over t of
V's derivative in one player's chance, and an interaction value is half that of its derivative in two.
The derivative in player i is

    -V(a) / (1 - t)  if a fails i,      (V(a) - V(a, failing i) / (1 - t)) / t  if it passes.

So all entries are differences of the moments M[m, n](a), the quadrature sums of V(a, t) / (t**m (1 - t)**n).
"""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.counting import as_blocks, count_patterns
from gpushap_kernels.cpu.lanes import aligned_zeros
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.game import VALUE_COLUMN, Game, Sums, per_part
from gpushap_kernels.plans.paths import Paths
from gpushap_kernels.plans.quadrature import Rules, rules_of
from gpushap_kernels.plans.tables import (
    BITS,
    COUNT,
    ENTRIES,
    FIRST,
    LEAVES,
    MIN_ENTRIES,
    NODE,
    TablePlan,
    lay_out_tables,
    table_sizes,
)

M01, M10, M11, M02, M12, M20, M21, M22 = range(8)  # values need only the first three
_POWERS = np.array([(0, 1), (1, 0), (1, 1), (0, 2), (1, 2), (2, 0), (2, 1), (2, 2)])


class Reference(NamedTuple):
    """A background, encoded."""

    codes: Array  # (columns, rows) int32
    weights: Array  # (rows,) float64, which sum to 1


class _Leaves(NamedTuple):
    values: Array  # (nodes, value columns)
    column: Array  # (steps,): the value column of each step's part
    share_start: Array  # (steps + 1,): where each step's patterns start in `shares`
    shares: Array  # of the background; empty in the path-dependent game


def plan_tables(
    game: Game, sums: Sums, chosen: Array, dtype: np.dtype[Any], reference: Reference | None, threads: int
) -> TablePlan:
    """The plan for the parts whose numbers are `chosen`."""
    most_tables = per_part(game, table_sizes(game.paths, len(sums.partner))[1])[chosen].sum()
    plan, table_bits, n_entries = lay_out_tables(game, sums, chosen, most_tables)
    plan = plan._replace(entries=aligned_zeros((n_entries,), dtype))
    most_bits = int(plan.steps[:, BITS].max())
    rules = rules_of(np.arange((most_bits + 1) // 2 + 1))
    powers = _POWERS[: 8 if len(sums.partner) else 3]
    factors = rules.w[:, None] / (rules.t[:, None] ** powers[:, 0] * (1 - rules.t[:, None]) ** powers[:, 1])
    column = np.repeat(game.parts[chosen, VALUE_COLUMN], np.diff(plan.part_start))
    blocks = None if reference is None else as_blocks(*reference, game.routing, plan)

    def fill(parts: slice) -> None:
        span = slice(plan.part_start[parts.start], plan.part_start[parts.stop])
        steps = plan.steps[span]
        start = np.append(0, np.cumsum((steps[:, COUNT] > 0).astype(np.int64) << steps[:, BITS]))
        shares = np.zeros(0)
        if blocks is not None:
            shares = count_patterns(steps, plan.slots, game.routing.sets, blocks, start)
        leaves, size = _Leaves(game.leaves, column[span], start, shares), 1 << int(steps[:, BITS].max())
        scratch = np.empty((2, len(powers) + 3, size)), np.empty((2, size), np.uint32)
        _fill(steps, table_bits, game.paths, leaves, rules, factors, *scratch, plan.entries)

    for _ in in_threads(fill, row_slices(len(chosen), -(-len(chosen) // (4 * threads))), threads):
        pass
    return plan


@helper
def _independent_shares(paths: Paths, leaf: int, shares: Array, z: Array) -> None:
    for bit in range(paths.distinct[leaf]):
        z[bit] = 1
    node = leaf
    while paths.parent[node] >= 0:
        z[paths.bit[node]] *= paths.share[node]
        node = paths.parent[node]
    shares[0] = 1
    for bit in range(paths.distinct[leaf]):
        failing, chance = shares[1 << bit :], z[bit]
        for b in range(1 << bit):
            failing[b] = shares[b] * (1 - chance)
            shares[b] *= chance


@helper
def _moments(work: Array, players: int, value: float, rules: Rules, factors: Array) -> None:
    """From the shares in the last line of `work` to the moments, times `value`, in its first lines."""
    size, n_points, n_moments = 1 << players, (players + 1) // 2, factors.shape[1]
    for m in range(n_moments):
        for a in range(size):
            work[m, a] = 0
    for q in range(rules.start[n_points], rules.start[n_points] + n_points):
        t, v = rules.t[q], work[n_moments + 2]
        for bit in range(players):  # each pass takes the lowest bit and puts it back as the highest
            passing = work[n_moments + (bit & 1)]
            failing = passing[size >> 1 :]
            for a in range(size >> 1):
                passing[a] = v[2 * a] + t * v[2 * a + 1]
                failing[a] = v[2 * a] * (1 - t)
            v = passing
        for m in range(n_moments):
            factor, moment = factors[q, m] * value, work[m]
            for a in range(size):
                moment[a] += factor * v[a]


@helper
def _entry(m: Array, a: int, i: Any, j: Any) -> float:
    """Of pattern `a`, for the players whose bits are `i` and `j`; for a value, they are the same."""
    if i == j:
        return -m[M01, a] if a & i else m[M10, a] - m[M11, a | i]
    if a & i and a & j:
        return m[M02, a] / 2
    if a & (i | j):
        return (m[M12, a | i | j] - m[M11, a]) / 2
    return (m[M20, a] - m[M21, a | i] - m[M21, a | j] + m[M22, a | i | j]) / 2


@kernel
def _fill(
    steps: Array,
    table_bits: Array,
    paths: Paths,
    leaves: _Leaves,
    rules: Rules,
    factors: Array,
    work: Array,
    pattern: Array,
    entries: Array,
) -> None:
    """`pattern` maps an index of the step's tables to the pattern of each of its leaves."""
    for s in range(len(steps)):
        size, n_leaves = 1 << steps[s, BITS], steps[s, LEAVES]
        for side in range(n_leaves):
            leaf = steps[s, NODE] + side
            players, shares, way = paths.distinct[leaf], work[side, -1], size >> 1
            for index in range(size):
                fails = (index >= way) != side
                pattern[side, index] = (
                    index if n_leaves == 1 else index & (way - 1) | fails << paths.bit[leaf]
                )
            if len(leaves.shares):
                for a in range(1 << players):
                    shares[a] = 0
                for index in range(size):
                    shares[pattern[side, index]] += leaves.shares[leaves.share_start[s] + index]
            else:
                _independent_shares(paths, leaf, shares, work[side, 0])
            _moments(work[side], players, leaves.values[leaf, leaves.column[s]], rules, factors)
        for k in range(steps[s, COUNT]):
            table = entries[steps[s, ENTRIES] + k * max(size, MIN_ENTRIES) :]
            i, j = (
                np.uint32(1 << table_bits[steps[s, FIRST] + k, 0]),
                np.uint32(1 << table_bits[steps[s, FIRST] + k, 1]),
            )
            for index in range(size):
                total = 0.0
                for side in range(n_leaves):
                    total += _entry(work[side], pattern[side, index], i, j)
                table[index] = total
