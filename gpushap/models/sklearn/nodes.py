"""Reads the node arrays of one scikit-learn decision tree."""

from typing import Any

import numpy as np

from gpushap.data.schema import Schema
from gpushap.models.bitsets import set_bits
from gpushap.models.trees import Tree
from gpushap_kernels.arrays import Array

_BIT_SET, _HASH = 1, 2  # the values of `split_kind`, which came with scikit-learn 1.10


def tree_of(estimator: Any, value: Array, schema: Schema, output: int = 0) -> Tree:
    nodes = estimator.tree_.__getstate__()["nodes"]
    return Tree(
        nodes["left_child"],
        nodes["right_child"],
        nodes["feature"],
        nodes["threshold"],
        value,
        nodes["weighted_n_node_samples"],
        nodes["missing_go_to_left"] != 0,
        _category_sets(nodes, schema) if schema.categories else {},
        output,
    )


def _category_sets(nodes: Array, schema: Schema) -> dict[int, Array]:
    kind = np.where(nodes["left_child"] >= 0, nodes["split_kind"], 0)
    words = nodes["left_cat_bitset"]
    sets = {node: set_bits(words[node]) for node in np.flatnonzero(kind == _BIT_SET).tolist()}
    for node in np.flatnonzero(kind == _HASH).tolist():
        codes = np.arange(len(schema.categories[nodes["feature"][node]].labels), dtype=np.uint32)
        sets[node] = np.flatnonzero(_mixed(codes ^ words[node, 0]) & 1)
    return sets


def _mixed(x: Array) -> Array:
    """The lowbias32 hash, by whose lowest bit an extra tree sends a category left."""
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return x ^ x >> 16
