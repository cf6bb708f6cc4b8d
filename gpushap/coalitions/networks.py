"""A linear model or a multilayer perceptron, evaluated inside the engine."""

import functools
from typing import Any

import numpy as np

from gpushap.coalitions.evaluator import Evaluator, require_finite
from gpushap.coalitions.heads import Head
from gpushap.models.mlp import Network
from gpushap.runtime.arrays import beside, module_of, placed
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
        return [(placed(weights, self.on_device), placed(bias, self.on_device)) for weights, bias in layers]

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
        coalitions: Array,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        xp, n_background, count = module_of(rows), len(background), coalitions.shape[1]
        kernels: Any = device if self.on_device else host
        means = xp.zeros((len(rows), count, len(self.network.biases[-1])), np.float64)
        tile_size, step = self._steps(count)

        def work(task: tuple[slice, slice]) -> None:
            block, tile = task
            present = coalitions[block.start % len(coalitions), tile][:, player_of_column]
            for part in row_slices(len(background_rows), step):
                with np.errstate(over="ignore", invalid="ignore"):
                    raw = (
                        kernels.mixed_outputs(layers, own[block], present, background_rows[part]) + last_bias
                    )
                    linked = self.head.link(raw, xp).reshape(*raw.shape[:2], -1)
                    means[block, tile] += (weights[None, part] @ linked).reshape(len(raw), *raw.shape[2:])

        with serial_blas():
            centre = weights @ background
            if self._is_linear and self.head.link.function == "identity":
                background, weights = centre[None], xp.ones(1)
            own, background_rows = ((matrix - centre).astype(self._dtype) for matrix in (rows, background))
            layers, last_bias = self._centred(kernels, centre)
            blocks = row_slices(len(rows), 1 if len(coalitions) > 1 else _ROWS_PER_TASK)
            tasks = [(block, tile) for block in blocks for tile in row_slices(count, tile_size)]
            list(in_threads(work, tasks, self._threads))
        require_finite(means, n_background)
        return self.head.completed(means)

    def _steps(self, count: int) -> tuple[int, int]:
        """The coalitions and the background rows that a kernel takes at once."""
        n_outputs, first = len(self.network.biases[-1]), self.network.weights[0]
        if not self.on_device:
            return _HOST_COALITIONS, _HOST_OUTPUTS // (_HOST_COALITIONS * n_outputs) + 1
        width = max(self._width, 2 * _ROWS_PER_TASK * n_outputs)
        tile = min(count, _DEVICE_ACTIVATIONS // max(width, len(first)) + 1)
        return tile, _DEVICE_ACTIVATIONS // max(width * tile, first.size) + 1

    def _centred(self, kernels: Any, centre: AnyArray) -> tuple[Any, AnyArray]:
        """The layers for inputs measured from `centre`, and apart from them the last bias.

        Float32 would lose small differences between large inputs, or between large outputs.
        """
        weights, biases = self.network.weights, list(self.network.biases)
        biases[0] = biases[0] + runtime.to_host(centre) @ weights[0]
        last_bias, biases[-1] = biases[-1], np.zeros_like(biases[-1])
        rounded = (
            [part.T.astype(self._dtype) for part in weights],
            [part.astype(self._dtype) for part in biases],
        )
        return kernels.prepare(*rounded, self.network.activation), beside(centre, last_bias)
