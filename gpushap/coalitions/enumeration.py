"""Shapley values and interactions from the worth of every coalition."""

import math

import numpy as np

from gpushap.coalitions.subgame import Subgame
from gpushap.runtime.arrays import beside, module_of
from gpushap_kernels.arrays import AnyArray, Array


def all_worths(subgame: Subgame) -> AnyArray:
    """(rows, 2**players, outputs). Coalition number s holds player j if bit j of s is set."""
    count = len(subgame.players)
    octets = np.arange(2**count, dtype="<u4").view(np.uint8).reshape(-1, 4)
    worth = subgame.worth(np.unpackbits(octets, axis=1, count=count, bitorder="little").view(bool))
    if subgame.game.imputer is not None:
        worth[:, 0], worth[:, -1] = subgame.ends()
    return worth


def shapley_values(worth: AnyArray) -> AnyArray:
    """(rows, players, outputs). Differences come first, so an idle player gets exactly 0."""
    count = worth.shape[1].bit_length() - 1
    weights = beside(worth, _weights(count - 1))
    return module_of(worth).concatenate([weights @ _gains(worth, j) for j in range(count)], axis=1)


def interaction_values(worth: AnyArray) -> AnyArray:
    """(rows, players, players, outputs). Each pair is split in two, and lines sum to the values."""
    values = shapley_values(worth)
    n_rows, count, n_outputs = values.shape
    matrix = module_of(worth).zeros((n_rows, count, count, n_outputs))
    weights = beside(worth, _weights(max(count - 2, 0)) / 2)
    for j in range(1, count):
        gains = _gains(worth, j)
        for i in range(j):
            matrix[:, i, j] = matrix[:, j, i] = (weights @ _gains(gains, i))[:, 0]
    for j in range(count):
        matrix[:, j, j] = values[:, j] - matrix[:, j].sum(axis=1)
    return matrix


def _gains(worth: AnyArray, player: int) -> AnyArray:
    """What the player adds to each coalition of the others."""
    halves = worth.reshape(len(worth), -1, 2, 2**player, worth.shape[-1])
    return (halves[:, :, 1] - halves[:, :, 0]).reshape(len(worth), -1, worth.shape[-1])


def _weights(others: int) -> Array:
    """(1, 2**others): the chance that, in a random order, just those others come before the player."""
    by_size = np.array([1 / (others + 1) / math.comb(others, size) for size in range(others + 1)])
    return np.asarray(by_size[np.bitwise_count(np.arange(2**others))][None])
