"""Runs GIL-free kernels on a pool of threads, which stays safe with forks, other threads and Ctrl-C."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def row_slices(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterable[Result]:
    """The result of each task, in order. Ctrl-C or an error waits only for the tasks already running."""
    return map(work, tasks) if min(threads, len(tasks)) <= 1 else pooled(work, tasks, threads)


def pooled(work: Callable[[Task], Result], tasks: Iterable[Task], threads: int) -> Iterator[Result]:
    """The same, for tasks that are made only as they are needed."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="gpushap")
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > 2 * threads:  # bounds the results that wait in memory
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
