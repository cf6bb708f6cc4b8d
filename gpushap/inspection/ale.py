"""Accumulated local effects, and the M-plot (Apley and Zhu, arXiv 1612.08468)."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy import ndimage

from gpushap.coalitions.engine import Game
from gpushap.errors import InputError
from gpushap.inspection.bins import Bins, make_bins
from gpushap.inspection.features import one_or_two
from gpushap.inspection.study import Options, as_result, predict_rows, predict_with, study
from gpushap.runtime.progress import progress_bar
from gpushap.validation import whole_number
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

_MOST_CELLS = 10**7


@dataclass(frozen=True, eq=False)
class AccumulatedEffect:
    """`effect` and `marginal` have an axis for each feature, and one for the outputs if there are several."""

    features: tuple[str, ...]
    grid: Any  # the bins' edges, or labels of the dtype object; a pair has one array for each feature
    effect: AnyArray  # at the grid; for a pair, the interaction alone
    marginal: AnyArray  # the M-plot: the mean output in each bin or category, NaN where there is no row
    counts: Array  # the rows behind `marginal`
    output_names: tuple[str, ...] | None
    n_rows: int  # those of X. Any that lack a value for the features are left out of `counts`.
    scale: str | None = None


def ale(
    model: Any, X: Any, features: str | int | Sequence[str | int], bins: int = 20, **options: Unpack[Options]
) -> AccumulatedEffect:
    """The effect of one feature, or the interaction of a pair, from small moves of each row within its bin.

    A numeric feature is cut at its quantiles into at most `bins` bins. The effect averages 0 over the rows.
    """
    whole_number("bins", bins, 1)
    game = study(model, X, options)
    chosen = one_or_two(game, features)
    names = tuple(feature.name for feature in chosen)
    rows = np.flatnonzero(np.all([feature.known for feature in chosen], axis=0))
    if not len(rows):
        raise InputError(f"no row of X has a value for {' and '.join(map(repr, names))}")
    axes = [make_bins(game, feature, rows, int(bins)) for feature in chosen]
    if (cells := math.prod(len(axis.edges) for axis in axes)) > _MOST_CELLS:
        raise InputError(f"the grid has {cells:,} points, but the limit is {_MOST_CELLS:,}: use fewer bins")

    effect = _local_effects(game, rows, [feature.column for feature in chosen], axes)
    for dimension in range(len(axes)):
        effect = _accumulated(effect, dimension)
    if len(axes) == 2:
        effect = _without_main_effects(effect, axes)
    effect -= _at(effect, [axis.position for axis in axes]).mean(axis=0)
    groups = np.array([axis.group for axis in axes])
    marginal, counts = _means(predict_rows(game)[rows], groups, [axis.n_groups for axis in axes])
    grid = axes[0].shown if len(axes) == 1 else tuple(axis.shown for axis in axes)
    return AccumulatedEffect(
        names,
        grid,
        as_result(game, effect),
        as_result(game, marginal),
        counts,
        game.engine.output_names,
        len(game.rows),
        game.evaluator.scale,
    )


def _local_effects(game: Game, rows: Array, columns: list[int], axes: list[Bins]) -> Array:
    """The mean difference across each step, or second difference across each cell: (steps..., outputs)."""
    choices = [np.array(steps) for steps in itertools.product(*(axis.steps for axis in axes))]
    cells, rows = np.concatenate(choices, axis=1), np.tile(rows, len(choices))
    cells, rows = cells[:, (cells >= 0).all(axis=0)], rows[(cells >= 0).all(axis=0)]
    corners = np.array(list(itertools.product((0, 1), repeat=len(axes))))
    signs = np.prod(2 * corners - 1, axis=1)[:, None]
    differences = np.empty((len(rows), game.engine.n_outputs))
    with progress_bar(len(rows), game.engine.settings.progress) as advance:
        for block in row_slices(len(rows), game.evaluator.tile_size()):
            values = [axis.edges[cells[at, block, None] + corners[:, at]] for at, axis in enumerate(axes)]
            outputs = runtime.to_host(predict_with(game, rows[block], columns, np.stack(values, axis=2)))
            differences[block] = (signs * outputs).sum(axis=1)
            advance(len(outputs))
    means, counts = _means(differences, cells, [len(axis.widths) for axis in axes])
    if counts.all():
        return means
    # An empty cell borrows the slope of the nearest one that has rows.
    nearest = tuple(ndimage.distance_transform_edt(counts == 0, return_distances=False, return_indices=True))
    areas = functools.reduce(np.multiply.outer, (axis.widths for axis in axes))
    return means[nearest] * (areas / areas[nearest])[..., None]


def _without_main_effects(effect: Array, axes: list[Bins]) -> Array:
    """Subtracts from a surface its own accumulated local effect along each feature."""
    for dimension, (own, other) in enumerate([axes, axes[::-1]]):
        steps, positions = np.concatenate(own.steps), np.tile(other.position, len(own.steps))
        steps, positions = steps[steps >= 0], positions[steps >= 0]
        differences = _at(np.diff(effect.swapaxes(0, dimension), axis=0), [steps, positions])
        main = _accumulated(_means(differences, steps[None], [len(own.widths)])[0], 0)
        effect = effect - np.expand_dims(main, 1 - dimension)
    return effect


def _accumulated(steps: Array, dimension: int) -> Array:
    return np.insert(np.cumsum(steps, axis=dimension), 0, 0, axis=dimension)


def _at(effect: Array, positions: list[Array]) -> Array:
    """Interpolates linearly between the edges: (rows, outputs)."""
    outputs = np.moveaxis(effect, -1, 0)
    return np.stack(
        [ndimage.map_coordinates(one, positions, order=1, mode="nearest") for one in outputs], axis=1
    )


def _means(values: Array, cells: Array, shape: list[int]) -> tuple[Array, Array]:
    """The mean (shape..., outputs) and the count in each cell. `cells` is (dimensions, rows)."""
    flat, size = np.ravel_multi_index(tuple(cells), shape), math.prod(shape)
    counts = np.bincount(flat, minlength=size)
    sums = np.stack([np.bincount(flat, output, size) for output in values.T], axis=1)
    return (sums / np.where(counts, counts, np.nan)[:, None]).reshape(*shape, -1), counts.reshape(shape)
