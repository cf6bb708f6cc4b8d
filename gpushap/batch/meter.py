"""A job's progress: a bar on a terminal or in a notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from gpushap.runtime.progress import is_watched, new_bar

_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def meter(done: int, total: int, show: bool) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each number of rows written. `done` were there at the start."""
    if not show:
        yield lambda rows: None
    elif is_watched():
        with new_bar(initial=done, total=total, leave=False, smoothing=0) as bar:
            yield bar.update
    else:
        yield _Lines(done, total)


class _Lines:
    def __init__(self, done: int, total: int) -> None:
        self._before, self._done, self._total = done, done, total
        self._started = self._printed = time.monotonic()

    def __call__(self, rows: int) -> None:
        now, is_first = time.monotonic(), self._done == self._before
        self._done += rows
        if rows and self._done < self._total and (is_first or now - self._printed >= _SECONDS_BETWEEN_LINES):
            rate = (self._done - self._before) / max(now - self._started, 1e-6)
            left = tqdm.format_interval((self._total - self._done) / rate)
            line = f"{self._done:,} of {self._total:,} rows ({self._done * 100 // self._total}%)"
            print(f"{line}, {rate:,.0f} rows/s, {left} left", file=sys.stderr, flush=True)
            self._printed = now
