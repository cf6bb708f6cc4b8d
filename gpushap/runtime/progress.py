"""A progress bar that appears only on long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 2.0


def _may_be_watched() -> bool:
    """Asked before importing tqdm, which a short script would notice."""
    return "IPython" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(rows: int, show: bool | None) -> Iterator[Callable[[float], object]]:
    """Yields a function to call with each number of rows done.

    `show=None` draws the bar on a terminal or in a notebook, once the work has lasted two seconds.
    """
    if show is False or (show is None and (rows <= 1 or not _may_be_watched())):
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    options = {"disable": False} if show else {"disable": None, "delay": _DELAY_SECONDS, "leave": False}
    with tqdm(total=rows, unit=" rows", unit_scale=True, **options) as bar:
        yield bar.update
