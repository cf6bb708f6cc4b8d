"""KernelSHAP's weighted least squares, with standard errors.

Only the odd part of a game, y(S) = (v(S) - v(not S)) / 2, bears on its Shapley values (OddSHAP,
arXiv 2602.01399). With memberships s = ±1, y is fitted on

    s_i - mean(s)                            one term for each player
    s_i s_j s_k - (s_i + s_j + s_k) / 3      one for each of some triples

after the even share of the total is taken out. All terms vanish at the full coalition, so the values sum to
the total. A triple's term has no Shapley value of its own: it only soaks up what would be sampling noise.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from gpushap.coalitions.designs import Design, count_pairs, draw_design, identifies
from gpushap.coalitions.subgame import random_stream
from gpushap.coalitions.uncertainty import observation_variance, small_sample_factor
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

_RIDGE = 1e-9  # on triples, in case a small design cannot tell some apart
_MOST_SHARED_ENTRIES, _MOST_OWN_ENTRIES = 2**25, 2**23  # pairs × terms, for all rows and for each
_MOST_LEADERS = 10
_KEPT = 16  # designs


@dataclass(frozen=True, eq=False)
class Factors:
    """What all rows that share a design share. Its lines are scaled by the root of each pair's weight."""

    signs: AnyArray  # (pairs, players) int8
    root_weights: AnyArray  # (pairs, 1)
    undrawn: AnyArray  # (pairs, 1)
    terms: AnyArray  # (pairs, terms): players first
    inverse: AnyArray  # (terms, pairs): from observations to coefficients
    leverage: AnyArray  # (pairs, 1)
    n_leaders: int  # each row adds the triples among this many of its own strongest players

    def uploaded(self) -> "Factors":
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **{name: runtime.to_device(part) for name, part in arrays.items()})


class Regressions:
    """One seed's designs and their factors, of which it keeps the latest. A pickle holds only the seed.

    `stages` are running counts of pairs, and each stage's design starts with that of the stage before.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.design = functools.lru_cache(_KEPT)(self._design)
        self.members = functools.lru_cache(_KEPT)(self._members)
        self.factors = functools.lru_cache(_KEPT)(self._factors)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Regressions, (self.seed,)

    def _design(self, n_players: int, stages: tuple[int, ...]) -> Design:
        rng = random_stream(self.seed, n_players, len(stages))
        if len(stages) > 1:
            return draw_design(self.design(n_players, stages[:-1]).members, stages[-1], rng)
        draws = (draw_design(np.zeros((0, n_players), bool), stages[0], rng) for _ in itertools.count())
        return next(filter(identifies, draws))

    def _members(self, n_players: int, stages: tuple[int, ...], gpu: int | None) -> AnyArray:
        members = self.design(n_players, stages).members
        return members if gpu is None else runtime.to_device(members)

    def _factors(self, n_players: int, stages: tuple[int, ...], gpu: int | None) -> Factors:
        factors = _with_affordable_triples(self.design(n_players, stages))
        return factors if gpu is None else factors.uploaded()


def _with_affordable_triples(design: Design) -> Factors:
    n_pairs, n_players = design.members.shape
    n_terms = n_players + math.comb(n_players, 3)
    if n_pairs == count_pairs(n_players):
        return _factorise(design)
    if n_terms <= 0.7 * n_pairs and n_terms * n_pairs <= _MOST_SHARED_ENTRIES:
        return _factorise(design, all_triples=True)
    # The more players there are, the less noise a few triples explain, and the fewer are worth fitting.
    affordable = [
        count
        for count in range(3, min(_MOST_LEADERS, n_players) + 1)
        if math.comb(count, 3)
        <= min((n_pairs - n_players) * min(count / n_players, 0.3), _MOST_OWN_ENTRIES / n_pairs)
    ]
    return _factorise(design, n_leaders=max(affordable, default=0))


def _factorise(design: Design, all_triples: bool = False, n_leaders: int = 0) -> Factors:
    signs, roots = 2 * design.members.astype(np.int8) - 1, np.sqrt(design.weights)[:, None]
    n_players = signs.shape[1]
    terms = signs - signs.mean(axis=1, keepdims=True)
    if all_triples:
        terms = np.hstack([terms, _triple_terms(signs.T, _triples(n_players)).T])
    terms *= roots
    gram = terms.T @ terms
    gram[:n_players, :n_players] += 1 / n_players  # pins the sum of the players' coefficients at 0
    gram[np.diag_indices_from(gram)] += _RIDGE * (np.arange(len(gram)) >= n_players)
    inverse = np.linalg.inv(gram) @ terms.T
    leverage = np.einsum("pt,tp->p", terms, inverse)[:, None]
    return Factors(signs, roots, design.undrawn[:, None], terms, inverse, leverage, n_leaders)


def solve(factors: Factors, odd: AnyArray, total: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Values and standard errors (rows, players, outputs) from `odd` (rows, pairs, outputs).

    Products are stacked by row, so that a row's bits do not depend on the rows beside it.
    """
    xp, (n_pairs, n_players) = module_of(odd), factors.signs.shape
    even_share = total[:, None] / n_players
    observed = factors.root_weights * (odd - factors.signs.sum(axis=1, keepdims=True) * even_share / 2)
    coefficients = factors.inverse @ observed
    residual = observed - factors.terms @ coefficients
    influence, leverage, n_terms = factors.inverse[:n_players], factors.leverage, len(factors.inverse)
    values = 2 * coefficients[:, :n_players] + even_share
    if factors.n_leaders:
        # Frisch-Waugh: fit the residual on the part of the new terms that the shared ones leave unexplained.
        leaders = _largest(xp.abs(values).sum(axis=2), factors.n_leaders)
        added = _triple_terms(factors.signs.T[leaders], _triples(factors.n_leaders)) * factors.root_weights.T
        explained = added @ factors.inverse.T  # (rows, triples, players)
        added -= explained @ factors.terms.T
        gram = added @ _transposed(added) + _RIDGE * xp.eye(added.shape[1])
        inverse = xp.linalg.inv(gram) @ added  # (rows, triples, pairs)
        coefficients = inverse @ residual
        values -= 2 * _transposed(explained) @ coefficients
        residual -= _transposed(added) @ coefficients
        influence = influence - _transposed(explained) @ inverse
        leverage = leverage + (added * inverse).sum(axis=1)[:, :, None]
        n_terms += added.shape[1]
    variance = influence**2 @ observation_variance(residual, leverage, factors.undrawn)
    return values, 2 * small_sample_factor(n_pairs - n_terms + 1) * xp.sqrt(variance)


def _largest(sizes: AnyArray, count: int) -> AnyArray:
    """The places of each row's largest. A sort would make the host wait for a GPU."""
    xp, places = module_of(sizes), []
    for _ in range(count):
        places.append(sizes.argmax(axis=1)[:, None])
        sizes = xp.where(xp.arange(sizes.shape[1]) == places[-1], -1, sizes)
    return xp.concatenate(places, axis=1)


def _triples(count: int) -> Array:
    return np.array(list(itertools.combinations(range(count), 3)), np.intp).reshape(-1, 3).T


def _triple_terms(signs: AnyArray, triples: Array) -> AnyArray:
    """(..., triples, pairs) from signs (..., players, pairs)."""
    first, second, third = (signs[..., places, :] for places in triples)
    return (3 * first * second * third - first - second - third).astype(np.float64) / 3


def _transposed(stack: AnyArray) -> AnyArray:
    return stack.transpose(0, 2, 1)
