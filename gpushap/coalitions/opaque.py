"""A model that can only be called: a function, a PyTorch module, or a method of some estimator."""

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np

from gpushap.coalitions.calling import Answers
from gpushap.coalitions.evaluator import Cell, Evaluator
from gpushap.coalitions.formats import find_format, narrowed
from gpushap.coalitions.mixing import device_worth, distinct_worth
from gpushap.data.shapes import Layout
from gpushap.data.table import Table
from gpushap.models.outputs import column_names
from gpushap.models.tensors import TensorFunction, is_module
from gpushap.runtime.arrays import beside, is_tensor, placed
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import mixing, runtime


class OpaqueEvaluator(Answers, Evaluator):
    """Calls the model with the kind of table that the background is, on the side where the model lives."""

    _has_host_twin = False
    _layout: Layout | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        owner: Any,
        data: Any,
        settings: Settings,
        batch_size: int | None,
        layout: Layout | None,
    ) -> None:
        """`owner` is what `function` belongs to. `layout` has the shapes that a row of `data` flattens."""
        super().__init__(settings, batch_size)
        self._format = find_format(data, None if layout else column_names(owner, data))
        self.schema, self.on_device = self._format.schema, runtime.is_device_array(data)
        self._function, self._layout = function, layout
        like = data if layout is None or layout.tensor is None else layout.tensor
        if is_module(owner) or is_tensor(like):
            self._function = TensorFunction(function, owner, like)
            self.on_device = self._function.device.type == "cuda"
        self.on_device &= self._format.kind == "array"
        self._read_classes(owner)

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        return self._format.labels

    def read(self, table: Table) -> tuple[Self, AnyArray]:
        extended = copy.copy(self)
        extended._format, matrix = self._format.read(table)
        return extended, matrix

    def call(self, samples: AnyArray) -> AnyArray:
        count = len(samples)
        outputs = self._answer(
            lambda run: self._ask(samples if run == slice(0, count) else samples[run].copy()), count
        )
        return placed(outputs, self.on_device, np.float64)

    def _worth(
        self,
        rows: AnyArray,
        coalitions: AnyArray,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        parts = (
            placed(part, self.on_device) for part in (rows, coalitions, player_of_column, background, weights)
        )
        worth = device_worth if self.on_device else distinct_worth
        return beside(rows, worth(self._checked_call, self.tile_size(), *parts))

    def _agrees_with_host(self, cell: Cell, weights: AnyArray, means: AnyArray, place: int) -> bool:
        """The model runs only on the GPU, so the samples are compared."""
        mixed = mixing.mix(*cell, slice(0, len(weights)))
        return np.array_equal(runtime.to_host(mixed), cell.samples(), equal_nan=True)

    def table_of(self, samples: AnyArray) -> Any:
        return self._format.written(samples)

    def _ask(self, samples: AnyArray) -> Any:
        table, layout = self.table_of(samples), self._layout
        if layout is None:
            return self._function(table)
        inputs = layout.split(table)
        return self._function(*(map(narrowed, inputs, layout.dtypes) if len(inputs) > 1 else inputs))
