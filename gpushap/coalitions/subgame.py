"""A game cut down to some rows and to the players who can matter in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpushap.coalitions.engine import Game, RowError
from gpushap.runtime.arrays import module_of
from gpushap.runtime.checks import holds
from gpushap.runtime.memory import tile_bytes
from gpushap.validation import whole_number
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

# Rows share their random draws with the others of their block, which is fixed by their numbers in the job.
BLOCK_ROWS = 64


class Logit(NamedTuple):
    clip: float | None = None  # probabilities are first moved this far from 0 and 1

    def takes(self, means: AnyArray) -> AnyArray:
        return (means > 0) & (means < 1) if self.clip is None else abs(means - 0.5) <= 0.5 + 1e-9

    @property
    def complaint(self) -> str:
        if self.clip is not None:
            return 'outside [0, 1], but link="logit" needs probabilities'
        return (
            'outside the open interval (0, 1), which link="logit" needs: '
            "for probabilities of 0 or 1, pass clip=1e-6"
        )

    def __call__(self, means: AnyArray) -> AnyArray:
        xp = module_of(means)
        means = means if self.clip is None else xp.clip(means, self.clip, 1 - self.clip)
        return xp.log(means) - xp.log1p(-means)


@dataclass(frozen=True, eq=False)
class Subgame:
    game: Game
    rows: Array  # positions in `game.rows`
    players: Array  # positions among the engine's players
    block: int
    link: Logit | None
    own_base: bool  # the empty coalition's worth comes from the imputer, and not from the background

    def of_rows(self, chosen: Array | slice) -> "Subgame":
        return replace(self, rows=self.rows[chosen])

    def worth(self, coalitions: AnyArray) -> AnyArray:
        """(rows, coalitions, outputs), through the link, for booleans (coalitions, these players)."""
        members = module_of(coalitions).zeros((len(coalitions), len(self.game.engine.players.names)), bool)
        members[:, self.players] = coalitions
        means = self.game.worth(members, self.rows)
        if self.link is None:
            return means
        if not holds(inside := self.link.takes(means).all(axis=(1, 2))):
            row = self.game.first_row + int(self.rows[np.argmin(runtime.to_host(inside))])
            raise RowError(row, f"gave a mean output {self.link.complaint}")
        return self.link(means)

    def ends(self) -> tuple[AnyArray, AnyArray]:
        """The worth of no player and that of all, each (rows, outputs)."""
        plain = self if self.own_base else replace(self, game=replace(self.game, imputer=None))
        both = plain.worth(np.arange(2).repeat(len(self.players)).reshape(2, -1) > 0)
        return both[:, 0], both[:, 1]


def subgames(game: Game, link: Logit | None, own_base: bool, numbers_per_row: int) -> Iterator[Subgame]:
    """Every row once, with others of its block that have the same active players and that fit in memory."""
    n_rows, first = len(game.rows), game.first_row
    most = max(4 * tile_bytes(runtime.is_device_array(game.rows)) // (8 * numbers_per_row), 1)
    for block in range(first // BLOCK_ROWS, -(-(first + n_rows) // BLOCK_ROWS)):
        start = max(block * BLOCK_ROWS - first, 0)
        active = game.active_players(slice(start, (block + 1) * BLOCK_ROWS - first))
        alike: dict[bytes, list[int]] = {}
        for row, pattern in enumerate(active):
            alike.setdefault(pattern.tobytes(), []).append(row)
        for rows in alike.values():
            for part in row_slices(len(rows), most):
                players = np.flatnonzero(active[rows[0]])
                yield Subgame(game, start + np.array(rows[part]), players, block, link, own_base)


def random_stream(seed: int, *purpose: int) -> np.random.Generator:
    """Independent draws for each purpose, such as a block of rows."""
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=purpose))
