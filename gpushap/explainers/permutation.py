"""Shapley values of any model, from random orders of the players."""

import math
import sys
from typing import Any

import numpy as np

from gpushap.coalitions.orders import draw_ranks, steps_by_player
from gpushap.coalitions.subgame import Subgame, random_stream
from gpushap.coalitions.uncertainty import small_sample_factor
from gpushap.explainers.sampled import Estimator, SampledExplainer
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray


class PermutationExplainer(SampledExplainer):
    """Adds the players one by one, in random orders and in their reverses, and averages what each adds.

    `nsamples` counts coalitions: an order and its reverse take 2 × players of them. "auto" is about 2048, and
    at least 32 such pairs of orders. The options are those of `KernelExplainer`, without `l1_reg`.
    """

    _method = "permutation"
    _fewest_orders = 2  # for a standard error

    def _estimator(self, n_players: int, **options: Any) -> Estimator:
        return _AntitheticOrders(n_players, self._seed, self._fewest_orders)


class _AntitheticOrders:
    most = sys.maxsize

    def __init__(self, n_players: int, seed: int, fewest: int) -> None:
        self._n_players, self._seed, self.fewest = n_players, seed, fewest
        self.cost, self.usual = 2 * n_players, max(1024 // n_players + 1, 32)

    def observe(self, subgame: Subgame, stages: tuple[int, ...], total: AnyArray) -> AnyArray:
        xp, size = module_of(total), self._n_players
        ranks = draw_ranks(random_stream(self._seed, subgame.block, len(stages)), stages, size)
        leading = (ranks[:, None] < np.arange(1, size)[:, None]).reshape(-1, size)
        worth = subgame.worth(np.concatenate([leading, ~leading]))
        odd = (worth[:, : len(leading)] - worth[:, len(leading) :]) / 2
        # The mean of a step forwards and the same step backwards is the step in the game's odd part.
        end = xp.broadcast_to(total[:, None, None] / 2, (len(total), len(ranks), 1, total.shape[1]))
        inner = odd.reshape(len(total), len(ranks), size - 1, total.shape[1])
        return steps_by_player(xp.concatenate([-end, inner, end], axis=2), ranks)

    def estimate(
        self, subgame: Subgame, stages: tuple[int, ...], observed: AnyArray, total: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        factor = small_sample_factor(stages[-1] - 1) / math.sqrt(stages[-1])
        return observed.mean(axis=1), factor * observed.std(axis=1, ddof=int(stages[-1] > 1))
