"""What the plots of feature effects share: the choice of output, and axes of numbers or categories."""

from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError, listed
from gpushap.plots import style, wording
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name
from gpushap_kernels.arrays import AnyArray, Array

Kind = TypeVar("Kind")
_MOST_TICKS = 40


def require_result(result: object, kind: type[Kind], function: str) -> None:
    if not isinstance(result, kind):
        advice = ": choose one feature from it" if isinstance(result, dict) else ""
        raise InputError(f"expected the result of {function}, not a {type(result).__name__}{advice}")


def chosen_output(array: AnyArray, result: Any, output: Output) -> tuple[Array, str]:
    """One of a result's arrays, on the host and without its output axis, and what to call its values."""
    names, scale = result.output_names, getattr(result, "scale", None)
    units = "" if scale is None else f" ({scale})"
    if output is None and names is not None and len(names) > 1:
        raise InputError(f"the result has {len(names)} outputs ({listed(names)}): choose one with output=")
    at = find_name(0 if output is None else output, names or ("0",), "output")
    if names is None:
        return on_host(array), f"output{units}"
    return on_host(array)[..., at], f"output {wording.short(names[at])}{units}"


def is_categorical(grid: Array) -> bool:
    return bool(grid.dtype == object)


def lay_out(axis: Axis, name: str, grid: Array) -> Array:
    """Labels the axis, and gives the place of each point of the grid."""
    style.label(axis, wording.short(name, 60))
    if not is_categorical(grid):
        return grid
    named = range(0, len(grid), -(-len(grid) // _MOST_TICKS))
    texts = wording.short_names(grid, 20, named)
    crowded = axis.axis_name == "x" and len(texts) * (max(map(len, texts)) + 1) > 80  # type: ignore[attr-defined]
    slant = {"rotation": 60, "ha": "right", "va": "center", "rotation_mode": "anchor"} if crowded else {}
    style.tick_labels(axis, texts, named, **slant)
    return np.arange(len(grid))


def around(places: Array) -> Array:
    """The borders of cells centred on ascending places."""
    if len(places) == 1:
        return np.asarray(places + np.array([-0.5, 0.5]))
    middles = (places[1:] + places[:-1]) / 2
    return np.concatenate([[2 * places[0] - middles[0]], middles, [2 * places[-1] - middles[-1]]])


def surface(ax: Axes, borders: list[Array], values: Array, title: str, signed: bool) -> None:
    """A heat map with the first feature across. Cells of NaN stay blank."""
    reach = np.nanmax(np.abs(values)) or 1
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if signed else {"cmap": style.VALUES}
    style.colour_bar(ax, ax.pcolormesh(*borders, values.T, rasterized=True, **colours), title)  # type: ignore[arg-type]
