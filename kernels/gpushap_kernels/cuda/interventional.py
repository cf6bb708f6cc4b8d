"""Packs an `InterventionalPlan` for interventional.cu."""

from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.programs import Program, upload
from gpushap_kernels.plans.game import Sums
from gpushap_kernels.plans.interventional import InterventionalPlan

GROUP_WALKS = 32  # at least
MOST_GROUPS = 512
MOST_LINES = 1 << 15  # unless one group has more


def upload_forest(plan: InterventionalPlan, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The kernel's first arguments, which the plans for all stretches of a background share."""
    leaves = plan.leaves.astype(dtype), np.int32(plan.leaves.shape[1])
    integrals = plan.integrals.astype(dtype), np.int32(len(plan.integrals))
    return upload((plan.nodes, *leaves, plan.parts.astype(np.int32), *integrals))


def pack_interventional(
    plan: InterventionalPlan, forest: tuple[Any, ...], sums: Sums, dtype: np.dtype[Any]
) -> Program:
    n_walks = len(plan.parts) * len(plan.weights)
    most_groups = min(max(MOST_LINES // sums.size, 1), MOST_GROUPS)
    group_walks = max(runtime.blocks(n_walks, most_groups), GROUP_WALKS)
    n_groups = runtime.blocks(n_walks, group_walks)
    walks = plan.codes, *map(np.int32, plan.codes.shape), n_walks, group_walks
    slots = sums.pair_start, sums.partner, *map(np.int32, (sums.n_players, sums.n_outputs, sums.size))
    return Program(
        "interventional",
        dtype,
        (*forest, *walks, *slots, np.bool_(plan.keeps_outputs)),
        n_groups=n_groups,
        sum_of_line=np.tile(np.arange(sums.size), n_groups),
        thread_rows=1,
        shared_bytes=0,
        overflow_bytes=8 * sums.size + len(plan.integrals) * (dtype.itemsize + 3 * 4 + 1),
    )


def mixing_arguments(mixing: AnyArray, n_rows: int, is_paired: bool) -> tuple[Any, ...]:
    """The arguments that follow the program's. `mixing` is as the plan describes it, weights included."""
    step = mixing.size // len(mixing) if len(mixing) > 1 else 0
    return runtime.to_device(mixing), step, *map(np.int32, (*mixing.shape[2:], n_rows)), np.bool_(is_paired)
