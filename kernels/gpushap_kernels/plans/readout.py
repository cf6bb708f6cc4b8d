"""The linear map from a row's sums to its line of the result."""

from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.game import Game, Sums


class Readout(NamedTuple):
    """Entry e of a line adds up weight[i] * sums[source[i]], for i from start[e] up to start[e + 1]."""

    start: Array  # (entries + 1,) int64
    source: Array  # int32
    weight: Array  # float64


def list_readout(game: Game, sums: Sums, slots: Array) -> Readout:
    """A line of shape (len(slots), outputs) that holds those slots; a slot of -1 gives 0."""
    place = np.flatnonzero(slots >= 0)
    return _with_outputs(game, sums, len(slots), place, slots[place], np.ones(len(place)))


def matrix_readout(game: Game, sums: Sums, place: Array, size: int) -> Readout:
    """A line of shape (size, size, outputs), with player i at `place[i]`, whose rows sum to the values."""
    own = np.arange(sums.n_players)
    i, j = place[np.repeat(own, np.diff(sums.pair_start))], place[sums.partner]
    pair = sums.n_players + np.arange(len(i))
    entries = np.concatenate([place * (size + 1), i * size + j, j * size + i, i * (size + 1), j * (size + 1)])
    weights = np.repeat([1.0, -1.0], [len(own) + 2 * len(pair), 2 * len(pair)])
    return _with_outputs(game, sums, size * size, entries, np.concatenate([own, *[pair] * 4]), weights)


def mapped_readout(readout: Readout, matrix: Any, sums: Sums) -> Readout:
    """Of the line whose slots are a SciPy sparse `matrix` times those of this one."""
    from scipy import sparse

    shape = len(readout.start) - 1, sums.size
    own = sparse.csr_array((readout.weight, readout.source, readout.start), shape)
    both = sparse.csr_array(sparse.kron(matrix, sparse.eye_array(sums.n_outputs), "csr") @ own)
    both.sum_duplicates()
    return Readout(both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data)


def _with_outputs(game: Game, sums: Sums, size: int, entry: Array, slot: Array, weight: Array) -> Readout:
    k = sums.n_outputs
    kept = np.arange(k - game.last_is_implied)
    target, source, sign = kept, kept, np.ones(len(kept))
    if game.last_is_implied:
        target, source, sign = np.append(kept, [k - 1] * len(kept)), np.tile(kept, 2), np.append(sign, -sign)
    entry = (entry[:, None] * k + target).ravel()
    order = np.argsort(entry, kind="stable")
    return Readout(
        np.searchsorted(entry[order], np.arange(size * k + 1)),
        (slot[:, None] * k + source).ravel()[order].astype(np.int32),
        (weight[:, None] * sign * game.scale).ravel()[order],
    )
