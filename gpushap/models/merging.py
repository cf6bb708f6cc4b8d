"""Lays several forests' trees end to end as one forest's, with other features and outputs."""

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.plans.paths import spread

_COPIED = ("threshold", "missing_left", "blank_is_missing", "is_categorical", "share")


class Piece(NamedTuple):
    trees: Ensemble
    features: Array  # the new number of each
    weights: Array  # (its outputs, the new ones)


def merged(pieces: Sequence[Piece], n_features: int, n_outputs: int) -> Ensemble:
    """Those pieces that have blank values, or splits on categories, must read them alike.

    Unless every tree adds to every output, a tree is repeated for each output that it adds to.
    """
    wholes = [piece.trees for piece in pieces]

    def joined(name: str) -> Array:
        return np.concatenate([getattr(trees, name) for trees in wholes])

    values, adds = zip(*map(_reweighted, pieces), strict=True)
    value, is_added = np.concatenate(values), np.concatenate(adds)
    is_wide = is_added.all()
    tree, output = (
        (np.arange(len(is_added)), np.zeros(len(is_added), np.intp)) if is_wide else np.nonzero(is_added)
    )

    sizes = np.concatenate([np.diff(trees.tree_start) for trees in wholes])
    start, (copy, place) = np.append(0, np.cumsum(sizes[tree])), spread(sizes[tree])
    node = (np.cumsum(sizes) - sizes)[tree][copy] + place
    roots = np.concatenate([trees.tree_start[:-1] for trees in wholes])  # each in its own forest
    left = joined("left")[node]
    feature = np.concatenate([np.append(piece.features, -1)[piece.trees.feature] for piece in pieces])
    listed = np.concatenate([np.diff(trees.set_start) for trees in wholes])
    owner, rank = spread(listed[node])
    blanks = [trees.blank for trees in wholes if trees.blank_is_missing.any()]
    ensemble = Ensemble(
        n_features=n_features,
        n_outputs=n_outputs,
        tree_start=start,
        tree_output=output.astype(np.int32),
        left=np.where(left < 0, -1, left + (start[:-1] - roots[tree])[copy]).astype(np.int32),
        feature=feature[node].astype(np.int32),
        set_start=np.append(0, np.cumsum(listed[node])),
        set_codes=joined("set_codes")[(np.cumsum(listed) - listed)[node][owner] + rank],
        value=value[node] if is_wide else value[node, output[copy]][:, None],
        blank=blanks[0] if blanks else (np.nan, np.nan),
        truncates_categories=any(
            trees.truncates_categories and trees.is_categorical.any() for trees in wholes
        ),
        **{name: joined(name)[node] for name in _COPIED},
    )
    for part in fields(ensemble):
        if isinstance(array := getattr(ensemble, part.name), np.ndarray):
            array.flags.writeable = False
    return ensemble


def _reweighted(piece: Piece) -> tuple[Array, Array]:
    """Its values (nodes, new outputs), and whether each tree adds to each of those."""
    trees, _, weights = piece
    if trees.value.shape[1] > 1:
        return trees.value @ weights, np.broadcast_to(weights.any(axis=0), (trees.n_trees, weights.shape[1]))
    own = weights[trees.tree_output]
    return trees.value * own.repeat(np.diff(trees.tree_start), axis=0), own != 0
