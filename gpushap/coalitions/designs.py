"""Which coalitions KernelSHAP evaluates.

Coalitions come in complementary pairs, each named by its smaller side. The pairs are spread evenly over
the sizes, without replacement, and a size with few enough pairs is enumerated (Leverage
SHAP, arXiv 2410.01917).
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from gpushap_kernels.arrays import Array

_COUNTLESS = 2**62


@dataclass(frozen=True, eq=False)
class Design:
    members: Array  # (pairs, players) bool
    weights: Array  # (pairs,): the Shapley kernel's mass at a pair's size, over the pairs drawn there
    undrawn: Array  # (pairs,): the share of the pairs of that size that the design leaves out


def count_pairs(n_players: int) -> int:
    return int(2 ** (n_players - 1) - 1)


def draw_design(known: Array, n_pairs: int, rng: np.random.Generator) -> Design:
    """A design that starts with the `known` members (pairs, players): none, or those of a smaller design."""
    n_players = known.shape[1]
    sizes = np.arange(1, n_players // 2 + 1)
    totals = np.array([_pairs_of_size(n_players, size) for size in sizes.tolist()])
    counts, known_sizes = _spread(n_pairs, totals), known.sum(axis=1)
    added = [
        _draw_more(known[known_sizes == size], size, count, total, rng)
        for size, count, total in zip(sizes.tolist(), counts.tolist(), totals.tolist(), strict=True)
    ]
    members = np.concatenate([known, *added])
    place = members.sum(axis=1) - 1
    mass = np.where(2 * sizes == n_players, 1, 2) / (sizes * (n_players - sizes))
    return Design(members, mass[place] / counts[place] / mass.sum(), 1 - counts[place] / totals[place])


def identifies(design: Design) -> bool:
    """Only a design with few pairs for each player is ever so unlucky that it cannot tell two apart."""
    centred = design.members - design.members.mean(axis=1, keepdims=True)
    return bool(np.linalg.eigvalsh(centred.T @ centred + 1)[0] > 1e-6)


def _pairs_of_size(n_players: int, size: int) -> int:
    if size > 62:
        return _COUNTLESS
    return min(math.comb(n_players, size) // (2 if 2 * size == n_players else 1), _COUNTLESS)


def _spread(n_pairs: int, totals: Array) -> Array:
    """As even as the totals allow. A larger budget takes nothing from any size."""
    counts = np.zeros(len(totals), np.int64)
    while left := n_pairs - counts.sum():
        has_room = np.flatnonzero(counts < totals)[:left]
        counts[has_room] += min(left // len(has_room), (totals - counts)[has_room].min())
    return counts


def _draw_more(known: Array, size: int, count: int, total: int, rng: np.random.Generator) -> Array:
    """New pairs of one size, which bring the known ones up to `count`."""
    n_players, seen, found = known.shape[1], {row.tobytes() for row in known}, [known[:0]]
    while wanted := count - len(seen):
        if 2 * count > total:  # rejection would be slow
            chosen = rng.permutation(np.array(list(itertools.combinations(range(n_players), size))))
        else:
            chosen = np.argpartition(rng.random((wanted, n_players)), size, axis=1)[:, :size]
        members = np.zeros((len(chosen), n_players), bool)
        np.put_along_axis(members, chosen, True, axis=1)
        if 2 * size == n_players:  # both sides have this size: the one with player 0 names the pair
            members ^= ~members[:, :1]
        for row in members:
            if len(seen) < count and (key := row.tobytes()) not in seen:
                seen.add(key)
                found.append(row[None])
    return np.concatenate(found)
