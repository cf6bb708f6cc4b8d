"""How ALE divides a feature: into steps between neighbouring edges, which are numbers or categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpushap.coalitions.engine import Game
from gpushap.errors import InputError
from gpushap.inspection.features import Feature, Levels, read_feature
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Bins:
    shown: Array  # (edges,) numbers, or labels as objects
    edges: Array  # the same in the model's terms
    widths: Array  # (edges - 1,)
    position: Array  # (rows,) where each row lies, counted in edges
    steps: list[Array]  # each (rows,): a step that the row helps to measure, or -1
    group: Array  # (rows,) its bin or its category, for the M-plot
    n_groups: int


def make_bins(game: Game, feature: Feature, rows: Array, count: int) -> Bins:
    """For those rows, all of which have a value."""
    if feature.levels is None:
        bins = _of_numbers(feature.values[rows], count)
    else:
        bins = _of_categories(game, feature.column, feature.levels, rows)
    if len(bins.edges) < 2:
        raise InputError(f"{feature.name!r} has only one value in the usable rows, so it has no local effect")
    return bins


def _of_numbers(values: Array, count: int) -> Bins:
    edges = np.unique(values)
    if len(edges) > count + 1:
        ranks = np.maximum(-(-np.arange(count + 1) * len(values) // count) - 1, 0)
        edges = np.unique(np.sort(values)[ranks])
    step = np.maximum(np.searchsorted(edges, values) - 1, 0)  # a bin holds its upper edge
    shown = edges.astype(np.float64)
    position = np.interp(values, shown, np.arange(len(edges)))
    return Bins(shown, edges, np.diff(shown), position, [step], step, len(edges) - 1)


def _of_categories(game: Game, column: int, levels: Levels, rows: Array) -> Bins:
    """A category's rows measure both the step that leads to it and the one that leaves it."""
    present, level = np.unique(levels.of_row[rows], return_inverse=True)
    order = np.arange(len(present))
    if not levels.ordered and len(present) > 2:
        order = _by_likeness(game, column, rows, level)
    place, chosen = np.argsort(order)[level], present[order]
    steps = [place - 1, np.where(place < len(order) - 1, place, -1)]
    return Bins(
        levels.labels[chosen], levels.codes[chosen], np.ones(len(order) - 1), place, steps, place, len(order)
    )


def _by_likeness(game: Game, column: int, rows: Array, level: Array) -> Array:
    """Puts categories whose rows are alike side by side, so that a step stays near the data.

    The order is that of the first principal component of their mean ranks in the numeric features.
    """
    counts = np.bincount(level)
    profiles = [np.zeros(len(counts))]
    for other in range(game.rows.shape[1]):
        if other != column and (feature := read_feature(game, other)).levels is None:
            ranks = pd.Series(feature.values[rows]).rank(pct=True).fillna(0.5)
            profiles.append(np.bincount(level, ranks - ranks.mean()) / counts)
    left, lengths, _ = np.linalg.svd(np.column_stack(profiles), full_matrices=False)
    scores = (left[:, 0] * lengths[0]).round(9)
    return np.argsort(scores if scores[0] <= scores[-1] else -scores, kind="stable")
