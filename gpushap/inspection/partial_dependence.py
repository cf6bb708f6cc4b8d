"""Partial dependence (Friedman, 2001) and individual conditional expectation (Goldstein et al., 2015)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, overload

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.evaluator import mixing_for
from gpushap.errors import InputError
from gpushap.inspection.features import Feature, one_or_two, read_feature
from gpushap.inspection.grids import Grid, make_grids
from gpushap.inspection.structure import TreeSum
from gpushap.inspection.study import Options, as_result, predict_with, study
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.validation import require_choice
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """Arrays have an axis for each feature's grid, and then one for the outputs if there are several."""

    features: tuple[str, ...]
    grid: Any  # an array, or one for each feature of a pair; categories are labels, of the dtype object
    average: AnyArray
    individual: AnyArray | None  # with the rows first
    centered: bool
    output_names: tuple[str, ...] | None
    n_rows: int
    scale: str | None = None


@overload
def partial_dependence(
    model: Any,
    X: Any,
    features: None = None,
    grid: int | None = None,
    kind: str = "average",
    *,
    centered: bool = False,
    **options: Unpack[Options],
) -> dict[str, PartialDependence]: ...
@overload
def partial_dependence(
    model: Any,
    X: Any,
    features: str | int | Sequence[str | int],
    grid: Any = None,
    kind: str = "average",
    *,
    centered: bool = False,
    **options: Unpack[Options],
) -> PartialDependence: ...
def partial_dependence(
    model: Any,
    X: Any,
    features: Any = None,
    grid: Any = None,
    kind: str = "average",
    *,
    centered: bool = False,
    **options: Unpack[Options],
) -> PartialDependence | dict[str, PartialDependence]:
    """The mean output over the rows of `X`, with one feature or a pair set to each point of a grid.

    Without `features`, gives each feature's own result, by name. `grid` is a number of points or the values;
    a pair may have one of those for each feature. `kind="individual"` or `"both"` keeps each row's curve.
    `centered` subtracts from each curve its value at the first point.
    """
    require_choice("kind", kind, ("average", "individual", "both"))
    require_choice("centered", centered, (False, True))
    if features is None and np.iterable(grid):
        raise InputError("without features, grid must be a number of points: each feature has its own values")
    game = study(model, X, options)
    if features is None:
        subjects: list[tuple[Feature, ...]] = [(read_feature(game, j),) for j in range(game.rows.shape[1])]
    else:
        subjects = [one_or_two(game, features)]
    grids = [make_grids(subject, grid) for subject in subjects]
    columns = [[feature.column for feature in subject] for subject in subjects]
    curves = _curves(game, columns, [_points(axes) for axes in grids], kind != "average")
    results = [
        _result(game, subject, axes, *curve, centered)
        for subject, axes, curve in zip(subjects, grids, curves, strict=True)
    ]
    return {result.features[0]: result for result in results} if features is None else results[0]


def _points(grids: list[Grid]) -> Array:
    """Every combination of the grids' values: (points, features)."""
    mesh = np.meshgrid(*(grid.values for grid in grids), indexing="ij")
    return np.stack([values.ravel() for values in mesh], axis=1)


def _curves(
    game: Game, columns: list[list[int]], points: list[Array], keep_rows: bool
) -> list[tuple[AnyArray, AnyArray | None]]:
    """For each set of columns: the average (points, outputs), and each row's curve if it is kept."""
    if keep_rows:
        shape = len(game.rows), sum(map(len, points)), game.engine.n_outputs
        _require_room(game, shape, 'pass fewer rows or grid points, or kind="average"')
    elif trees := TreeSum.of(game):
        return [(average, None) for average in _from_structure(game, trees, columns, points)]
    with progress_bar(len(game.rows), game.engine.settings.progress) as advance:
        return [
            _from_predictions(game, own, values, keep_rows, lambda done: advance(done / len(columns)))
            for own, values in zip(columns, points, strict=True)
        ]


def _from_structure(
    game: Game, trees: TreeSum, columns: list[list[int]], points: list[Array]
) -> list[AnyArray]:
    """A coalition reads only its own columns of a point, so the grids stand side by side in one matrix."""
    shape = max(map(len, points)), game.rows.shape[1]
    _require_room(game, (shape[0], shape[1] + len(columns) * game.engine.n_outputs), "use fewer grid points")
    matrix, coalitions = np.zeros(shape), np.zeros((len(columns), shape[1]), bool)
    for at, (own, values) in enumerate(zip(columns, points, strict=True)):
        matrix[: len(values), own], coalitions[at, own] = values, True
    worth = trees.worth(matrix, coalitions)
    return [worth[: len(values), at] for at, values in enumerate(points)]


def _from_predictions(
    game: Game, columns: list[int], points: Array, keep_rows: bool, advance: Callable[[float], object]
) -> tuple[AnyArray, AnyArray | None]:
    xp, n_rows, shape = game.engine.xp, len(game.rows), (len(points), game.engine.n_outputs)
    total, individual = xp.zeros((1, shape[0] * shape[1])), xp.empty((n_rows, *shape)) if keep_rows else None
    for block in row_slices(n_rows, max(game.evaluator.tile_size() // len(points), 1)):
        outputs = predict_with(game, np.arange(block.start, block.stop), columns, points[None])
        # Adds row by row, so that the bits do not depend on the size of a block.
        mixing_for(total).accumulate(outputs.reshape(len(outputs), -1), game.weights, block.start, total)
        if individual is not None:
            individual[block] = outputs
        advance(len(outputs))
    return total.reshape(shape), individual


def _require_room(game: Game, shape: tuple[int, ...], advice: str) -> None:
    require_memory(shape, _FLOAT64, advice)
    if game.engine.settings.device == "cuda":
        runtime.require_room(int(np.prod(shape)) * _FLOAT64.itemsize, "the result", advice)


def _result(
    game: Game,
    features: tuple[Feature, ...],
    grids: list[Grid],
    average: AnyArray,
    individual: AnyArray | None,
    centered: bool,
) -> PartialDependence:
    def finished(curves: AnyArray) -> AnyArray:
        if centered:
            curves -= curves[..., :1, :].copy()
        return as_result(game, curves.reshape(*curves.shape[:-2], *(len(grid.shown) for grid in grids), -1))

    return PartialDependence(
        tuple(feature.name for feature in features),
        grids[0].shown if len(grids) == 1 else tuple(grid.shown for grid in grids),
        finished(average),
        None if individual is None else finished(individual),
        centered,
        game.engine.output_names,
        len(game.rows),
        game.evaluator.scale,
    )
