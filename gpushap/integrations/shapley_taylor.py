"""The interactions that `shap.ExactExplainer` gives, which are not those of `shap.TreeExplainer`.

They are the Shapley-Taylor indices of order two (Sundararajan, Dhamdhere and Agarwal, 2020), each pair's
halved: the diagonal is v({i}) - v({}), and with M players

    pair(i, j) = the sum over S without i and j of  |S|! (M - |S| - 1)! / M!  *  the second difference at S
"""

import numpy as np
from scipy.special import comb

from gpushap.coalitions.engine import Game
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

_CELLS = 1 << 20


def taylor_matrices(game: Game) -> Array:
    """(rows, players, players, outputs), on the host."""
    count, outputs = len(game.engine.players.names), game.engine.n_outputs
    players = np.arange(count)
    members = (np.arange(2**count)[:, None] >> players & 1).astype(bool)
    weights = 1 / (count * comb(count - 1, players))  # by the size of S
    matrices = np.empty((len(game.rows), count, count, outputs))
    for rows in row_slices(len(game.rows), max(_CELLS // (len(members) * outputs), 1)):
        worth = np.moveaxis(on_host(game.worth(members, rows)), 1, -1)  # (rows, outputs, coalitions)
        matrices[rows, players, players] = np.moveaxis(worth[..., 1 << players] - worth[..., :1], -1, 1)
        for i, j in zip(*np.triu_indices(count, 1), strict=True):
            neither = np.flatnonzero(~members[:, i] & ~members[:, j])
            with_i = worth[..., neither | 1 << i | 1 << j] - worth[..., neither | 1 << i]
            difference = with_i - (worth[..., neither | 1 << j] - worth[..., neither])
            matrices[rows, i, j] = matrices[rows, j, i] = difference @ weights[members[neither].sum(axis=1)]
    return matrices
