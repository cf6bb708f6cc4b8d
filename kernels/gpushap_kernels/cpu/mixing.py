"""Mixed samples for a model that must be called, and the weighted means of what it returns.

A *cell* is one row with one coalition, and has a sample for each background row. Samples are numbered in
the order (row, coalition, background row), and a tile is any run of them.
"""

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.jit import allocating_kernel, kernel


def mix(rows: Array, coalitions: Array, player_of_column: Array, background: Array, tile: slice) -> Array:
    """A tile's samples. `coalitions` is (1 or rows, coalitions, players); both tables have one dtype."""
    samples = np.empty((tile.stop - tile.start, rows.shape[1]), rows.dtype)
    _mix(_fixed(rows), _fixed(coalitions), _fixed(player_of_column), _fixed(background), tile.start, samples)
    return samples


def accumulate(outputs: Array, weights: Array, first: int, totals: Array) -> None:
    """Adds the float64 outputs of the samples from `first` on, weighted, to `totals` (cells, outputs).

    Each is added on its own and in order, so the bits do not depend on where tiles end.
    """
    _accumulate(_fixed(outputs), _fixed(weights), first, totals)


def _fixed(array: Array) -> Array:
    """Contiguous and read-only, so that one compilation serves whatever users pass."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@allocating_kernel
def _mix(
    rows: Array, coalitions: Array, player_of_column: Array, background: Array, first: int, samples: Array
) -> None:
    n_background, count = len(background), coalitions.shape[1]
    present, done = np.empty(rows.shape[1], np.bool_), 0
    while done < len(samples):
        cell, background_row = divmod(first + done, n_background)
        row, coalition = rows[cell // count], coalitions[cell // count % len(coalitions), cell % count]
        for column in range(len(row)):
            present[column] = coalition[player_of_column[column]]
        run = min(n_background - background_row, len(samples) - done)
        for step in range(run):
            sample, absent = samples[done + step], background[background_row + step]
            for column in range(len(row)):
                own, other = row[column], absent[column]
                sample[column] = own if present[column] else other
        done += run


@kernel
def _accumulate(outputs: Array, weights: Array, first: int, totals: Array) -> None:
    done = 0
    while done < len(outputs):
        cell, background_row = divmod(first + done, len(weights))
        run = min(len(weights) - background_row, len(outputs) - done)
        for k in range(outputs.shape[1]):
            total = totals[cell, k]
            for step in range(run):
                total += weights[background_row + step] * outputs[done + step, k]
            totals[cell, k] = total
        done += run
