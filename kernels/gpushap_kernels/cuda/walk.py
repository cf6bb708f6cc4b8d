"""Packs a `WalkPlan` for walk.cu.

Quadrature points do not affect one another, so a tree is walked in passes, each with as many points as one
wide load holds. A thread's registers and stack then do not grow with the number of points.
"""

import numpy as np

from gpushap_kernels.cuda.programs import Program
from gpushap_kernels.cuda.stretches import by_output, cut_stretches, pack_steps
from gpushap_kernels.plans.game import Sums
from gpushap_kernels.plans.paths import spread
from gpushap_kernels.plans.walk import (
    CHILD,
    COEFFICIENTS,
    DOWN,
    KIND,
    ON,
    OWN,
    PAIR,
    POINTS,
    START,
    SUM,
    TWIG,
    UP,
    WalkPlan,
)

_SLOT_BYTES = 16  # as in walk.cu
_STRIDES = {START: 0, DOWN: 6, UP: 4, TWIG: 6, PAIR: 2}  # the coefficients of one point


def pack_walk(plan: WalkPlan, sums: Sums) -> Program:
    dtype = plan.coefficients.dtype
    width = _SLOT_BYTES // dtype.itemsize
    first_step, lengths = by_output(plan.part_start, plan.steps[plan.part_start[1:] - 1, SUM], sums.n_outputs)
    part, turn = spread(-(-plan.steps[first_step, POINTS] // width))
    walk, place = spread(lengths[part])
    steps, skipped = plan.steps[first_step[part[walk]] + place], turn[walk] * width

    kind = steps[:, KIND]
    targets = np.where((kind == START) | (kind == DOWN), -1, steps[:, SUM])
    cut = cut_stretches(targets[:, None], place == 0, dtype)
    stride = np.array([_STRIDES[each] for each in sorted(_STRIDES)])[kind]
    packed = pack_steps(
        [*steps.T[:3], steps[:, COEFFICIENTS] + skipped * stride, *steps.T[[OWN, CHILD, ON]]],
        [kind, np.minimum(steps[:, POINTS] - skipped, width), cut.places[:, 0]],
    )
    coefficients = np.pad(plan.coefficients, (0, width * stride.max()))  # spare points read past their step's
    return Program(
        "walk",
        dtype,
        (packed, cut.starts, cut.groups, np.int32(cut.most_sums), np.int32(plan.slots), coefficients),
        n_groups=len(cut.groups) - 1,
        sum_of_line=cut.sum_of_line,
        thread_rows=1,
        shared_bytes=cut.most_sums * dtype.itemsize,
        overflow_bytes=plan.slots * (_SLOT_BYTES + 1),
    )
