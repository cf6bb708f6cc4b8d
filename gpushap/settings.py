"""The options that every method shares, checked once."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpushap.errors import InputError
from gpushap.validation import is_whole, require_choice


@dataclass(frozen=True)
class Settings:
    device: Literal["cpu", "cuda"]
    dtype: np.dtype[Any]
    threads: int
    progress: bool | None


def resolve_settings(
    device: str = "auto", precision: str = "float32", n_jobs: int | None = None, progress: bool | None = None
) -> Settings:
    """`n_jobs` counts threads: None or -1 for one on each core, -2 for all cores but one, and so on."""
    from numba import config

    from gpushap.device import choose_device

    require_choice("precision", precision, ("float32", "float64"))
    require_choice("progress", progress, (None, True, False))
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0, or None, not {n_jobs!r}")
    threads = -1 if n_jobs is None else int(n_jobs)
    if threads < 0:
        threads = max(config.NUMBA_NUM_THREADS + 1 + threads, 1)
    return Settings(
        choose_device(device).kind, np.dtype(precision), threads, None if progress is None else bool(progress)
    )


def require_memory(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> None:
    """Refuses a result that the machine's free memory cannot hold, before any work is done."""
    size = float(np.prod(shape, dtype=np.float64)) * dtype.itemsize
    if size < 2**26:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"the result, of shape {shape}, needs {size / 1e9:,.1f} GB, "
            f"but {free / 1e9:,.1f} GB of memory is free: {advice}"
        )
