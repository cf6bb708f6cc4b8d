"""Keeps other libraries' threads out of the way of ours."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_limits: list[Any] = []  # one for each `serial_blas` in progress; the first remembers the user's setting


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
