"""Overlaps reading, computing and writing, with at most one part waiting between any two of them."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, with the next one made on another thread while this one is in use."""
    with closing(items), ThreadPoolExecutor(1, thread_name_prefix="gpushap-read") as pool:
        item = next(items, None)  # on this thread, where Ctrl-C can stop a long skip over finished rows
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()


def write_behind(items: Iterable[Item], write: Callable[[Item], object]) -> None:
    """Writes each item on another thread while the next is made. A write that has begun always ends."""
    with ThreadPoolExecutor(1, thread_name_prefix="gpushap-write") as pool:
        writing: Future[object] | None = None
        for item in items:
            if writing is not None:
                writing.result()
            writing = pool.submit(write, item)
        if writing is not None:
            writing.result()
