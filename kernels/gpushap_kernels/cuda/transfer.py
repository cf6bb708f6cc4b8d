"""Takes rows through a computation on the device, a tile at a time."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime
from gpushap_kernels.plans.schedule import Rows

Compute: TypeAlias = Callable[[AnyArray, slice], AnyArray]  # queues the work for some rows on the device


class Done(NamedTuple):
    span: slice
    matrix: AnyArray
    result: AnyArray  # on the side where the rows were


def in_place(rows: Rows, spans: list[slice], compute: Compute) -> Generator[Done, None, None]:
    """For rows on the device. The work joins the caller's stream, so it follows whatever made them."""
    for span in spans:
        matrix = rows.matrix(span.start, span.stop)
        result = compute(matrix, span)
        runtime.synchronize()  # so that progress is true, and Ctrl-C leaves no long queue behind
        yield Done(span, matrix, result)


def round_trip(rows: Rows, spans: list[slice], compute: Compute) -> Generator[Done, None, None]:
    """For rows on the host. Two streams take turns, so one tile is read and copied while another computes."""
    streams = runtime.stream_pair(runtime.current_device())
    queued: deque[tuple[Any, Done]] = deque()  # also keeps the pinned buffers alive
    try:
        for span, stream in zip(spans, itertools.cycle(streams)):
            pinned = _pin(rows.matrix(span.start, span.stop))
            with stream:
                queued.append((stream, _queue(pinned, span, compute)))
            if len(queued) == len(streams):
                yield _wait(queued)
        while queued:
            yield _wait(queued)
    except BaseException:
        for stream in streams:
            stream.synchronize()
        raise


def _pin(matrix: Array) -> Array:
    """A page-locked copy. A data frame's columns stay whole, since the host is slow to transpose."""
    by_column = abs(matrix.strides[0]) < abs(matrix.strides[1])
    pinned = runtime.pinned_empty(matrix.shape[:: -1 if by_column else 1], matrix.dtype)
    pinned = pinned.T if by_column else pinned
    pinned[...] = matrix
    return pinned


def _queue(pinned: Array, span: slice, compute: Compute) -> Done:
    matrix = runtime.xp().empty(pinned.shape, pinned.dtype, order="C" if pinned.flags.c_contiguous else "F")
    matrix.set(pinned)
    result = compute(matrix, span)
    return Done(
        span, pinned, result.get(out=runtime.pinned_empty(result.shape, result.dtype), blocking=False)
    )


def _wait(queued: deque[tuple[Any, Done]]) -> Done:
    queued[0][0].synchronize()
    return queued.popleft()[1]
