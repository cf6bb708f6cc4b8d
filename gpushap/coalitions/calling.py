"""Calls a user's model, checks what it returns, and finds the sample at fault."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gpushap.coalitions.evaluator import SampleError, require_finite
from gpushap.errors import ModelError
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime


class Answers:
    """What is known of a model's outputs, which must be as many at each call."""

    output_names: tuple[str, ...] | None = None
    classes: tuple[Hashable, ...] | None = None
    _n_outputs = 0

    def _read_classes(self, owner: Any) -> None:
        classes = getattr(owner, "classes_", None)
        if isinstance(classes, np.ndarray) and classes.ndim == 1:
            self.classes = tuple(classes.tolist())

    def _answer(self, ask: Callable[[slice], Any], count: int) -> AnyArray:
        """(count, outputs). `ask` calls the model on a run of the samples."""
        try:
            returned = ask(slice(0, count))
        except (MemoryError, ModelError):
            raise
        except Exception as error:
            sample, cause = _culprit(ask, count, error)
            raise SampleError(sample, f"raised {type(cause).__name__}: {cause}") from cause
        outputs = _as_numbers(returned)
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


class Caller(Answers):
    """For samples that are not a table."""

    def __init__(self, function: Callable[..., Any], owner: Any = None) -> None:
        self._function = function
        self._read_classes(owner)

    def __call__(self, samples: Callable[[slice], Any], count: int) -> Array:
        """Float64 on the host. `samples` makes a run of them anew, since a model may overwrite its input."""
        answer = self._answer(lambda run: on_host(self._function(samples(run))), count)
        outputs = np.array(answer, np.float64)
        require_finite(outputs, 1)
        return outputs


def _culprit(ask: Callable[[slice], Any], count: int, error: Exception) -> tuple[int, Exception]:
    """The first sample that the model refuses, by halving."""
    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            ask(slice(start, middle))
            start = middle
        except Exception as narrower:
            stop, error = middle, narrower
    return start, error


def _as_numbers(returned: Any) -> AnyArray:
    try:
        on_device = runtime.is_device_array(returned)
        outputs = runtime.as_device_array(returned) if on_device else np.asarray(returned)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SampleError(0, f"returned a {type(returned).__name__} that is no array: {error}") from None
    if outputs.dtype.kind == "O" and outputs.ndim and all(isinstance(x, float | int) for x in outputs.flat):
        outputs = outputs.astype(np.float64)
    if outputs.dtype.kind not in "fiub":
        advice = "; for a classifier, explain predict_proba" if outputs.ndim else ""
        what = f"values of type {outputs.dtype}" if outputs.ndim else repr(returned)[:40]
        raise SampleError(0, f"returned {what}, not numbers{advice}")
    return outputs
