"""What the engine asks of a model, and how any model can answer through its predictions alone."""

import abc
import copy
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from gpushap.coalitions.backend import beside, mixing_for, module_of, placed, tile_bytes
from gpushap.errors import ModelError
from gpushap.settings import Settings
from gpushap.tables.schema import Schema
from gpushap.tables.table import Table
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

_MOST_HOST_SAMPLES = 2**17  # a model's own arrays may be far wider than its input


class SampleError(ModelError):
    """The model failed on one sample. Whoever knows what that sample was made of says so."""

    def __init__(self, sample: int, problem: str) -> None:
        super().__init__(sample, problem)
        self.sample, self.problem = sample, problem

    def __str__(self) -> str:
        return f"on sample {self.sample:,}, the model {self.problem}"


class Evaluator(abc.ABC):
    """A model on float matrices whose columns are in its own order. Outputs are float64, with a last axis."""

    schema: Schema
    output_names: tuple[str, ...] | None = None
    classes: tuple[Hashable, ...] | None = None

    def __init__(self, settings: Settings, batch_size: int | None) -> None:
        self.settings, self.batch_size = settings, batch_size
        self.on_device = settings.device == "cuda"  # where the model takes its samples

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle may run on another GPU, so it uploads the model anew."""
        return {name: value for name, value in vars(self).items() if name != "_uploaded"}

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        """For each column that holds codes, what they stand for."""
        return {column: categories.labels for column, categories in self.schema.categories.items()}

    def read(self, table: Table) -> tuple[Self, AnyArray]:
        """An evaluator for the length of one job, which knows this table's labels too, and the matrix."""
        return copy.copy(self), table.matrix()

    def used_columns(self) -> Array:
        """False for each column that is known to have no effect."""
        return np.ones(self.schema.n_features, bool)

    def tile_size(self) -> int:
        """The samples in one call."""
        fitting = max(tile_bytes(self.on_device) // (8 * self.schema.n_features), 1)
        return self.batch_size or (fitting if self.on_device else min(fitting, _MOST_HOST_SAMPLES))

    @abc.abstractmethod
    def call(self, samples: AnyArray) -> AnyArray:
        """The outputs for one tile, on the side that `on_device` names. It may overwrite the tile."""

    def predict(self, samples: AnyArray) -> AnyArray:
        """The outputs for any number of samples, on their side."""
        parts = [
            self._checked_call(placed(samples[tile], self.on_device).copy(), tile.start)
            for tile in row_slices(len(samples), self.tile_size())
        ]
        return beside(samples, module_of(parts[0]).concatenate(parts))

    def worth(
        self,
        rows: AnyArray,
        coalitions: Array,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        """Weighted mean outputs (rows, coalitions, outputs), on the side of `rows`.

        `coalitions` is a host array (1 or rows, coalitions, players). A `SampleError` counts samples in
        the order (row, coalition, background row).
        """
        cells, totals = len(rows) * coalitions.shape[1], None
        parts = [placed(part, self.on_device) for part in (rows, coalitions, player_of_column, background)]
        weights, kernels = placed(weights, self.on_device), mixing_for(parts[0])
        n_samples, size = cells * len(background), self.tile_size()
        for first in range(0, n_samples, size):
            outputs = self._checked_call(
                kernels.mix(*parts, slice(first, min(first + size, n_samples))), first
            )
            if totals is None:
                totals = module_of(outputs).zeros((cells, outputs.shape[1]), np.float64)
            kernels.accumulate(outputs, weights, first, totals)
        return beside(rows, totals).reshape(len(rows), coalitions.shape[1], -1)

    def _checked_call(self, samples: AnyArray, first: int) -> AnyArray:
        try:
            outputs = self.call(samples)
            require_finite(outputs, 1)
        except SampleError as error:
            raise SampleError(first + error.sample, error.problem) from error.__cause__
        return outputs


def require_finite(outputs: AnyArray, samples_each: int) -> None:
    """`outputs` is (..., outputs), and each of its lines stands for that many samples."""
    finite = module_of(outputs).isfinite(outputs)
    if not finite.all():
        place = int(np.argmin(runtime.to_host(finite)))
        value = runtime.to_host(outputs).flat[place]
        raise SampleError(
            place // outputs.shape[-1] * samples_each, f"returned {'NaN' if np.isnan(value) else value}"
        )
