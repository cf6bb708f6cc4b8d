"""A model with the rows over which it is studied, and its predictions on altered copies of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from gpushap.coalitions.engine import Engine, Game
from gpushap.data.background import Background
from gpushap.errors import InputError
from gpushap.runtime.arrays import placed
from gpushap.runtime.settings import resolve_settings
from gpushap.validation import Groups, require_known
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime


class Options(TypedDict, total=False):
    """The keywords that all of these methods take."""

    model_output: str
    feature_names: Sequence[str] | None
    device: str
    precision: str
    n_jobs: int | None
    progress: bool | None
    batch_size: int | None


def study(model: Any, X: Any, options: Options, groups: Groups | None = None) -> Game:
    """A game in which the rows of `X` are their own background."""
    require_known(options, Options.__annotations__, "this method")
    shape = tuple(getattr(X, "shape", ()))
    if X is None or shape[:1] == (0,):
        raise InputError("X has no rows: pass some typical data")
    if isinstance(X, Background):
        raise InputError("this method weighs all rows alike: pass a table as X, not a Background")
    # Effects are differences between predictions, in which float32 would cancel.
    settings = resolve_settings(
        options.get("device", "auto"),
        options.get("precision", "float64"),
        options.get("n_jobs"),
        options.get("progress"),
    )
    # An engine predicts each background row that has weight, for a base value that no method here needs.
    first_alone = np.arange(shape[0]) == 0 if len(shape) == 2 and isinstance(shape[0], int) else None
    engine = Engine(
        model,
        Background(X, first_alone),
        settings,
        model_output=options.get("model_output", "auto"),
        feature_names=options.get("feature_names"),
        groups=groups,
        batch_size=options.get("batch_size"),
    )
    game = engine.game(X)
    return with_background(game, game.rows)


def with_background(game: Game, rows: AnyArray) -> Game:
    return replace(game, background=rows, weights=game.engine.place(np.full(len(rows), 1 / len(rows))))


def predict_rows(game: Game) -> Array:
    """Host outputs (rows, outputs) for the rows as they are."""
    return runtime.to_host(game.predict(game.rows, np.arange(len(game.rows))))


def predict_with(game: Game, rows: Array, columns: Sequence[int], values: AnyArray) -> AnyArray:
    """Outputs (rows, variants, outputs) with the columns set to `values` (1 or rows, variants, columns)."""
    xp, values, size = game.engine.xp, game.engine.place(values), game.evaluator.tile_size()
    outputs = xp.empty((len(rows), values.shape[1], game.engine.n_outputs), np.float64)
    for variants in row_slices(values.shape[1], size):
        count = variants.stop - variants.start
        for block in row_slices(len(rows), size // count):
            own = game.rows[rows[block]]
            samples = xp.empty((len(own), count, own.shape[1]), np.result_type(own.dtype, values.dtype))
            samples[...] = own[:, None]
            for place, column in enumerate(columns):
                samples[:, :, column] = values[block if len(values) > 1 else slice(None), variants, place]
            outputs[block, variants] = game.predict(samples, rows[block])
    return outputs


def as_result(game: Game, array: AnyArray) -> AnyArray:
    """On the side where X was, and without the last axis if the model has one unnamed output."""
    return placed(array[..., 0] if game.engine.output_names is None else array, game.table.on_device)
