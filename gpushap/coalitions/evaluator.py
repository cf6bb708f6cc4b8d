"""What the engine asks of a model, and how any model can answer through its predictions alone."""

import abc
import copy
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from gpushap.data.schema import Schema
from gpushap.data.table import Table
from gpushap.errors import DeviceError, ModelError
from gpushap.runtime.arrays import beside, module_of, placed
from gpushap.runtime.checks import holds
from gpushap.runtime.memory import tile_bytes
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import mixing as host_mixing
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import mixing as device_mixing
from gpushap_kernels.cuda import runtime

_MOST_HOST_SAMPLES = 2**17  # a model's own arrays may be far wider than its input


class SampleError(ModelError):
    """The model failed on one sample. Whoever knows what that sample was made of says so."""

    def __init__(self, sample: int, problem: str) -> None:
        super().__init__(sample, problem)
        self.sample, self.problem = sample, problem

    def __str__(self) -> str:
        return f"on sample {self.sample:,}, the model {self.problem}"


class Cell(NamedTuple):
    """One row with one coalition, as the arguments of `mix`."""

    row: AnyArray
    coalition: AnyArray
    player_of_column: Array
    background: AnyArray

    def samples(self) -> Array:
        present = runtime.to_host(self.coalition)[0][:, self.player_of_column]
        return np.where(present, runtime.to_host(self.row), runtime.to_host(self.background))


class Evaluator(abc.ABC):
    """A model on float matrices whose columns are in its own order. Outputs are float64, with a last axis."""

    schema: Schema
    output_names: tuple[str, ...] | None = None
    classes: tuple[Hashable, ...] | None = None
    scale: str | None = None
    _has_host_twin = True
    _is_checked = _predicts_alike = False  # on the GPU, for worths and for plain outputs

    def __init__(self, settings: Settings, batch_size: int | None) -> None:
        self.settings, self.batch_size = settings, batch_size
        self.on_device = settings.device == "cuda"  # where the model takes its samples

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle may run on another GPU, so it uploads the model and is checked anew."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_uploaded", "_is_checked", "_predicts_alike")
        }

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
        outputs = module_of(parts[0]).concatenate(parts)
        if self.on_device and self._has_host_twin and not self._predicts_alike:
            picked, twin = np.linspace(0, len(samples) - 1, 8).astype(np.int64), self._host_twin()
            require_agreement(outputs[picked], twin.predict(runtime.to_host(samples[picked])), "predictions")
            self._predicts_alike = True
        return beside(samples, outputs)

    def _host_twin(self) -> Self:
        twin = copy.copy(self)
        twin.on_device = False
        return twin

    def worth(
        self,
        rows: AnyArray,
        coalitions: AnyArray,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray:
        """Weighted mean outputs (rows, coalitions, outputs), on the side of `rows`.

        `coalitions` is (1 or rows, coalitions, players), on the model's side. A `SampleError` counts samples
        in the order (row, coalition, background row).
        """
        means = self._worth(rows, coalitions, player_of_column, background, weights)
        if self.on_device and not self._is_checked:
            middle = coalitions.shape[1] // 2
            cell = Cell(rows[-1:], coalitions[-1:, middle : middle + 1], player_of_column, background)
            if not self._agrees_with_host(cell, weights, means[-1], middle):
                raise DeviceError(
                    "the GPU's result differs from the CPU's on a trial coalition. Use device=\"cpu\", "
                    "and please report this with the GPU's name"
                )
            self._is_checked = True
        return means

    def _agrees_with_host(self, cell: Cell, weights: AnyArray, means: AnyArray, place: int) -> bool:
        """`means` is (coalitions, outputs) for the cell's row, and `place` is the cell's among them."""
        found, outputs = runtime.to_host(means), self._host_twin().predict(cell.samples())
        error = np.abs(runtime.to_host(weights) @ outputs - found[place]).max()
        return bool(error <= 1e-3 * max(np.abs(outputs).max(), np.abs(found).max()) + 1e-6)

    @abc.abstractmethod
    def _worth(
        self,
        rows: AnyArray,
        coalitions: AnyArray,
        player_of_column: Array,
        background: AnyArray,
        weights: AnyArray,
    ) -> AnyArray: ...

    def means(self, samples: AnyArray, weights: AnyArray) -> AnyArray:
        """Weighted mean outputs (cells, outputs), for samples in cells that have one for each weight."""
        return weighted_means(self.predict(samples), weights)

    def mean_tiles(self) -> tuple[int, int]:
        """The samples for one call of `means`, and the threads that may call it at once."""
        return self.tile_size(), 1

    def _checked_call(self, samples: AnyArray, first: int) -> AnyArray:
        try:
            outputs = self.call(samples)
            require_finite(outputs, 1)
        except SampleError as error:
            raise SampleError(first + error.sample, error.problem) from error.__cause__
        return outputs


def require_agreement(found: AnyArray, expected: Array, what: str) -> None:
    if not np.allclose(runtime.to_host(found), expected, rtol=0, atol=1e-4 * np.abs(expected).max() + 1e-30):
        raise DeviceError(
            f"the GPU's result differs from the CPU's on trial {what}. Use device=\"cpu\", "
            "and please report this with the GPU's name"
        )


def require_finite(outputs: AnyArray, samples_each: int) -> None:
    """`outputs` is (..., outputs), and each of its lines stands for that many samples."""
    finite = module_of(outputs).isfinite(outputs)
    if not holds(finite):
        place = int(np.argmin(runtime.to_host(finite)))
        value = runtime.to_host(outputs).flat[place]
        raise SampleError(
            place // outputs.shape[-1] * samples_each, f"returned {'NaN' if np.isnan(value) else value}"
        )


def weighted_means(outputs: AnyArray, weights: AnyArray) -> AnyArray:
    """(cells, outputs), from outputs (..., outputs) in cells that have one for each weight."""
    outputs = outputs.reshape(-1, outputs.shape[-1])
    totals = module_of(outputs).zeros((len(outputs) // len(weights), outputs.shape[1]))
    mixing_for(outputs).accumulate(outputs, weights, 0, totals)
    return totals


def mixing_for(array: AnyArray) -> Any:
    return device_mixing if runtime.is_device_array(array) else host_mixing
