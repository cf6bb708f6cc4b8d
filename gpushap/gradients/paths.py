"""A model's gradients along lines from background rows to rows, in tiles on the model's device."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushap.data.shapes import Layout
from gpushap.errors import InputError, ModelError
from gpushap.models.tensors import TensorFunction, is_module
from gpushap.runtime.memory import free_memory
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

# A small network is fastest while its activations stay in the cache, and a large one on dozens of samples.
_CPU_TILE_BYTES, _FEWEST_SAMPLES, _GPU_TILE_BYTES = 2**23, 64, 2**32


class Paths:
    """Rows are flat here. The model gets them in its own shapes and types."""

    def __init__(
        self,
        function: TensorFunction,
        owner: Any,
        layout: Layout,
        background: Array,
        weights: Array,
        batch_size: int | None,
    ) -> None:
        import torch

        self._function, self._layout = function, layout
        parts = layout.split(background[:1])
        typed = [part.astype(dtype) for part, dtype in zip(parts, layout.dtypes, strict=False)] or parts
        self._dtypes = [part.dtype for part in function.place(*typed)]
        for number in (number for number, dtype in enumerate(self._dtypes) if not dtype.is_floating_point):
            raise InputError(
                f"input {number} holds integers, which have no gradient: explain a function of their "
                "embeddings, or use KernelExplainer or PartitionExplainer"
            )
        self._dtype = torch.float64 if torch.float64 in self._dtypes else torch.float32
        self._is_recurrent = is_module(owner) and any(
            isinstance(p, torch.nn.RNNBase) for p in owner.modules()
        )
        self._background, self._mean = self._placed(background), self._placed(weights @ background)
        with self._differentiating():
            self.batch_size = batch_size or self._fitting()

    def estimates(self, rows: Array, drawn: Array, fractions: Array, outputs: Array) -> Any:
        """Each group's unbiased estimate: a tensor (rows, groups, columns, chosen outputs).

        `drawn` and `fractions` are (rows, groups, size). A group's background rows miss the background's mean
        by a known amount, and the other groups' mean gradient corrects for that. A linear model is then
        exact.
        """
        import torch

        (count, groups, size), device = drawn.shape, self._function.device
        across = min(self.batch_size // count, groups)
        with self._differentiating():
            own, ways = self._placed(rows), self._placed(fractions)
            starts, chosen = torch.tensor(drawn, device=device), torch.tensor(outputs, device=device)
            steps, slopes = own.new_zeros((2, outputs.shape[1], count, groups, own.shape[1]))
            lengths = own.new_zeros(steps.shape[1:])
            for some in row_slices(groups, across):
                for run in row_slices(size, max(self.batch_size // (count * groups), 1)):
                    start = torch.nn.functional.embedding(starts[:, some, run], self._background)
                    line = own[:, None, None] - start
                    lengths[:, some] += line.sum(2)
                    for k, slope in enumerate(self._slopes(start, ways[:, some, run, None], line, chosen)):
                        slopes[k, :, some] += slope.sum(2)
                        steps[k, :, some] += (slope * line).sum(2)
            others = (slopes.sum(2, keepdim=True) - slopes) / ((groups - 1) * size)
            return (steps / size - others * (lengths / size - (own - self._mean)[:, None])).movedim(0, -1)

    def _slopes(self, start: Any, way: Any, line: Any, chosen: Any) -> Iterator[Any]:
        """The leaf is the start and not the point itself, so that a model may overwrite its input."""
        import torch

        answers = self._forward(start.requires_grad_().addcmul(way, line).flatten(0, 2))
        totals = answers.reshape(len(line), line.shape[1] * line.shape[2], -1).sum(1).gather(1, chosen).sum(0)
        for k, total in enumerate(totals):
            (slope,) = torch.autograd.grad(total, start, retain_graph=k + 1 < len(totals), allow_unused=True)
            if slope is None:
                raise _no_gradient()
            yield slope

    def _forward(self, points: Any) -> Any:
        parts = zip(self._layout.split(points), self._dtypes, strict=True)
        try:
            answers = self._function.forward(*(part.to(dtype).contiguous() for part, dtype in parts))
        except RuntimeError as error:
            if "requires grad" not in str(error):
                raise
            raise _no_gradient() from error
        if not getattr(answers, "requires_grad", False):
            raise _no_gradient()
        return answers

    def _fitting(self) -> int:
        """The samples of a tile, by what the backward pass keeps for each one."""
        import torch

        def kept(count: int) -> int:
            sizes: list[int] = []
            with torch.autograd.graph.saved_tensors_hooks(
                lambda saved: sizes.append(saved.nbytes), lambda _: None
            ):
                self._forward(self._background[[0] * count].requires_grad_().clone())
            return sum(sizes)

        each = max(kept(3) - kept(2), 0) + 4 * self._mean.nbytes
        if self._function.device.type == "cuda":
            return max(
                min(torch.cuda.mem_get_info(self._function.device)[0] // 8, _GPU_TILE_BYTES) // each, 1
            )
        return max(_CPU_TILE_BYTES // each, min(_FEWEST_SAMPLES, int(free_memory() / 8 / each)), 1)

    def _placed(self, array: Array) -> Any:
        import torch

        return torch.tensor(np.ascontiguousarray(array), dtype=self._dtype, device=self._function.device)

    @contextlib.contextmanager
    def _differentiating(self) -> Iterator[None]:
        """Whatever mode the caller is in. cuDNN differentiates a recurrent layer only while it trains."""
        import torch

        plain = torch.backends.cudnn.flags(enabled=False) if self._is_recurrent else contextlib.nullcontext()
        with torch.inference_mode(False), torch.enable_grad(), plain:
            yield


def _no_gradient() -> ModelError:
    return ModelError(
        "the model's output has no gradient in its input: it must not detach it, or pass it through NumPy. "
        "KernelExplainer and PartitionExplainer need none"
    )
