"""Cuts a list of steps into groups of whole trees, and each group into stretches.

A stretch adds to few enough sums for them to stay in shared memory, however many features, pairs and
outputs the model has. It is also short enough for float32 to lose nothing that matters.
"""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda.runtime import MOST_GRID_HEIGHT
from gpushap_kernels.jit import kernel

GROUP_STEPS = 256  # a group ends with the tree that brings it to this many
STRETCH_STEPS = 1024
SUM_BYTES = 256  # for one row


class Stretches(NamedTuple):
    places: Array  # as `targets`, uint8: each sum's place among those of its stretch
    starts: Array  # (stretches + 1, 2) int32: the first step and the first line
    groups: Array  # (groups + 1,) int32, into `starts`
    sum_of_line: Array

    @property
    def most_sums(self) -> int:
        return int(np.diff(self.starts[:, 1]).max())


def cut_stretches(targets: Array, is_first: Array, dtype: np.dtype[Any], weight: int = 1) -> Stretches:
    """`targets` has each step's distinct sums, padded with -1. A group may begin where `is_first`.

    Each step counts `weight` times towards the length of its group.
    """
    n_steps = len(targets)
    cut = Stretches(
        np.zeros(targets.shape, np.uint8),
        np.empty((n_steps + 1, 2), np.int32),
        np.empty(n_steps + 1, np.int32),
        np.empty(targets.size, np.int32),
    )
    group_steps = max(GROUP_STEPS // weight, n_steps // MOST_GRID_HEIGHT + 1)
    limits = group_steps, STRETCH_STEPS, SUM_BYTES // dtype.itemsize
    latest = np.full(targets.max() + 1, -1)
    stretches, groups, lines = _cut(np.ascontiguousarray(targets, np.int32), is_first, *limits, latest, cut)
    return Stretches(
        cut.places, cut.starts[: stretches + 1], cut.groups[: groups + 1], cut.sum_of_line[:lines]
    )


def by_output(part_start: Array, last_sum: Array, n_outputs: int) -> tuple[Array, Array]:
    """The parts' first steps and lengths, with those of an output together, since they share their sums."""
    order = np.argsort(last_sum % n_outputs, kind="stable")
    return part_start[order], np.diff(part_start)[order]


def pack_steps(words: list[Array], small: list[Array]) -> Array:
    """Steps of 32 bytes, from int32 fields, of which the first is the test's column, and then uint8 ones.

    Each step holds the next one's column, so that a row's code is on its way a step before it is needed.
    An idle step comes first, to hold that of the first.
    """
    steps = np.zeros((len(words[0]) + 1, 8), np.int32)
    steps[:-1, 0] = words[0]
    steps[1:, 1 : len(words)] = np.column_stack(words[1:])
    steps.view(np.uint8)[1:, 4 * len(words) : 4 * len(words) + len(small)] = np.column_stack(small)
    return steps


@kernel
def _cut(
    targets: Array,
    is_first: Array,
    group_steps: int,
    most_steps: int,
    most_sums: int,
    latest: Array,
    cut: Stretches,
) -> tuple[int, int, int]:
    """`latest` holds each sum's latest line."""
    stretches = groups = lines = group_step = first_step = first_line = 0
    for s in range(len(targets)):
        held = lines - first_line
        for target in targets[s]:
            held += target >= 0 and latest[target] < first_line
        begins_group = s == 0 or (is_first[s] and s - group_step >= group_steps)
        if begins_group:
            cut.groups[groups], group_step = stretches, s
            groups += 1
        if begins_group or held > most_sums or s - first_step >= most_steps:
            cut.starts[stretches, 0] = first_step = s
            cut.starts[stretches, 1] = first_line = lines
            stretches += 1
        for k, target in enumerate(targets[s]):
            if target >= 0:
                if latest[target] < first_line:
                    latest[target], cut.sum_of_line[lines] = lines, target
                    lines += 1
                cut.places[s, k] = latest[target] - first_line
    cut.starts[stretches, 0], cut.starts[stretches, 1], cut.groups[groups] = len(targets), lines, stretches
    return stretches, groups, lines
