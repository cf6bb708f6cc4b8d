"""The samples around a row to which LIME fits its line, with the weight of each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from gpushap.coalitions.intervals import Bins
from gpushap.coalitions.subgame import Subgame
from gpushap.errors import InputError
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

# The Shapley kernel is infinite for no player and for all. This much more than the other weights together
# leaves an error of about its reciprocal, and a larger number would lose more than that to rounding.
_PINNING = 1e7


class Neighbours(NamedTuple):
    present: AnyArray  # (rows, players, samples) bool
    outputs: AnyArray  # (rows, outputs, samples)
    weights: AnyArray  # (rows, 1, samples)
    pinned: int = 0  # the first samples, through which the line must pass


@dataclass(frozen=True, eq=False)
class BinnedNeighbourhood:
    """Each player is drawn from the background on its own, and is present if it falls in the row's bin.

    The draws do not depend on the row, so all rows of a block share them and the model's outputs on them.
    """

    bins: list[Bins]
    nsamples: int
    width: float

    def around(self, subgame: Subgame, rng: np.random.Generator) -> Neighbours:
        game, engine, xp = subgame.game, subgame.game.engine, subgame.game.engine.xp
        of_column, n_players = engine.players.of_column, len(engine.players.names)
        background_rows = rng.choice(len(engine.weights), (n_players, self.nsamples), p=engine.weights)
        cells = np.take_along_axis(engine.background.T, background_rows[of_column], axis=1)
        present = self._sharing_bins(subgame, cells)
        samples = engine.place(cells.T, game.rows.dtype)
        outputs = xp.repeat(game.predict(samples[None], subgame.rows).swapaxes(1, 2), len(present), axis=0)
        self._plant_rare_values(subgame, samples, present, outputs, rng)
        matches = present.sum(axis=1, keepdims=True, dtype=np.int32)
        weights = xp.exp((matches - matches.max(axis=2, keepdims=True)) / (2 * self.width**2))
        self._require_spread(subgame, weights)
        return Neighbours(present, outputs, weights)

    def _sharing_bins(self, subgame: Subgame, cells: Array) -> AnyArray:
        engine, own = subgame.game.engine, runtime.to_host(subgame.game.rows[subgame.rows]).T
        present = engine.xp.ones((len(subgame.rows), len(subgame.players), self.nsamples), bool)
        for place, player in enumerate(subgame.players):
            for column in np.flatnonzero(engine.players.of_column == player):
                ours, theirs = (engine.place(self.bins[column].codes(part[column])) for part in (own, cells))
                present[:, place] &= ours[:, None] == theirs
        return present

    def _plant_rare_values(
        self,
        subgame: Subgame,
        samples: AnyArray,
        present: AnyArray,
        outputs: AnyArray,
        rng: np.random.Generator,
    ) -> None:
        """Where few samples or none share a row's bin, gives some of them the row's own value."""
        game, engine = subgame.game, subgame.game.engine
        fewest, n_players = max(self.nsamples // 100, 8), len(engine.players.names)
        rare = np.zeros((len(present), n_players), bool)
        rare[:, subgame.players] = runtime.to_host(present.sum(axis=2)) < fewest
        if not rare.any():
            return
        plots = np.zeros((n_players, self.nsamples), bool)
        for plot in plots:
            plot[rng.choice(self.nsamples, fewest, replace=False)] = True
        for row in np.flatnonzero(rare.any(axis=1)).tolist():
            planted, position = plots & rare[row, :, None], subgame.rows[row : row + 1]
            changed = np.flatnonzero(planted.any(axis=0))
            takes_own = engine.place(planted[:, changed][engine.players.of_column].T)
            mixed = engine.xp.where(takes_own, game.rows[position], samples[changed])
            outputs[row][:, changed] = game.predict(mixed[None], position)[0].T
            present[row] |= engine.place(planted[subgame.players])

    def _require_spread(self, subgame: Subgame, weights: AnyArray) -> None:
        effective = runtime.to_host(weights.sum(axis=2) ** 2 / (weights**2).sum(axis=2))[:, 0]
        if effective.min() < len(subgame.players) + 2:
            row = subgame.game.first_row + subgame.rows[effective.argmin()]
            raise InputError(
                f"with kernel_width={self.width:g}, row {row:,} (counting from 0) has in effect "
                f"{effective.min():.0f} neighbour(s), too few to weigh {len(subgame.players)} features: "
                "raise kernel_width or nsamples"
            )


@dataclass(frozen=True, eq=False)
class ShapleyNeighbourhood:
    """Coalitions with their worth, under the Shapley kernel: all of them, or draws in proportion to it."""

    nsamples: int

    def is_complete(self, n_players: int) -> bool:
        return bool(2**n_players <= self.nsamples)

    def around(self, subgame: Subgame, rng: np.random.Generator) -> Neighbours:
        engine, n_rows, n_players = subgame.game.engine, len(subgame.rows), len(subgame.players)
        inner, weights = self._coalitions(n_players, rng)
        members = np.concatenate([np.zeros((1, n_players), bool), np.ones((1, n_players), bool), inner])
        weights = np.concatenate([[_PINNING, _PINNING], weights / weights.sum()])
        present, weights = (
            engine.xp.repeat(engine.place(array)[None], n_rows, axis=0)
            for array in (members.T, weights[None])
        )
        return Neighbours(present, engine.place(subgame.worth(members).swapaxes(1, 2)), weights, pinned=2)

    def _coalitions(self, n_players: int, rng: np.random.Generator) -> tuple[Array, Array]:
        sizes = np.arange(1, n_players)
        mass = 1 / (sizes * (n_players - sizes))
        if self.is_complete(n_players):
            members = (np.arange(1, 2**n_players - 1)[:, None] >> np.arange(n_players)) & 1 > 0
            return members, (mass / comb(n_players, sizes))[members.sum(axis=1) - 1]
        drawn = rng.choice(sizes, (self.nsamples - 2, 1), p=mass / mass.sum())
        return rng.permuted(np.arange(n_players) < drawn, axis=1), np.ones(len(drawn))
