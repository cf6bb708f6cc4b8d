"""`cpu.networks` on the device, as matrix products."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime


class Layers(NamedTuple):
    weights: list[AnyArray]
    biases: list[AnyArray]
    activation: str


def prepare(weights: Sequence[Array], biases: Sequence[Array], activation: str) -> Layers:
    columns = [runtime.to_device(bias[:, None]) for bias in biases]
    return Layers([runtime.to_device(part) for part in weights], columns, activation)


def mixed_outputs(layers: Layers, rows: AnyArray, present: Array, background_rows: AnyArray) -> AnyArray:
    """Rows take turns, since the shape of a matrix product decides its last bits."""
    xp, first = runtime.xp(), layers.weights[0]
    mask = runtime.to_device(present.T, first.dtype)
    scaled = (first[:, None] * background_rows).reshape(-1, len(mask))
    background_terms = (scaled @ (1 - mask)).reshape(len(first), len(background_rows), -1)
    out = xp.empty((len(rows), len(background_rows), len(present), len(layers.biases[-1])), first.dtype)
    for row in range(len(rows)):
        row_term = (first * rows[row]) @ mask + layers.biases[0]
        signal = (background_terms + row_term[:, None]).reshape(len(first), -1)
        for weights, bias in zip(layers.weights[1:], layers.biases[1:], strict=True):
            signal = weights @ activated(layers.activation, signal, xp)
            signal += bias
        out[row] = signal.T.reshape(out.shape[1:])
    return out


def activated(name: str, signal: AnyArray, xp: Any) -> AnyArray:
    """Overwrites the signal, with NumPy or CuPy."""
    if name == "relu":
        return xp.maximum(signal, 0, out=signal)
    if name == "logistic":
        xp.exp(xp.negative(signal, out=signal), out=signal)
        return xp.reciprocal(xp.add(signal, 1, out=signal), out=signal)
    return xp.tanh(signal, out=signal) if name == "tanh" else signal
