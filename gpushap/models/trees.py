"""One tree as plain arrays, and the checks that stand between such trees and the kernels."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpushap.errors import ModelError
from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree, with one entry in each array for each node. Node 0 is the root.

    A row goes left when its value is at most the threshold. Nodes that the root does not reach are ignored.
    """

    left: ArrayLike  # the left child, negative at a leaf
    right: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    value: ArrayLike  # (nodes,), or (nodes, outputs); read at leaves only
    cover: ArrayLike  # the training weight that reached the node
    missing_left: ArrayLike = False  # where NaN goes
    categories: Mapping[int, ArrayLike] = field(default_factory=dict)  # node: the codes that go left
    output: int = 0  # the output that a tree with one value at each leaf adds to
    blank_is_missing: ArrayLike = False  # whether the forest's blank values go where NaN does


def flatten(
    trees: Sequence[Tree],
    n_features: int,
    n_outputs: int,
    blank: tuple[float, float],
    truncates_categories: bool,
) -> Ensemble:
    """Lays the reachable nodes of all trees end to end, or says what is wrong with them."""
    sizes = np.array([np.size(tree.left) for tree in trees], np.int64)
    if (sizes == 0).any():
        raise ModelError(f"tree {np.argmin(sizes)} has no nodes")
    start = np.cumsum(sizes) - sizes
    owner = np.repeat(np.arange(len(trees)), sizes)

    def joined(name: str, dtype: Any) -> Array:
        return np.concatenate(
            [np.empty(0, dtype), *(_per_node(tree, i, name, dtype) for i, tree in enumerate(trees))]
        )

    def require(holds: Array, nodes: Array, fault: str) -> None:
        if not holds.all():
            node = nodes[np.argmin(holds)]
            raise ModelError(f"node {node - start[owner[node]]} of tree {owner[node]} {fault}")

    children = np.stack([joined("left", np.int64), joined("right", np.int64)], axis=1)
    levels, visits = [start], np.zeros(len(owner), np.int64)
    visits[start] = 1
    while len(levels[-1]):
        nodes = levels[-1]
        require((children[nodes, 0] < 0) == (children[nodes, 1] < 0), nodes, "has only one child")
        nodes = nodes[children[nodes, 0] >= 0]
        require(children[nodes].max(axis=1) < sizes[owner[nodes]], nodes, "has a child outside the tree")
        below = (children[nodes] + start[owner[nodes], None]).ravel()
        np.add.at(visits, below, 1)
        require(visits[below] == 1, below, "is reached by more than one path")
        levels.append(below)
    kept = np.concatenate(levels)
    kept = kept[np.argsort(owner[kept], kind="stable")]
    position = np.full(len(owner), -1)
    position[kept] = np.arange(len(kept))

    is_split = children[kept, 0] >= 0
    left = np.full(len(kept), -1, np.int32)
    left[is_split] = position[(children[kept, 0] + start[owner[kept]])[is_split]]
    feature = np.where(is_split, joined("feature", np.int64)[kept], -1)
    known = (feature >= 0) & (feature < n_features)
    require(known | ~is_split, kept, f"splits on a feature that is not among the model's {n_features}")
    is_categorical, set_start, set_codes = _category_sets(trees, start, position, is_split)
    threshold = np.where(is_split & ~is_categorical, joined("threshold", np.float64)[kept], 0)
    require(~np.isnan(threshold), kept, "has a threshold that is not a number")
    cover = joined("cover", np.float64)[kept]
    require(np.isfinite(cover) & (cover >= 0), kept, "has a negative or non-finite cover")
    value = np.where(is_split[:, None], 0, _values(trees, sizes, n_outputs)[kept])
    require(np.isfinite(np.abs(value).max(axis=1)), kept, "has a value that is not finite")

    ensemble = Ensemble(
        n_features=n_features,
        n_outputs=n_outputs,
        tree_start=np.append(position[start], len(kept)),
        tree_output=np.array([operator.index(tree.output) for tree in trees], np.int32),
        left=left,
        feature=feature.astype(np.int32),
        threshold=threshold,
        missing_left=joined("missing_left", bool)[kept],
        blank_is_missing=joined("blank_is_missing", bool)[kept],
        is_categorical=is_categorical,
        set_start=set_start,
        set_codes=set_codes,
        share=_shares(left, cover),
        value=value,
        blank=blank,
        truncates_categories=truncates_categories,
    )
    for part in fields(ensemble):
        if isinstance(array := getattr(ensemble, part.name), np.ndarray):
            array.flags.writeable = False
    return ensemble


def _per_node(tree: Tree, number: int, name: str, dtype: Any) -> Array:
    array, size = np.asarray(getattr(tree, name)), np.size(tree.left)
    if array.dtype.kind not in ("iu" if dtype is np.int64 else "biuf"):
        raise ModelError(f"`{name}` of tree {number} holds {array.dtype}, not {np.dtype(dtype)}")
    if array.ndim == 0 and dtype is bool:
        return np.full(size, array, bool)
    if array.shape != (size,):
        raise ModelError(f"tree {number} has {size} nodes, but its `{name}` has the shape {array.shape}")
    return array.astype(dtype, copy=False)


def _values(trees: Sequence[Tree], sizes: Array, n_outputs: int) -> Array:
    parts = [np.asarray(tree.value, np.float64) for tree in trees]
    parts = [part[:, None] if part.ndim == 1 else part for part in parts]
    width = n_outputs if parts and parts[0].shape[1:] == (n_outputs,) else 1
    for number, (tree, part) in enumerate(zip(trees, parts, strict=True)):
        if part.shape != (sizes[number], width):
            raise ModelError(
                f"`value` of tree {number} has the shape {part.shape}, not ({sizes[number]}, {width})"
            )
        if not 0 <= tree.output <= n_outputs - width:
            raise ModelError(f"tree {number} adds to output {tree.output}, but the model has {n_outputs}")
    return np.concatenate([np.empty((0, width)), *parts])


def _category_sets(
    trees: Sequence[Tree], start: Array, position: Array, is_split: Array
) -> tuple[Array, Array, Array]:
    sets, largest = {}, 0
    for number, tree in enumerate(trees):
        for node, listed in dict(tree.categories).items():
            codes = np.asarray(listed).ravel()
            if not 0 <= operator.index(node) < np.size(tree.left):
                raise ModelError(f"tree {number} lists categories for node {node}, which it does not have")
            if len(codes) and (codes.dtype.kind not in "iu" or codes.min() < 0):
                raise ModelError(
                    f"node {node} of tree {number} lists a category that is not a whole number from 0"
                )
            at = position[start[number] + node]
            if at >= 0 and is_split[at]:
                sets[at], largest = codes, max(largest, int(codes.max(initial=0)))
    nodes, dtype = sorted(sets), np.int32 if largest < 2**31 - 1 else np.int64  # there may be many millions
    is_categorical, counts = np.zeros(len(is_split), bool), np.zeros(len(is_split) + 1, np.int64)
    is_categorical[nodes] = True
    counts[1:][nodes] = [len(sets[node]) for node in nodes]
    return (
        is_categorical,
        np.cumsum(counts),
        np.concatenate([np.empty(0, dtype), *(sets[node] for node in nodes)], dtype=dtype, casting="unsafe"),
    )


def _shares(left: Array, cover: Array) -> Array:
    """Siblings' covers as fractions of their sum. Two that no training row reached take half each."""
    first = left[left >= 0]
    total = cover[first] + cover[first + 1]
    share = np.ones(len(left))
    for child in (first, first + 1):
        share[child] = np.divide(cover[child], total, out=np.full(len(total), 0.5), where=total > 0)
    return share
