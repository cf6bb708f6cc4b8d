"""PyTorch modules, and functions of tensors."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpushap.errors import InputError, ModelError
from gpushap.runtime.arrays import is_tensor
from gpushap_kernels.cuda import runtime


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


class TensorFunction:
    """Gives a function tensors that share the samples' memory, where its module or its background lives."""

    _has_parameters = False

    def __init__(self, function: Callable[..., Any], owner: Any, data: Any) -> None:
        import torch

        like = data if is_tensor(data) else torch.empty(0)
        if is_module(owner):
            require_evaluation_mode(owner)
            like = next((part for part in owner.parameters() if part.is_floating_point()), like)
        self._function, self.device = function, like.device
        self._dtype = like.dtype if like.is_floating_point() else None
        self._has_parameters = isinstance(like, torch.nn.Parameter)
        self._has_embedding = is_module(owner) and any(
            isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in owner.modules()
        )

    def place(self, *inputs: Any) -> list[Any]:
        """As the function takes them. Integers stay so for an embedding, or as one of several inputs."""
        import torch

        def placed(part: Any) -> Any:
            if not is_tensor(part):
                is_there = runtime.is_device_array(part)
                part = (
                    torch.from_dlpack(part)
                    if is_there
                    else torch.from_numpy(np.require(part, None, ["W", "C"]))
                )
            if part.is_floating_point():
                keeps_dtype = len(inputs) > 1 and not self._has_parameters
            else:
                keeps_dtype = len(inputs) > 1 or self._has_embedding
            return part.to(self.device, None if keeps_dtype else self._dtype)

        return list(map(placed, inputs))

    def forward(self, *tensors: Any) -> Any:
        outputs = self._function(*tensors)
        return getattr(outputs, "logits", outputs)  # as a Hugging Face model wraps them

    def __call__(self, *inputs: Any) -> Any:
        import torch

        with torch.no_grad():
            outputs = self.forward(*self.place(*inputs))
        if not isinstance(outputs, torch.Tensor):
            return outputs
        return (outputs if outputs.is_cuda else outputs.cpu()).to(torch.float64)


def require_device(asked: str, found: str) -> None:
    """For a method whose work is all in the model, which is never moved."""
    if asked not in ("auto", found):
        raise InputError(f"this method runs where the model is, which is {found!r}, not on device={asked!r}")


def require_evaluation_mode(module: Any) -> None:
    for part in module.modules():
        name = type(part).__name__
        if part.training and ("Dropout" in name or "BatchNorm" in name):
            raise ModelError(
                f"the module's {name} is in training mode, so a prediction would depend on chance or on the "
                "other samples in its batch: call .eval() first"
            )
