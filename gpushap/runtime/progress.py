"""A progress bar that appears only on long work."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY_SECONDS = 2.0
_is_silent = ContextVar("is_silent", default=False)


def is_watched() -> bool:
    """On a terminal or in a notebook. Asked before importing tqdm, which a short script would notice."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


def new_bar(**options: Any) -> Any:
    """A widget in a notebook that has those, and otherwise text."""
    with warnings.catch_warnings(action="ignore"):  # that there are no widgets
        from tqdm.auto import tqdm

    return tqdm(unit=" rows", unit_scale=True, **options)


@contextmanager
def silenced(is_silent: bool = True) -> Iterator[None]:
    token = _is_silent.set(is_silent or _is_silent.get())
    try:
        yield
    finally:
        _is_silent.reset(token)


@contextmanager
def progress_bar(rows: int, show: bool | None) -> Iterator[Callable[[float], object]]:
    """Yields a function to call with each number of rows done.

    `show=None` draws the bar on a terminal or in a notebook, once the work has lasted two seconds.
    """
    if show is False or _is_silent.get() or (show is None and (rows <= 1 or not is_watched())):
        yield lambda done: None
        return
    with new_bar(total=rows, **{} if show else {"delay": _DELAY_SECONDS, "leave": False}) as bar:
        yield bar.update
