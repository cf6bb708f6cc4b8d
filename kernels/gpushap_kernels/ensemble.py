"""The flat, neutral form of a forest: all that the kernels know of a model."""

from dataclasses import dataclass

import numpy as np

from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Validated trees, their nodes laid end to end.

    Within a tree, the root is first, parents come before children, and a right child follows its sibling.
    A missing value goes where `missing_left` says. Any other value goes left if its category is in the
    node's set or, where the node has no set, if it is at most the threshold.
    """

    n_features: int
    n_outputs: int
    tree_start: Array  # (trees + 1,) int64
    tree_output: Array  # (trees,) int32: the output that a tree's first value column adds to
    left: Array  # (nodes,) int32, -1 at a leaf
    feature: Array  # (nodes,) int32, -1 at a leaf
    threshold: Array  # (nodes,) float64
    missing_left: Array  # (nodes,) bool
    blank_is_missing: Array  # (nodes,) bool: values within `blank` count as missing, as NaN does
    is_categorical: Array  # (nodes,) bool
    set_start: Array  # (nodes + 1,) int64, into `set_codes`
    set_codes: Array  # integers: category c holds the values from c up to, but not including, c + 1
    share: Array  # (nodes,) float64: the part of its parent's cover that a node takes; siblings sum to 1
    value: Array  # (nodes, 1 or n_outputs) float64, 0 at a split
    blank: tuple[float, float]  # a closed interval
    truncates_categories: bool  # category 0 also holds the values between -1 and 0

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def tree_of_node(self) -> Array:
        return np.repeat(np.arange(self.n_trees), np.diff(self.tree_start))
