"""A linear model or a multilayer perceptron, evaluated inside the engine."""

import functools
from typing import Any

import numpy as np

from gpushap.coalitions.evaluator import Evaluator, require_finite, weighted_means
from gpushap.coalitions.heads import Head
from gpushap.models.mlp import Network
from gpushap.runtime.arrays import module_of
from gpushap.runtime.memory import tile_bytes
from gpushap.runtime.settings import Settings
from gpushap.runtime.threads import serial_blas
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import networks as host
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import networks as device
from gpushap_kernels.cuda import runtime

# No size that decides an order of summation depends on the number of rows or on free memory.
_ROWS_PER_TASK = 16
_HOST_COALITIONS, _HOST_OUTPUTS = 128, 2**15  # in one step, for each row
_HOST_ACTIVATIONS, _DEVICE_ACTIVATIONS = 2**16, 2**24
_ROW_ACTIVATIONS = 2**20  # of one row in one step on a GPU, so that a block of rows fills a tile


class NetworkEvaluator(Evaluator):
    def __init__(self, network: Network, head: Head, settings: Settings, batch_size: int | None) -> None:
        super().__init__(settings, batch_size)
        self.network, self.head, self.schema, self.classes = network, head, network.schema, network.classes
        self.output_names = head.names(network.output_names, network.classes)
        self._is_linear = len(network.weights) == 1
        self._dtype = np.dtype(np.float64) if self._is_linear else settings.dtype
        self._width = max(len(bias) for bias in network.biases)
        self.scale = head.scale(network)
        self._threads = 1 if self.on_device else settings.threads

    @functools.cached_property
    def _uploaded(self) -> list[tuple[AnyArray, AnyArray]]:
        layers = zip(self.network.weights, self.network.biases, strict=True)
        place: Any = runtime.to_device if self.on_device else np.ascontiguousarray
        return [(place(weights), place(bias)) for weights, bias in layers]

    def used_columns(self) -> Array:
        return np.asarray(self.network.weights[0].any(axis=1))

    def call(self, samples: AnyArray) -> AnyArray:
        xp, layers = module_of(samples), self._uploaded

        def outputs(part: slice) -> AnyArray:
            with np.errstate(over="ignore", invalid="ignore"):  # the caller reports what is not finite
                signal = samples[part] @ layers[0][0] + layers[0][1]
                for weights, bias in layers[1:]:
                    signal = device.activated(self.network.activation, signal, xp) @ weights + bias
                return self.head.link(signal, xp)

        size = (_DEVICE_ACTIVATIONS if self.on_device else _HOST_ACTIVATIONS) // self._width + 1
        with serial_blas():
            parts = list(in_threads(outputs, row_slices(len(samples), size), self._threads))
        return self.head.completed(xp.concatenate(parts))

    def _worth(
        self,
        rows: AnyArray,
        coalitions: AnyArray,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        xp, n_background, count = module_of(rows), len(background), coalitions.shape[1]
        means = xp.zeros((len(rows), count, len(self.network.biases[-1])), np.float64)

        def work(task: tuple[slice, slice]) -> None:
            block, tile = task
            present = coalitions[block if len(coalitions) > 1 else slice(1), tile][..., player_of_column]
            for part in row_slices(len(background_rows), step):
                with np.errstate(over="ignore", invalid="ignore"):
                    if self.on_device:
                        raw = device.mixed_outputs(layers, own[block], present, background_rows[part])
                        found = weighted_means(self.head.link(raw + last_bias, xp), weights[part])
                    else:
                        raw = host.mixed_outputs(layers, own[block], present[0], background_rows[part])
                        found = weights[None, part] @ self.head.link(raw + last_bias).reshape(
                            *raw.shape[:2], -1
                        )
                    means[block, tile] += found.reshape(len(raw), -1, means.shape[2])

        with serial_blas():
            centre = weights @ background
            if self._is_linear and self.head.link.function == "identity":
                background, weights = centre[None], xp.ones(1)
            own, background_rows = ((matrix - centre).astype(self._dtype) for matrix in (rows, background))
            layers, last_bias = self._centred(centre)
            together, tile_size, step = self._steps(count, len(background), len(coalitions) == 1)
            blocks = row_slices(len(rows), together)
            tasks = [(block, tile) for block in blocks for tile in row_slices(count, tile_size)]
            list(in_threads(work, tasks, self._threads))
        require_finite(means, n_background)
        return self.head.completed(means)

    def _steps(self, count: int, n_background: int, is_shared: bool) -> tuple[int, int, int]:
        """The rows, the coalitions and the background rows that a kernel takes at once."""
        n_outputs, n_inputs = len(self.network.biases[-1]), len(self.network.weights[0])
        if not self.on_device:
            step = _HOST_OUTPUTS // (_HOST_COALITIONS * n_outputs) + 1
            return _ROWS_PER_TASK if is_shared else 1, _HOST_COALITIONS, step
        step = min(
            n_background,
            _DEVICE_ACTIVATIONS // (self._width * n_inputs) + 1,
            _ROW_ACTIVATIONS // self._width + 1,
        )
        each = max(step * self._width, n_inputs)  # for one row and one coalition
        tile = min(count, _ROW_ACTIVATIONS // each + 1)
        return tile_bytes(True) // (self._dtype.itemsize * tile * each) + 1, tile, step

    def _centred(self, centre: AnyArray) -> tuple[Any, AnyArray]:
        """The layers for inputs measured from `centre`, and apart from them the last bias.

        Float32 would lose small differences between large inputs, or between large outputs.
        """
        weights, biases = map(list, zip(*self._uploaded, strict=True))
        biases[0] = biases[0] + centre @ weights[0]
        last_bias, biases[-1] = biases[-1], module_of(centre).zeros_like(biases[-1])
        rounded = (
            [part.T.astype(self._dtype) for part in weights],
            [part.astype(self._dtype) for part in biases],
        )
        return (device if self.on_device else host).prepare(*rounded, self.network.activation), last_bias
