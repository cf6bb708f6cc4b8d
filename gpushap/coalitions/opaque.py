"""A model that can only be called: a function, a PyTorch module, or a method of some estimator."""

import copy
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np

from gpushap.coalitions.evaluator import Cell, Evaluator, SampleError
from gpushap.coalitions.formats import find_format
from gpushap.coalitions.mixing import device_worth, distinct_worth
from gpushap.data.table import Table
from gpushap.errors import ModelError
from gpushap.models.outputs import column_names
from gpushap.runtime.arrays import beside, placed
from gpushap.runtime.settings import Settings
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import mixing, runtime


class OpaqueEvaluator(Evaluator):
    """Calls the model with the kind of table that the background is, on the side where the model lives."""

    _has_host_twin = False

    def __init__(
        self,
        function: Callable[[Any], Any],
        owner: Any,
        data: Any,
        settings: Settings,
        batch_size: int | None,
        sample_shape: tuple[int, ...] | None,
    ) -> None:
        """`owner` is what `function` belongs to. `sample_shape` is that of an image, which a row flattens."""
        super().__init__(settings, batch_size)
        self._format = find_format(data, column_names(owner, data))
        self.schema, self.on_device = self._format.schema, runtime.is_device_array(data)
        self._function, self._sample_shape, self._n_outputs = function, sample_shape, 0
        torch = sys.modules.get("torch")
        if torch is not None and (isinstance(owner, torch.nn.Module) or isinstance(data, torch.Tensor)):
            self._function = TensorFunction(function, owner, data)
            self.on_device = self._function.device.type == "cuda"
        self.on_device &= self._format.kind == "array"
        classes = getattr(owner, "classes_", None)
        if isinstance(classes, np.ndarray) and classes.ndim == 1:
            self.classes = tuple(classes.tolist())

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        return self._format.labels

    def read(self, table: Table) -> tuple[Self, AnyArray]:
        extended = copy.copy(self)
        extended._format, matrix = self._format.read(table)
        return extended, matrix

    def call(self, samples: AnyArray) -> AnyArray:
        try:
            returned = self._ask(samples)
        except (MemoryError, ModelError):
            raise
        except Exception as error:
            sample, cause = self._culprit(samples, error)
            raise SampleError(sample, f"raised {type(cause).__name__}: {cause}") from cause
        return placed(self._as_outputs(returned, len(samples)), self.on_device, np.float64)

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
        table = self.table_of(samples)
        return self._function(table if self._sample_shape is None else table.reshape(-1, *self._sample_shape))

    def _culprit(self, samples: AnyArray, error: Exception) -> tuple[int, Exception]:
        """The first sample that the model refuses, by halving."""
        start, stop = 0, len(samples)
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                self._ask(samples[start:middle].copy())
                start = middle
            except Exception as narrower:
                stop, error = middle, narrower
        return start, error

    def _as_outputs(self, returned: Any, count: int) -> AnyArray:
        try:
            on_device = runtime.is_device_array(returned)
            outputs = runtime.as_device_array(returned) if on_device else np.asarray(returned)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SampleError(0, f"returned a {type(returned).__name__} that is no array: {error}") from None
        if (
            outputs.dtype.kind == "O"
            and outputs.ndim
            and all(isinstance(x, float | int) for x in outputs.flat)
        ):
            outputs = outputs.astype(np.float64)
        if outputs.dtype.kind not in "fiub":
            advice = "; for a classifier, explain predict_proba" if outputs.ndim else ""
            what = f"values of type {outputs.dtype}" if outputs.ndim else repr(returned)[:40]
            raise SampleError(0, f"returned {what}, not numbers{advice}")
        if outputs.ndim == 0 and count == 1:  # a squeezed answer
            outputs = outputs[None]
        width = outputs.shape[1] if outputs.ndim == 2 else 1
        if outputs.ndim > 2 or outputs.shape[:1] != (count,) or width != (self._n_outputs or width or 1):
            wanted = (
                f"({count}, {self._n_outputs})" if self._n_outputs else f"({count},) or ({count}, outputs)"
            )
            raise SampleError(0, f"returned the shape {outputs.shape} for {count} samples, not {wanted}")
        if not self._n_outputs and width > 1:
            named = self.classes if self.classes is not None and len(self.classes) == width else range(width)
            self.output_names = tuple(map(str, getattr(returned, "columns", named)))
        self._n_outputs = width
        return outputs.reshape(count, width)


class TensorFunction:
    """Gives a function tensors that share the samples' memory, where its module or its background lives."""

    def __init__(self, function: Callable[[Any], Any], owner: Any, data: Any) -> None:
        import torch

        like = data if isinstance(data, torch.Tensor) else torch.empty(0)
        if isinstance(owner, torch.nn.Module):
            _require_evaluation_mode(owner)
            like = next((part for part in owner.parameters() if part.is_floating_point()), like)
        self._function, self.device = function, like.device
        self._dtype = like.dtype if like.is_floating_point() else None
        self._has_embedding = isinstance(owner, torch.nn.Module) and any(
            isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in owner.modules()
        )

    def __call__(self, samples: Any) -> Any:
        import torch

        on_device = runtime.is_device_array(samples)
        tensor = torch.from_dlpack(samples) if on_device else torch.from_numpy(np.require(samples, None, "W"))
        dtype = None if self._has_embedding and not tensor.is_floating_point() else self._dtype
        with torch.no_grad():
            outputs = self._function(tensor.to(self.device, dtype))
        if not isinstance(outputs, torch.Tensor):
            return outputs
        return (outputs if outputs.is_cuda else outputs.cpu()).to(torch.float64)


def _require_evaluation_mode(module: Any) -> None:
    for part in module.modules():
        name = type(part).__name__
        if part.training and ("Dropout" in name or "BatchNorm" in name):
            raise ModelError(
                f"the module's {name} is in training mode, so a prediction would depend on chance or on the "
                "other samples in its batch: call .eval() first"
            )
