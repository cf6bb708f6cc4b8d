"""Pattern tables: values by look-up, path-dependent or against a background of any size.

All that a leaf needs to know of a row is its *pattern*: a bit for each player on the path, set if the row
fails one of that player's splits (after Woodelf, by Nadel and Wettenstein). So the leaf's part in each sum
is a table over patterns. Two sibling leaves share their tables, indexed by the parent's pattern and one
more bit for the way that the row goes. Every row takes the same steps, with a stack of patterns:

    pattern = stack[SOURCE] | (IF_LEFT if the row goes left else IF_RIGHT)        stack[0] is 0
    if COUNT is 0:  stack[SOURCE + 1] = pattern
    otherwise, for i in range(COUNT):  sum target[FIRST + i] += entries[ENTRIES + i * size + pattern]

Here size is 2**BITS, but at least `MIN_ENTRIES`. `table_values` works the entries out.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.jit import kernel
from gpushap_kernels.plans.game import END, OUTPUT, ROOT, Game, Sums, pair_slot
from gpushap_kernels.plans.paths import Paths

# A step's fields follow the three of its split's test. NODE is the child, or the first of two leaves.
SOURCE, IF_LEFT, IF_RIGHT, COUNT, BITS, FIRST, ENTRIES, NODE, LEAVES = range(3, 12)
FIELDS = 12
MIN_ENTRIES = 16  # so that every table starts on a cache line


class TablePlan(NamedTuple):
    steps: Array  # (steps, FIELDS) int32
    target: Array  # (tables,) int32. A step's first tables are those of its path's players, in order of bit.
    entries: Array  # flat
    part_start: Array  # (parts + 1,) int64, into steps: the stack carries nothing across these
    slots: int


def table_sizes(paths: Paths, n_pairs: int) -> tuple[Array, Array]:
    """For each split with a leaf below it: the bits of its tables, and at most how many there are; else 0."""
    is_split = paths.left >= 0
    first = np.where(is_split, paths.left, 0)
    leaves = is_split * (2 - is_split[first] - is_split[first + is_split])
    players = paths.distinct[first].astype(np.int64)
    bits = np.where(leaves == 2, paths.distinct + 1, players)
    return bits * (leaves > 0), (players + np.minimum(players * (players - 1) // 2, n_pairs)) * (leaves > 0)


def lay_out_tables(game: Game, sums: Sums, chosen: Array, most_tables: int) -> tuple[TablePlan, Array, int]:
    """A plan without entries, each table's two bits (the same twice for a value), and the entries' count."""
    parts = game.parts[chosen]
    plan = TablePlan(
        np.zeros(((parts[:, END] - parts[:, ROOT]).sum(), FIELDS), np.int32),
        np.empty(most_tables, np.int32),
        np.empty(0),
        np.zeros(len(parts) + 1, np.int64),
        0,
    )
    bits = np.empty((most_tables, 2), np.int8)
    n_tables, n_entries = _lay_out(
        plan, bits, game.paths, game.routing.tests, sums, parts, np.zeros(32, np.int32)
    )
    steps = plan.steps[: plan.part_start[-1]]
    slots = int(steps[:, SOURCE].max()) + 1
    return plan._replace(steps=steps, target=plan.target[:n_tables], slots=slots), bits, n_entries


@kernel
def _lay_out(
    plan: TablePlan, bits: Array, paths: Paths, tests: Array, sums: Sums, parts: Array, player_of_bit: Array
) -> tuple[int, int]:
    steps = plan.steps
    s = table = entry = 0
    for part in range(len(parts)):
        for event in range(2 * parts[part, ROOT] + 1, 2 * parts[part, END]):
            node = paths.tour[event]
            if node < 0:
                continue
            parent = paths.parent[node]
            first = paths.left[parent]
            is_twig = paths.left[first] < 0 and paths.left[first + 1] < 0
            if is_twig and node != first:
                continue
            player_of_bit[paths.bit[node]] = paths.player[parent]
            for field in range(3):
                steps[s, field] = tests[parent, field]
            steps[s, SOURCE], steps[s, NODE] = paths.depth[parent], node
            failure = 1 << (paths.distinct[parent] if is_twig else paths.bit[node])
            steps[s, IF_RIGHT if node == first else IF_LEFT] = failure
            if paths.left[node] < 0:
                players = paths.distinct[node]
                steps[s, BITS] = paths.distinct[parent] + 1 if is_twig else players
                steps[s, FIRST], steps[s, ENTRIES], steps[s, LEAVES] = table, entry, 1 + is_twig
                for gap in range(players if len(sums.partner) else 1):
                    for i in range(players - gap):
                        a, b = player_of_bit[i], player_of_bit[i + gap]
                        slot = pair_slot(sums, a, b) if gap else a
                        if slot >= 0:
                            plan.target[table] = slot * sums.n_outputs + parts[part, OUTPUT]
                            bits[table, 0], bits[table, 1] = i, i + gap
                            table += 1
                steps[s, COUNT] = table - steps[s, FIRST]
                entry += steps[s, COUNT] * max(1 << steps[s, BITS], MIN_ENTRIES)
            s += 1
        plan.part_start[part + 1] = s
    return table, entry
