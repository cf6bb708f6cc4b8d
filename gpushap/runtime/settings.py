"""The options that every method shares, checked once."""

import math
import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpushap.errors import InputError
from gpushap.runtime.device import choose_device
from gpushap.runtime.limits import cpu_limit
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

    require_choice("precision", precision, ("float32", "float64"))
    require_choice("progress", progress, (None, True, False))
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0, or None, not {n_jobs!r}")
    threads = -1 if n_jobs is None else int(n_jobs)
    if threads < 0:
        limit = math.inf if "NUMBA_NUM_THREADS" in os.environ else cpu_limit()
        threads = max(math.ceil(min(config.NUMBA_NUM_THREADS, limit)) + 1 + threads, 1)
    return Settings(
        choose_device(device).kind, np.dtype(precision), threads, None if progress is None else bool(progress)
    )
