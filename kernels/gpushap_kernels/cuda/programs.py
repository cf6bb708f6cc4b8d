"""What the launchers of the tree kernels share. See also workspace.cuh.

A plan's work is cut into *groups*, which run side by side, so that even one row fills many blocks. A group
writes its partial sums to *lines* of its own, and `readout` adds these up in a fixed order. The cuts depend
on the plan alone, so a row gets the same bits in a batch of any size, on a GPU with any amount of memory.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

THREADS = 64  # as in workspace.cuh
ON_CHIP_BYTES = 48 << 10  # of a block: any more would leave too few warps to hide latency
NO_ROOM = 'free some, or use device="cpu"'


class Tile(NamedTuple):
    """Some rows on the device."""

    codes: AnyArray  # (columns, pitch) int32, where the pitch is a whole number of warps
    sets: AnyArray


@dataclass(frozen=True, eq=False)
class Program:
    """A plan, packed for its kernel. The arrays among its arguments start on the host."""

    name: str  # of the .cu file, whose kernel is run_<name>
    dtype: np.dtype[Any]
    arguments: tuple[Any, ...]  # the first of the kernel's
    n_groups: int
    sum_of_line: Array
    thread_rows: int
    shared_bytes: int  # of a thread's workspace: the part that is always on the chip
    overflow_bytes: int  # and the part that is there only if it fits
    defines: dict[str, Any] = field(default_factory=dict)  # beside those that all these kernels take

    @property
    def is_on_chip(self) -> bool:
        return (self.shared_bytes + self.overflow_bytes) * THREADS <= ON_CHIP_BYTES

    @property
    def row_bytes(self) -> int:
        """The device memory that `run` needs for each row."""
        scratch = 0 if self.is_on_chip else self.n_groups * self.overflow_bytes // self.thread_rows + 1
        return len(self.sum_of_line) * self.dtype.itemsize + scratch

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.arguments if isinstance(x, np.ndarray))

    def extended(self, *arguments: Any) -> "Program":
        return replace(self, arguments=(*self.arguments, *arguments))

    def to_device(self) -> "Program":
        return replace(self, arguments=upload(self.arguments))

    def run(self, tile: Tile, *more: Any) -> AnyArray:
        """The lines, of shape (lines, pitch). `more` are the arguments that follow the program's own."""
        xp, pitch = runtime.xp(), tile.codes.shape[1]
        threads = pitch // self.thread_rows
        grid = runtime.blocks(threads, THREADS), self.n_groups
        block_bytes = self.overflow_bytes * THREADS
        scratch = xp.empty(0 if self.is_on_chip else grid[0] * grid[1] * block_bytes, np.uint8)
        lines = xp.empty((len(self.sum_of_line), pitch), self.dtype)
        launch = runtime.Kernel(
            f"{self.name}.cu", f"run_{self.name}", REAL=self.dtype, ON_CHIP=self.is_on_chip, **self.defines
        )
        last = tile.sets, tile.codes, np.int32(threads), scratch, block_bytes, lines
        launch(
            grid,
            THREADS,
            *self.arguments,
            *more,
            *last,
            shared=self.shared_bytes * THREADS + self.is_on_chip * block_bytes,
        )
        return lines


def upload(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Copies the host arrays among a kernel's arguments to the device."""
    size = sum(x.nbytes for x in arguments if isinstance(x, np.ndarray))
    runtime.require_room(size, "the model", NO_ROOM)
    return tuple(runtime.to_device(x) if isinstance(x, np.ndarray) else x for x in arguments)
