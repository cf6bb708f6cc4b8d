"""Friedman and Popescu's H statistics of interaction (arXiv 0811.1679)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpushap.coalitions.engine import Game
from gpushap.errors import InputError
from gpushap.inspection.structure import TreeSum
from gpushap.inspection.study import Options, study, with_background
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.validation import Groups, find_name, read_keys, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

_MOST_VALUES = 2**22  # of partial dependence, in one batch of coalitions
_MOST_COALITIONS = 512


@dataclass(frozen=True, eq=False)
class HStatistic:
    """A strength is the root mean square of H's numerator, in the output's units. Diagonals are NaN."""

    overall: pd.Series  # H squared of each feature against all the others
    pairwise: pd.DataFrame  # H squared of each pair
    overall_strength: pd.Series
    pairwise_strength: pd.DataFrame
    rows: Array  # the positions in X of the rows that were used
    n_rows: int  # in X

    @property
    def subsampled(self) -> bool:
        return len(self.rows) < self.n_rows


def h_statistic(
    model: Any,
    X: Any,
    features: Sequence[str | int] | None = None,
    *,
    output: int | str | None = None,
    max_rows: int | None = 1000,
    seed: int = 0,
    groups: Groups | None = None,
    **options: Unpack[Options],
) -> HStatistic:
    """The share of variance that interaction explains, for each of `features` (or all) and each pair of them.

    Beyond `max_rows`, a random sample of the rows is used, as the result says. The sums of squares run over
    all outputs, unless one is chosen.
    """
    if max_rows is not None:
        whole_number("max_rows", max_rows, 2)
    whole_number("seed", seed, 0)
    game = study(model, X, options, groups)
    if (n_rows := len(game.rows)) < 2:
        raise InputError("H compares variances, so X needs at least 2 rows")
    rows = np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, max_rows or n_rows), replace=False))
    players = _chosen_players(game, features)
    require_memory((4, len(players), len(players)), np.dtype(np.float64), "choose some with features=")
    with progress_bar(len(rows), game.engine.settings.progress) as advance:
        dependence = _Dependence(game, rows, output)
        overall, pairwise = _measure(dependence, players, lambda share: advance(share * len(rows)))
    names = [game.engine.players.names[player] for player in players]
    overall_h, overall_strength = (pd.Series(part, names) for part in overall)
    pairwise_h, pairwise_strength = (pd.DataFrame(part, names, names) for part in pairwise)
    return HStatistic(overall_h, pairwise_h, overall_strength, pairwise_strength, rows, n_rows)


class _Dependence:
    """Centred partial dependence at the chosen rows, over those same rows: (coalitions, rows, outputs)."""

    def __init__(self, game: Game, rows: Array, output: int | str | None) -> None:
        engine = game.engine
        self._game, self._rows = with_background(game, game.rows[rows]), rows
        self._trees = TreeSum.of(self._game)
        names = engine.output_names or ("0",)
        self._outputs = slice(None) if output is None else [find_name(output, names, "output")]
        self.is_used = engine.used_players()
        self.batch = min(_MOST_VALUES // (len(rows) * engine.n_outputs) + 1, _MOST_COALITIONS)
        predictions = runtime.to_host(game.predict(game.rows[rows], rows))[:, self._outputs]
        self.whole = predictions - predictions.mean(axis=0)
        self.noise = _rounding_noise(predictions, engine.settings.dtype)

    def __call__(self, coalitions: Array) -> Array:
        game = self._game
        worth = (
            self._trees.worth(game.background, coalitions)
            if self._trees
            else game.worth(coalitions, self._rows)
        )
        values = np.ascontiguousarray(runtime.to_host(worth)[..., self._outputs].swapaxes(0, 1))
        return values - values.mean(axis=1, keepdims=True)

    def possible_pairs(self, players: Array) -> Array:
        """As places in `players`: (pairs, 2)."""
        possible = np.outer(self.is_used[players], self.is_used[players])
        if self._trees:
            possible &= self._trees.share_a_path()[np.ix_(players, players)]
        return np.argwhere(np.triu(possible, 1))


def _measure(
    dependence: _Dependence, players: Array, advance: Callable[[float], object]
) -> tuple[Array, Array]:
    """H squared and the strength, stacked: (2, players) and (2, players, players)."""
    only = players[:, None] == np.arange(len(dependence.is_used))
    used, pairs = np.flatnonzero(dependence.is_used[players]), dependence.possible_pairs(players)
    alone, work = np.zeros((len(players), *dependence.whole.shape)), 2 * len(used) + len(pairs)
    overall, pairwise = np.zeros((2, len(players))), np.zeros((2, len(players), len(players)))
    for part in row_slices(len(used), dependence.batch):
        own = used[part]
        alone[own], others = np.split(dependence(np.concatenate([only[own], ~only[own]])), 2)
        overall[:, own] = _share(dependence.whole[None], alone[own] + others, dependence.noise)
        advance(2 * len(own) / work)
    for part in row_slices(len(pairs), dependence.batch):
        j, k = pairs[part].T
        together = dependence(only[j] | only[k])
        pairwise[:, j, k] = pairwise[:, k, j] = _share(together, alone[j] + alone[k], dependence.noise)
        advance(len(j) / work)
    pairwise[:, np.eye(len(players), dtype=bool)] = np.nan
    return overall, pairwise


def _share(joint: Array, additive: Array, noise: float) -> Array:
    """H squared and the strength. Rounding counts as no interaction, or noise would be divided by noise."""
    excess, variance = (np.square(values).mean(axis=(1, 2)) for values in (joint - additive, joint))
    excess[excess <= noise**2] = 0
    return np.stack([excess / np.maximum(variance, max(noise**2, np.finfo(float).tiny)), np.sqrt(excess)])


def _rounding_noise(predictions: Array, precision: np.dtype[Any]) -> float:
    with np.errstate(over="ignore"):
        is_single = precision == np.float32 or (predictions.astype(np.float32) == predictions).all()
    return float(np.abs(predictions).max()) * (2e-7 if is_single else 1e-12)


def _chosen_players(game: Game, features: Sequence[str | int] | None) -> Array:
    names = game.engine.players.names
    if features is None:
        return np.arange(len(names))
    players = [game.engine.columns.find_player(key) for key in read_keys(features)]
    if not players or len(set(players)) < len(players):
        raise InputError(f"features must list one or more features, each once, not {features!r}")
    return np.array(players)
