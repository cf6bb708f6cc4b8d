"""Takes rows through a computation on the device, a tile at a time."""

import queue
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import in_threads
from gpushap_kernels.cuda import runtime
from gpushap_kernels.plans.schedule import Rows


class Done(NamedTuple):
    span: slice
    matrix: AnyArray
    result: AnyArray  # on the side where the rows were


Compute: TypeAlias = Callable[[AnyArray, slice], AnyArray]  # queues the work for some rows on the device
Finish: TypeAlias = Callable[[Done], int]  # may be called on any thread, and must not keep the arrays


def in_place(rows: Rows, spans: list[slice], compute: Compute, finish: Finish) -> Iterable[int]:
    """For rows on the device. The work joins the caller's stream, so it follows whatever made them."""
    for span in spans:
        matrix = rows.matrix(span.start, span.stop)
        count = finish(Done(span, matrix, compute(matrix, span)))
        runtime.synchronize()  # so that progress is true, and Ctrl-C leaves no long queue behind
        yield count


def round_trip(
    rows: Rows, spans: list[slice], compute: Compute, finish: Finish, threads: int
) -> Iterable[int]:
    """For rows on the host, which is slower than the GPU.

    Each thread reads a tile, sends it down a stream of its own, and finishes it. So the host's work is spread
    over its cores, and one tile's copies overlap another's kernels.
    """
    device, idle = runtime.current_device(), queue.SimpleQueue[Any]()
    for number in range(threads):
        idle.put(runtime.lasting_stream(device, number))

    def carry(span: slice) -> int:
        with runtime.on_device(device):
            pinned, stream = _pin(rows.matrix(span.start, span.stop)), idle.get()
            try:
                with stream:
                    done = _queue(pinned, span, compute)
            finally:
                stream.synchronize()  # after an error too, since a copy may still use the pinned buffers
                idle.put(stream)
            return finish(done)

    return in_threads(carry, spans, threads)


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
