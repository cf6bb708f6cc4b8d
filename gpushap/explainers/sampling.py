"""Shapley values of any model, by Štrumbelj and Kononenko's Monte Carlo method."""

import sys
from typing import Any

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.orders import draw_ranks, steps_by_player
from gpushap.coalitions.subgame import Subgame, random_stream
from gpushap.coalitions.uncertainty import small_sample_factor
from gpushap.errors import InputError
from gpushap.explainers.sampled import Estimator, SampledExplainer
from gpushap.runtime.arrays import beside, module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime


class SamplingExplainer(SampledExplainer):
    """Averages f(x with j) - f(x without j) over random orders, each with one random background row.

    Its cost does not grow with the background. `nsamples` counts the model's evaluations: an order takes
    players + 1 of them, and "auto" is 1000 orders. The options are those of `KernelExplainer`, without
    `l1_reg` and the logit link.
    """

    _method = "sampling"

    def _check_options(self) -> None:
        if self._link != "identity":
            raise InputError(
                'link="logit" acts on a mean over the whole background, which this method never takes: '
                "use KernelExplainer, or explain the model's log-odds"
            )

    def _estimator(self, n_players: int, **options: Any) -> Estimator:
        return _Walks(n_players, self._seed)


class _Walks:
    """A draw walks from a background row to the explained row, one player at a time."""

    fewest, usual, most = 4, 1000, sys.maxsize

    def __init__(self, n_players: int, seed: int) -> None:
        self._n_players, self._seed, self.cost = n_players, seed, n_players + 1

    def observe(self, subgame: Subgame, stages: tuple[int, ...], total: AnyArray) -> AnyArray:
        game, rng = subgame.game, random_stream(self._seed, subgame.block, len(stages))
        ranks = draw_ranks(rng, stages, self._n_players)
        background_rows = rng.choice(len(game.background), len(ranks), p=game.engine.weights).repeat(
            self.cost
        )
        along = game.engine.xp.empty((len(total), len(background_rows), total.shape[1]))
        size = game.evaluator.tile_size()
        for tile in row_slices(len(background_rows), size):
            walk, step = np.divmod(np.arange(tile.start, tile.stop), self.cost)
            members = np.zeros((len(walk), len(game.engine.players.names)), bool)
            members[:, subgame.players] = ranks[walk] < step[:, None]
            present = members[:, game.engine.players.of_column]
            for block in row_slices(len(total), max(size // len(walk), 1)):
                rows = subgame.rows[block]
                along[block, tile] = _outputs(
                    game, _samples(subgame, rows, present, background_rows[tile]), rows
                )
        return steps_by_player(along.reshape(len(total), len(ranks), self.cost, -1), ranks)

    def estimate(
        self, subgame: Subgame, stages: tuple[int, ...], observed: AnyArray, total: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        """A walk's steps sum to f(x) - f(background row), whose known mean makes it a control variate."""
        xp, count = module_of(total), stages[-1]
        means = observed.mean(axis=1)
        deviations = observed - means[:, None]
        whole = deviations.sum(axis=2, keepdims=True)
        variances, spread = (deviations**2).sum(axis=1), (whole**2).sum(axis=1)
        # Where every background row drawn gave the same output, the gap goes to the least certain players.
        varies = spread > 1e-12 * (observed**2).sum(axis=(1, 2))[:, None]
        shares = xp.where(varies, (deviations * whole).sum(axis=1), variances + 1e-12 * means**2 + 1e-300)
        shares /= shares.sum(axis=1, keepdims=True)
        gap = total[:, None] - means.sum(axis=1, keepdims=True)
        noise = ((deviations - shares[:, None] * whole) ** 2).sum(axis=1) / (count - 2)
        variance = noise / count + xp.where(varies, noise / xp.maximum(spread, 1e-300), shares**2) * gap**2
        return means + shares * gap, small_sample_factor(count - 2) * xp.sqrt(variance)


def _outputs(game: Game, samples: AnyArray, rows: Array) -> AnyArray:
    """A step at a player in which the two rows are equal needs no call."""
    if runtime.is_device_array(samples):
        return game.predict(samples, rows)
    flat = samples.reshape(-1, samples.shape[2])
    bits = np.ascontiguousarray(flat).view(f"V{flat.itemsize * flat.shape[1]}")[:, 0]
    is_new = np.append(True, bits[1:] != bits[:-1])
    outputs = game.predict(flat[is_new], rows.repeat(samples.shape[1])[is_new])
    return outputs[is_new.cumsum() - 1].reshape(*samples.shape[:2], -1)


def _samples(subgame: Subgame, rows: Array, present: Array, background_rows: Array) -> AnyArray:
    game = subgame.game
    if game.imputer is not None:
        return game.imputer(game.rows[rows], present)[:, :, 0]  # an image has one fill
    return game.engine.xp.where(
        beside(game.rows, present), game.rows[rows][:, None], game.background[background_rows]
    )
