"""How much memory a job may take."""

from typing import Any

import numpy as np

from gpushap.errors import InputError
from gpushap.runtime.limits import memory_left
from gpushap_kernels.cuda import runtime


def tile_bytes(on_device: bool) -> int:
    """What one array of a tile may take."""
    return min(2**28, runtime.free_memory() // 16) if on_device else 2**24


def free_memory() -> float:
    import psutil

    return min(psutil.virtual_memory().available, memory_left())


def require_memory(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> None:
    """Refuses a result that the machine's free memory cannot hold, before any work is done."""
    size = float(np.prod(shape, dtype=np.float64)) * dtype.itemsize
    if size < 2**26:
        return
    free = free_memory()
    if size > free:
        raise InputError(
            f"the result, of shape {shape}, needs {size / 1e9:,.1f} GB, "
            f"but {free / 1e9:,.1f} GB of memory is free: {advice}"
        )
