"""From a program's lines to the result. See readout.cu."""

from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

_THREADS = 128
_BLOCK = 8, 32  # entries and rows


def list_lines(sum_of_line: Array, n_sums: int) -> tuple[Array, Array]:
    """The lines of each sum in turn, after where each sum's start."""
    order = np.argsort(sum_of_line, kind="stable")
    return np.searchsorted(sum_of_line[order], np.arange(n_sums + 1)), order.astype(np.int32)


def add_lines(lines: AnyArray, listing: tuple[Any, ...], n_rows: int) -> AnyArray:
    """The sums, as float64 of shape (sums, pitch). `listing` is that of `list_lines`, on the device."""
    n_sums, pitch = len(listing[0]) - 1, lines.shape[1]
    sums = runtime.xp().empty((n_sums, pitch), np.float64)
    grid = runtime.blocks(n_rows, _THREADS), runtime.grid_height(n_sums)
    launch = runtime.Kernel("readout.cu", "add_lines", REAL=lines.dtype)
    launch(grid, _THREADS, lines, *listing, n_sums, n_rows, pitch, sums)
    return sums


def read_out(sums: AnyArray, readout: tuple[Any, ...], adds: bool, out: AnyArray) -> None:
    """Writes the result, or with `adds` adds to it. `readout` holds a `Readout`'s fields, on the device."""
    n_rows, n_entries = out.shape
    grid = runtime.blocks(n_rows, _BLOCK[1]), runtime.grid_height(n_entries, _BLOCK[0])
    launch = runtime.Kernel("readout.cu", "read_out", REAL=out.dtype)
    launch(grid, _BLOCK, sums, *readout, n_entries, n_rows, sums.shape[1], np.bool_(adds), out)
