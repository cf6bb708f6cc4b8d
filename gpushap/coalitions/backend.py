"""The few things that differ between computing on the host and on a GPU."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cpu import mixing as host_mixing
from gpushap_kernels.cuda import mixing as device_mixing
from gpushap_kernels.cuda import runtime

_LOCK = threading.Lock()
_limits: list[Any] = []  # one for each `serial_blas` in progress; the first remembers the user's setting


def module_of(array: AnyArray) -> Any:
    """NumPy or CuPy."""
    return runtime.xp() if runtime.is_device_array(array) else np


def mixing_for(array: AnyArray) -> Any:
    return device_mixing if runtime.is_device_array(array) else host_mixing


def placed(array: AnyArray, on_device: bool, dtype: Any = None) -> AnyArray:
    """The array, contiguous and on that side. Copies only if it must."""
    if on_device:
        return runtime.to_device(array, dtype)
    return np.asarray(runtime.to_host(array), dtype, order="C")


def beside(other: AnyArray, array: AnyArray, dtype: Any = None) -> AnyArray:
    """The array, on the side where `other` is."""
    return placed(array, runtime.is_device_array(other), dtype)


def tile_bytes(on_device: bool) -> int:
    """What one array of a tile may take."""
    return min(2**28, runtime.free_memory() // 16) if on_device else 2**24


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keeps BLAS to the calling thread: its threads would fight ours, and their number changes its bits."""
    with _LOCK:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()
