"""A forest as the kernels that value coalitions take it."""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.plans.routing import Routing

IDENTITY, LOGISTIC, SOFTMAX, EXP = range(4)
LINKS = {"identity": IDENTITY, "logistic": LOGISTIC, "softmax": SOFTMAX, "exp": EXP}
CHILD = 3  # the field of a node that follows those of its test


class LinkedForest(NamedTuple):
    """prediction = link(scale * (intercept + the sum of the trees))."""

    nodes: Array  # (nodes, 4) int32: a test of `plans.routing`, then the left child, or -1 at a leaf
    sets: Array
    value: Array  # (nodes, 1 or outputs) float64
    roots: Array  # (trees, 2) int32: the root, and the output that the first value column adds to
    intercept: Array  # (outputs,) float64
    link: int
    scale: float
    depth: int  # the most splits on a path


def plan_linked_forest(
    trees: Ensemble, routing: Routing, intercept: Array, link: str, scale: float
) -> LinkedForest:
    level, depth = trees.tree_start[:-1], 0
    while len(left := trees.left[level][trees.left[level] >= 0]):
        level, depth = np.concatenate([left, left + 1]), depth + 1
    return LinkedForest(
        np.column_stack([routing.tests, trees.left]).astype(np.int32),
        routing.sets.copy(),
        trees.value.copy(),
        np.column_stack([trees.tree_start[:-1], trees.tree_output]).astype(np.int32),
        np.array(intercept, np.float64),
        LINKS[link],
        float(scale),
        depth,
    )


def byte_weights(weights: Array) -> Array:
    """(groups, 8, 256): for each group of 64 weights, the sum of those that each byte of a bit set names."""
    eights = np.pad(weights, (0, -len(weights) % 64)).reshape(-1, 8, 8)
    table = np.zeros((len(eights), 8, 256))
    for bit in range(8):
        table[:, :, 1 << bit : 2 << bit] = table[:, :, : 1 << bit] + eights[:, :, bit, None]
    return table
