"""Synergy, redundancy and independence of features (Ittner et al., arXiv 2107.12436)."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import blocks, has_interactions, one_output
from gpushap.analysis.interaction_stream import interaction_blocks
from gpushap.analysis.pair_sums import PairSums
from gpushap.errors import InputError
from gpushap.results.explanation import Explanation
from gpushap_kernels.arrays import Array

# A projection ignores the length of what it projects on, so rounding noise would count as a direction.
# A vector that is this much shorter than those it came from is therefore taken to be zero.
_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class Relations:
    """Shares of feature i's attribution (the row), given feature j (the column). The three sum to 1."""

    synergy: pd.DataFrame
    redundancy: pd.DataFrame
    independence: pd.DataFrame
    n_rows: int


def feature_relations(
    model: Any, X: Any = None, output: int | str = 0, *, background: Any = None, **options: Any
) -> Relations:
    """How far each feature relies on, repeats or ignores each other one, over the rows of `X`.

    `model` is a model or an explainer. `background` and `options` are those of `gpushap.explain`. Without
    `X`, it is an Explanation or a result folder with interactions, and pairs that it lacks are NaN.

    An unused feature is wholly independent. On the diagonal, any other is wholly redundant.
    """
    if not isinstance(model, Explanation | str | os.PathLike):
        if X is None:
            raise InputError("pass the rows X with a model, or else a result that has interactions")
        return relations_from(_summed(interaction_blocks(model, X, background, options), output), others=0)
    if X is not None or background is not None or options:
        raise InputError(
            "a result is already computed, so it takes no X, background or options; to use a model file, "
            "load it first"
        )
    return relations_from(_summed(_stored_blocks(model), output), others=np.nan)


def _stored_blocks(result: Any) -> Iterator[Explanation]:
    for block in blocks(result):
        if not has_interactions(block):
            raise InputError(
                "the result has no interactions: explain with interactions=True, or pass the model and X"
            )
        yield block


def _summed(stream: Iterable[Explanation], output: int | str) -> PairSums:
    chosen = (one_output(block, output) for block in stream)
    first = next(chosen, None)
    if first is None:
        raise InputError("X has no rows")
    sums = PairSums(first)
    for block in itertools.chain([first], chosen):
        sums.add(block)
    return sums


def relations_from(sums: PairSums, others: float) -> Relations:
    """`others` is what a pair that was not summed stands for: 0 if it cannot interact, NaN if unknown."""
    gram, overlap, squares = sums.gram(), sums.overlap(others), sums.squares(others)
    if not np.isfinite(gram).all():
        raise InputError("the result holds attributions that are not finite numbers")
    own = np.diag(gram)[:, None]  # <p_i, p_i>
    along = _ratio(overlap, squares, _NOISE**2 * np.maximum(own, own.T))  # s_ij = along_ij p_ij
    shared = gram - along * overlap.T  # <a_ij, a_ji>
    autonomous = own - along * overlap  # <a_ij, a_ij>
    synergy = np.clip(_ratio(along * overlap, own, 0), 0, 1)
    repeated = _ratio(shared, autonomous.T, _NOISE**2 * own.T) * shared  # <r_ij, r_ij>
    redundancy = np.clip(_ratio(repeated, own, 0), 0, 1 - synergy)
    frames = (
        pd.DataFrame(matrix, pd.Index(sums.names, name="feature"), pd.Index(sums.names, name="given"))
        for matrix in (synergy, redundancy, 1 - synergy - redundancy)
    )
    return Relations(next(frames), next(frames), next(frames), sums.n_rows)


def _ratio(top: Array, bottom: Array, least: Array | float) -> Array:
    """Zero where the denominator is no more than `least`. NaN stays NaN."""
    return top / np.where(bottom <= least, np.inf, bottom)
