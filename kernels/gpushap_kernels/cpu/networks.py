"""A dense network's outputs on mixed samples, with one coalition in each SIMD lane.

The first layer of a mixed sample is a term from the row plus a term from the background row.
Each is computed once for a coalition, so samples are never built, and rows share the background rows' terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import HAS_AVX512, aligned_zeros, filled, item, load, store
from gpushap_kernels.jit import allocating_kernel, helper

_LANES = 32 if HAS_AVX512 else 16  # with four units at a time, the sums then stay in registers
_ACTIVATIONS = ("identity", "relu", "tanh", "logistic")
_RELU, _TANH, _LOGISTIC = 1, 2, 3


class Layers(NamedTuple):
    """Each layer is padded to a multiple of four units."""

    weights: Array  # each layer's (units, inputs), end to end
    biases: Array
    sizes: Array  # (layers + 1,) int64: the inputs, and then each layer's units
    activation: int
    n_outputs: int


def prepare(weights: Sequence[Array], biases: Sequence[Array], activation: str) -> Layers:
    """Weights are (units, inputs), all of one dtype."""
    sizes = [weights[0].shape[1], *(-(-len(bias) // 4) * 4 for bias in biases)]
    padded = [
        np.pad(part, ((0, units - part.shape[0]), (0, inputs - part.shape[1]))).ravel()
        for part, inputs, units in zip(weights, sizes, sizes[1:], strict=False)
    ]
    constants = [np.pad(bias, (0, -len(bias) % 4)) for bias in biases]
    joined = np.concatenate(padded), np.concatenate(constants)
    return Layers(*joined, np.array(sizes, np.int64), _ACTIVATIONS.index(activation), len(biases[-1]))


def mixed_outputs(layers: Layers, rows: Array, present: Array, background_rows: Array) -> Array:
    """The last layer's sums (rows, background, coalitions, outputs). `present` is (coalitions, columns)."""
    dtype, count = layers.weights.dtype, len(present)
    masks = np.pad(present, ((0, -count % _LANES), (0, 0))).reshape(-1, _LANES, present.shape[1])
    masks = np.ascontiguousarray(masks.transpose(0, 2, 1), dtype)
    out = np.empty((len(rows), len(background_rows), len(masks) * _LANES, layers.n_outputs), dtype)
    row_terms = aligned_zeros((len(rows), layers.sizes[1] * _LANES), dtype)
    scratch = aligned_zeros((3, layers.sizes.max() * _LANES), dtype)
    _mixed_outputs(
        layers,
        np.array(rows, order="C"),
        masks,
        np.array(background_rows, order="C"),
        row_terms,
        scratch,
        out,
    )
    return out[:, :, :count]


@helper
def _dense(weights: Array, biases: Array, inputs: int, units: int, signal: Array, out: Array) -> None:
    like = load(signal, 0, _LANES)
    for unit in range(0, units, 4):
        a, b = filled(like, item(biases, unit)), filled(like, item(biases, unit + 1))
        c, d = filled(like, item(biases, unit + 2)), filled(like, item(biases, unit + 3))
        for i in range(inputs):
            x, at = load(signal, i * _LANES, _LANES), unit * inputs + i
            a, b = a + x * item(weights, at), b + x * item(weights, at + inputs)
            c, d = c + x * item(weights, at + 2 * inputs), d + x * item(weights, at + 3 * inputs)
        store(out, unit * _LANES, a)
        store(out, (unit + 1) * _LANES, b)
        store(out, (unit + 2) * _LANES, c)
        store(out, (unit + 3) * _LANES, d)


@helper
def _squash(signal: Array, scale: float, shift: float) -> None:
    """shift + scale * tanh(scale * x), in plain arithmetic, which LLVM vectorises. Good to 1e-13."""
    real = signal.dtype.type
    for i in range(len(signal)):
        y = min(max(real(scale) * signal[i], real(-20)), real(20)) * real(1 / 32)
        grown = real(1 / 120) + y * (real(1 / 720) + y * real(1 / 5040))
        grown = y * (real(1) + y * (real(1 / 2) + y * (real(1 / 6) + y * (real(1 / 24) + y * grown))))
        for _ in range(6):  # from exp(y) - 1 to exp(64 y) - 1
            grown *= grown + real(2)
        signal[i] = real(shift) + real(scale) * grown / (grown + real(2))


@helper
def _activate(activation: int, signal: Array) -> None:
    if activation == _RELU:
        zero = signal.dtype.type(0)
        for i in range(len(signal)):
            signal[i] = zero if signal[i] < zero else signal[i]
    elif activation == _TANH:
        _squash(signal, 1.0, 0.0)
    elif activation == _LOGISTIC:
        _squash(signal, 0.5, 0.5)


@helper
def _first_layer(layers: Layers, biases: Array, row: Array, mask: Array, signal: Array, out: Array) -> None:
    inputs, units = layers.sizes[0], layers.sizes[1]
    for column in range(inputs):
        store(signal, column * _LANES, load(mask, column * _LANES, _LANES) * row[column])
    _dense(layers.weights, biases, inputs, units, signal, out)


@helper
def _later_layers(layers: Layers, signal: Array, spare: Array, out: Array) -> None:
    sizes = layers.sizes
    weight, bias = sizes[0] * sizes[1], sizes[1]
    for layer in range(1, len(sizes) - 1):
        inputs, units = sizes[layer], sizes[layer + 1]
        _activate(layers.activation, signal[: inputs * _LANES])
        _dense(layers.weights[weight:], layers.biases[bias:], inputs, units, signal, spare)
        weight, bias, signal, spare = weight + inputs * units, bias + units, spare, signal
    for k in range(out.shape[1]):
        for lane in range(_LANES):
            out[lane, k] = item(signal, k * _LANES + lane)


@allocating_kernel
def _mixed_outputs(
    layers: Layers,
    rows: Array,
    masks: Array,
    background_rows: Array,
    row_terms: Array,
    scratch: Array,
    out: Array,
) -> None:
    background_term, signal, spare = scratch[0], scratch[1], scratch[2]
    no_bias = np.zeros(layers.sizes[1], scratch.dtype)
    for block in range(len(masks)):
        present, absent = masks[block], (1 - masks[block]).astype(masks.dtype)
        for row in range(len(rows)):
            _first_layer(layers, layers.biases, rows[row], present, signal, row_terms[row])
        for background_row in range(len(background_rows)):
            _first_layer(layers, no_bias, background_rows[background_row], absent, signal, background_term)
            for row in range(len(rows)):
                own = row_terms[row]
                for at in range(0, len(own), _LANES):
                    store(signal, at, load(own, at, _LANES) + load(background_term, at, _LANES))
                _later_layers(layers, signal, spare, out[row, background_row, block * _LANES :])
