"""Random orders of the players, and what each player adds along one."""

import numpy as np

from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray, Array


def draw_ranks(rng: np.random.Generator, stages: tuple[int, ...], n_players: int) -> Array:
    """Each player's place (orders, players), in the orders that the last of these running counts adds."""
    count = stages[-1] - (stages[-2] if len(stages) > 1 else 0)
    return rng.permuted(np.tile(np.arange(n_players), (count, 1)), axis=1)


def steps_by_player(along: AnyArray, ranks: Array) -> AnyArray:
    """(rows, orders, players, outputs), from the worth after 0, 1, ... and all players of each order."""
    steps = along[:, :, 1:] - along[:, :, :-1]
    return module_of(along).ascontiguousarray(steps[:, np.arange(len(ranks))[:, None], ranks])
