"""Slow, obvious implementations that every back end must match. Nothing here calls gpushap."""

import math

import numpy as np
import pandas as pd
import scipy.sparse


def assert_close(actual, expected, tolerance=1e-5):
    """Equal in shape, and within `tolerance` of the largest expected magnitude."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


def all_coalitions(players):
    """(2**players, players) booleans; coalition number s holds player j if bit j of s is set."""
    return np.array([[s >> j & 1 for j in range(players)] for s in range(2**players)], bool)


def shapley_values(worth):
    """From worth (rows, 2**players, ...) to values (rows, players, ...), by the definition."""
    players = worth.shape[1].bit_length() - 1
    values = np.zeros((len(worth), players, *worth.shape[2:]))
    for j in range(players):
        for s in range(2**players):
            if not s >> j & 1:
                size = s.bit_count()
                weight = math.factorial(size) * math.factorial(players - size - 1) / math.factorial(players)
                values[:, j] += weight * (worth[:, s + 2**j] - worth[:, s])
    return values


def allowed_orders(tree):
    """The orders of the players that keep each group together. A tree is a player, or a pair of trees."""
    if not isinstance(tree, tuple):
        return [[tree]]
    left, right = map(allowed_orders, tree)
    return [order for a in left for b in right for order in (a + b, b + a)]


def owen_values(worth, tree):
    """From worth (rows, 2**players, ...) to each player's mean step over the allowed orders."""
    orders = allowed_orders(tree)
    values = np.zeros((len(worth), len(orders[0]), *worth.shape[2:]))
    for order in orders:
        s = 0
        for j in order:
            values[:, j] += (worth[:, s + 2**j] - worth[:, s]) / len(orders)
            s += 2**j
    return values


def tree_of(linkage):
    nodes = list(range(len(linkage) + 1))
    for left, right in np.asarray(linkage)[:, :2].astype(int):
        nodes.append((nodes[left], nodes[right]))
    return nodes[-1]


def interaction_values(worth):
    """From worth (rows, 2**players, ...) to (rows, players, players, ...), by the definition."""
    values = shapley_values(worth)
    players = values.shape[1]
    pairs = np.zeros((len(worth), players, *values.shape[1:]))
    for i in range(players):
        for j in set(range(players)) - {i}:
            for s in range(2**players):
                if not s & (2**i + 2**j):
                    size = s.bit_count()
                    weight = (
                        math.factorial(size)
                        * math.factorial(players - size - 2)
                        / math.factorial(players - 1)
                    )
                    with_i = worth[:, s + 2**i + 2**j] - worth[:, s + 2**i]
                    pairs[:, i, j] += weight / 2 * (with_i - (worth[:, s + 2**j] - worth[:, s]))
        pairs[:, i, i] = values[:, i] - pairs[:, i].sum(axis=1)
    return pairs


def marginal_worth(predict, rows, background, weights=None, player_of_column=None):
    """Each coalition's mean prediction, its columns from the row and the others from the background."""
    n, size = rows.shape[0], background.shape[0]
    owner = np.arange(rows.shape[1]) if player_of_column is None else np.asarray(player_of_column)
    own, other = np.repeat(np.arange(n), size), np.tile(np.arange(size), n)
    worth = []
    for coalition in all_coalitions(owner.max() + 1):
        present = coalition[owner]
        if isinstance(rows, pd.DataFrame):
            mixed = background.iloc[other].reset_index(drop=True)
            for name in rows.columns[present]:
                mixed[name] = rows[name].iloc[own].reset_index(drop=True)
        elif scipy.sparse.issparse(rows):
            mixed = scipy.sparse.csr_matrix(
                np.where(present, rows.toarray()[own], background.toarray()[other])
            )
        else:
            mixed = np.where(present, rows[own], background[other])
        output = np.asarray(predict(mixed), float)
        worth.append(np.average(output.reshape(n, size, *output.shape[1:]), axis=1, weights=weights))
    return np.stack(worth, axis=1)
