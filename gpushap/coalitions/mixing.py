"""Coalitions' worths under a model that must be called on mixed samples."""

from collections.abc import Callable

import numpy as np

from gpushap.coalitions.evaluator import SampleError
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import mixing as host
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import mixing as device

Call = Callable[[AnyArray, int], AnyArray]  # the outputs for samples, given the number of the first
_MOST_FLAGS = 2**26  # coalitions × columns
_SEARCHED = 2**19  # samples, among which repeats are found at once


def distinct_worth(
    call: Call,
    tile_size: int,
    rows: Array,
    coalitions: Array,
    player_of_column: Array,
    background: Array,
    weights: Array,
) -> Array:
    """On the host. Coalitions that differ only where a row equals a background row are one sample."""
    parts, n_background = [], len(background)
    for tile in row_slices(coalitions.shape[1], _MOST_FLAGS // (len(coalitions) * rows.shape[1]) + 1):
        mixed, count = (
            host.mixture(rows, coalitions[:, tile][..., player_of_column], background),
            tile.stop - tile.start,
        )
        for pairs in row_slices(len(rows) * n_background, _SEARCHED // count + 1):
            sources, slots = host.find_distinct(mixed, pairs)
            calls = row_slices(len(sources), tile_size)
            try:
                outputs = np.concatenate([call(host.mix(mixed, sources[each]), each.start) for each in calls])
            except SampleError as error:
                first = sources[error.sample, 0] // n_background * n_background * coalitions.shape[1]
                raise SampleError(int(first), error.problem) from error.__cause__
            if not pairs.start:
                parts.append(np.zeros((len(rows), count, outputs.shape[1])))
            host.gather(outputs, slots, pairs.start, weights, parts[-1])
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def device_worth(
    call: Call,
    tile_size: int,
    rows: AnyArray,
    coalitions: AnyArray,
    player_of_column: AnyArray,
    background: AnyArray,
    weights: AnyArray,
) -> AnyArray:
    cells = len(rows) * coalitions.shape[1]
    for tile in row_slices(cells * len(background), tile_size):
        outputs = call(device.mix(rows, coalitions, player_of_column, background, tile), tile.start)
        if not tile.start:
            totals = module_of(outputs).zeros((cells, outputs.shape[1]), np.float64)
        device.accumulate(outputs, weights, tile.start, totals)
    return totals.reshape(len(rows), coalitions.shape[1], -1)
