"""Arrays on the host and on a GPU."""

from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime


def module_of(array: AnyArray) -> Any:
    """NumPy or CuPy."""
    return runtime.xp() if runtime.is_device_array(array) else np


def placed(array: AnyArray, on_device: bool, dtype: Any = None) -> AnyArray:
    """The array, contiguous and on that side. Copies only if it must."""
    if on_device:
        return runtime.send(array, dtype)
    return np.asarray(runtime.to_host(array), dtype, order="C")


def beside(other: AnyArray, array: AnyArray, dtype: Any = None) -> AnyArray:
    """The array, on the side where `other` is."""
    return placed(array, runtime.is_device_array(other), dtype)


def is_tensor(array: object) -> bool:
    return hasattr(array, "requires_grad") and hasattr(array, "detach")


def on_host(array: Any) -> Any:
    """A CuPy array, or a tensor on either device, as a NumPy array; anything else unchanged."""
    if is_tensor(array):
        return array.detach().cpu().numpy()
    return runtime.to_host(array) if runtime.is_device_array(array) else array
