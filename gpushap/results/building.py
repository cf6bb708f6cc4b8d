"""From an engine's arrays to what users get."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.feature_map import Players
from gpushap.errors import InputError, ModelError
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import AnyArray, Array

_ADDITIVITY = 1e-3  # of the largest value: a hundred times the rounding that float32 is allowed


def expected_value(base: Array) -> float | Array:
    """A base value of shape (outputs,) as users get it: a float, or a read-only array for several outputs."""
    if len(base) == 1:
        return float(base[0])
    frozen = np.array(base, np.float64)
    frozen.flags.writeable = False
    return frozen


def squeeze_output(array: AnyArray) -> AnyArray:
    """Engines always give a last axis of outputs. Users see it only if there are several."""
    return array[..., 0] if array is not None and array.shape[-1] == 1 else array


def make_explanation(
    values: AnyArray,
    base_values: AnyArray,
    inputs: Any,
    players: Players,
    output_names: Sequence[str] | None,
    first_row: int,
    *,
    error_std: AnyArray | None = None,
    pairs: Array | None = None,
    pair_values: AnyArray | None = None,
    **described: Any,
) -> Explanation:
    """An Explanation from an engine's arrays, which all have a row axis and an output axis.

    `inputs` has a column for each entry of `players.of_column`, or is None. `described` holds the other
    fields: `method` and `device`, and perhaps `diagnostics`.
    """
    several = values.shape[-1] > 1
    return Explanation(
        values=squeeze_output(values),
        base_values=squeeze_output(base_values),
        error_std=squeeze_output(error_std),
        pairs=None if pairs is None else [(players.names[i], players.names[j]) for i, j in pairs],
        pair_values=squeeze_output(pair_values),
        feature_names=list(players.names),
        output_names=None if output_names is None else list(output_names),
        row_numbers=np.arange(first_row, first_row + len(values)),
        axes=("row",) + ("feature",) * (values.ndim - 2) + ("output",) * several,
        inputs=_player_inputs(inputs, players),
        row_labels=inputs.index if isinstance(inputs, pd.DataFrame) else None,
        **described,
    )


def require_additive(values: AnyArray, base_values: AnyArray, outputs: AnyArray, first_row: int) -> None:
    """For `check_additivity`. The arrays have a row axis and an output axis."""
    axes, outputs = tuple(range(1, values.ndim - 1)), on_host(outputs)
    totals = on_host(values.sum(axes, np.float64)) + on_host(base_values)
    size = float(abs(values).max()) if values.size else 0
    allowed = _ADDITIVITY * size + 1e-6 * abs(outputs)
    for row, output in np.argwhere(~(abs(totals - outputs) <= allowed))[:1]:
        raise ModelError(
            f"the base value and the values of row {first_row + row:,} (counting from 0) add up to "
            f"{totals[row, output]:.9g}, but the model gives {outputs[row, output]:.9g}"
        )


def _player_inputs(inputs: Any, players: Players) -> Any:
    """A column for each player. A group of several columns has no single value, so it gets NaN."""
    if inputs is None or len(players.names) == len(players.of_column):
        return inputs
    _, first, size = np.unique(players.of_column, return_index=True, return_counts=True)
    chosen = inputs.iloc[:, first] if isinstance(inputs, pd.DataFrame) else on_host(inputs[:, first])
    frame = pd.DataFrame(chosen.toarray() if hasattr(chosen, "tocsr") else chosen).set_axis(
        players.names, axis=1
    )
    return frame.assign(**{players.names[player]: np.nan for player in np.flatnonzero(size > 1)})


def require_range(values: AnyArray, size: float = 1) -> None:
    """For float32 values that should be of about that size."""
    if values.size and (size < 1e-37 or not np.isfinite(float(values.max()) - float(values.min()))):
        raise InputError('this model\'s values are beyond the range of float32: pass precision="float64"')
