"""`cpu.networks` on the device, as matrix products that each take many rows. Nothing makes the host wait."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime

_THREADS, _CELLS_PER_THREAD = 256, 8
_ACTIVATIONS = ("identity", "relu", "logistic", "tanh")


class Layers(NamedTuple):
    weights: list[AnyArray]  # (inputs, units)
    biases: list[AnyArray]
    activation: str


def prepare(weights: Sequence[AnyArray], biases: Sequence[AnyArray], activation: str) -> Layers:
    return Layers([runtime.send(part.T) for part in weights], list(biases), activation)


def mixed_outputs(layers: Layers, rows: AnyArray, present: AnyArray, background_rows: AnyArray) -> AnyArray:
    """(rows, coalitions, background rows, outputs) less the last bias, for `present` (1 or rows, coalitions,
    columns). Products are stacked by row, so that their shapes do not depend on the rows beside it.
    """
    (first, *later), xp = layers.weights, runtime.xp()
    mask, count = present.astype(first.dtype), present.shape[1]
    scaled = runtime.send(background_rows.T[:, :, None] * first[:, None]).reshape(len(first), -1)
    background_terms, row_terms = (1 - mask) @ scaled, (mask * rows[:, None]) @ first + layers.biases[0]
    signal = xp.empty((len(rows), count * len(background_rows), first.shape[1]), first.dtype)
    _activate(layers.activation if later else "identity", background_terms, row_terms, count, signal)
    for depth, weights in enumerate(later, 1):
        signal = runtime.send(signal @ weights)
        if depth < len(later):
            _activate(layers.activation, signal, layers.biases[depth], count, signal)
    return signal.reshape(len(rows), count, len(background_rows), -1)


def _activate(name: str, lines: AnyArray, units: AnyArray, count: int, out: AnyArray) -> None:
    cells, width = len(out) * count, out.shape[2]
    line = out.size // cells
    runtime.Kernel("networks.cu", "activate", REAL=out.dtype)(
        (runtime.blocks(line, _THREADS), runtime.grid_height(cells, _CELLS_PER_THREAD)),
        _THREADS,
        *(runtime.send(lines), lines.size // line, runtime.send(units), units.size // width),
        *(cells, line, width, _ACTIVATIONS.index(name), out),
    )


def activated(name: str, signal: AnyArray, xp: Any) -> AnyArray:
    """Overwrites the signal, with NumPy or CuPy."""
    if name == "relu":
        return xp.maximum(signal, 0, out=signal)
    if name == "logistic":
        xp.exp(xp.negative(signal, out=signal), out=signal)
        return xp.reciprocal(xp.add(signal, 1, out=signal), out=signal)
    return xp.tanh(signal, out=signal) if name == "tanh" else signal
