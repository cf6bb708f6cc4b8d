"""Mixed samples for a model on the device, and their means. Leaving out repeats would make the host wait."""

import numpy as np

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime

_THREADS = 256


def mix(
    rows: AnyArray, coalitions: AnyArray, player_of_column: AnyArray, background: AnyArray, tile: slice
) -> AnyArray:
    count, bits = int(tile.stop - tile.start), np.dtype(f"i{rows.itemsize}")
    samples = runtime.xp().empty((count, rows.shape[1]), rows.dtype)
    runtime.Kernel("mixing.cu", "mix", BITS=bits)(
        runtime.blocks(samples.size, _THREADS),
        _THREADS,
        *(runtime.to_device(rows).view(bits), rows.shape[1]),
        *(runtime.send(coalitions), *coalitions.shape, runtime.send(player_of_column, np.int32)),
        *(runtime.to_device(background).view(bits), len(background)),
        *(int(tile.start), count, samples.view(bits)),
    )
    return samples


def accumulate(outputs: AnyArray, weights: AnyArray, first: int, totals: AnyArray) -> None:
    cells = len(outputs) // len(weights) + 2
    runtime.Kernel("mixing.cu", "accumulate", BITS=np.int32)(
        runtime.blocks(cells * outputs.shape[1], _THREADS),
        _THREADS,
        *(runtime.to_device(outputs), *outputs.shape, weights, len(weights), int(first), totals),
    )
