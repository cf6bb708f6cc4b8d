"""The mask walk of `cpu.coalitions` on the device. Nothing here makes the host wait."""

from collections.abc import Iterator

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import LinkedForest

_THREADS = 128
_OWN = 32  # coalitions, as in coalitions.cu
_WALKS_PER_LAUNCH = 2**27  # keeps a launch short of a display's watchdog, and Ctrl-C prompt


def uploaded(forest: LinkedForest) -> LinkedForest:
    arrays = {name: part for name, part in forest._asdict().items() if isinstance(part, np.ndarray)}
    return forest._replace(**{name: runtime.to_device(part) for name, part in arrays.items()})  # type: ignore[arg-type]


def raw_outputs(
    forest: LinkedForest,
    router: Router,
    rows: AnyArray,
    coalitions: AnyArray,
    player_of_column: Array,
    background: AnyArray,
    tile_bytes: int,
) -> Iterator[tuple[slice, slice, slice, AnyArray]]:
    """Tiles (rows, coalitions, background rows, outputs), each after its three slices. Background rows rise.

    `forest` is uploaded, and `player_of_column` has an entry for each column of the routing.
    """
    xp, n_outputs, player = runtime.xp(), len(forest.intercept), runtime.send(player_of_column, np.int32)
    own, others = (xp.ascontiguousarray(router.encode(table).T) for table in (rows, background))
    trees = forest.nodes, forest.sets, forest.value, forest.value.shape[1], forest.roots, len(forest.roots)
    # The threads for one output that a launch may have.
    room = (
        min(tile_bytes // (8 * _OWN * n_outputs), _WALKS_PER_LAUNCH // (len(forest.roots) * trees[3] + 1)) + 1
    )
    stack, walk = 8 * _THREADS * min(forest.depth, _OWN - 1), runtime.Kernel("coalitions.cu", "walk")
    for tile in row_slices(coalitions.shape[1], _OWN * room):
        members, count = _as_bits(coalitions[:, tile]), tile.stop - tile.start
        for part in row_slices(len(others), pairs := room // members.shape[2]):
            for block in row_slices(len(own), pairs // (size := part.stop - part.start)):
                masks = members if len(members) == 1 else members[block]
                raw = xp.empty((block.stop - block.start, count, size, n_outputs), np.float64)
                walk(
                    runtime.blocks(len(raw) * size * masks.shape[2] * n_outputs, _THREADS),
                    _THREADS,
                    *(*trees, forest.intercept, n_outputs, own[block], len(raw), others[part], size),
                    *(own.shape[1], player, masks, *masks.shape, count, raw),
                    shared=stack,
                )
                yield block, tile, part, raw


def _as_bits(coalitions: AnyArray) -> AnyArray:
    """For each player, the mask of the coalitions that hold it: (designs, players, words)."""
    n_designs, count, n_players = coalitions.shape
    members = runtime.xp().empty((n_designs, n_players, runtime.blocks(count, _OWN)), np.uint32)
    source = runtime.send(coalitions), *coalitions.shape, members.shape[2]
    runtime.Kernel("coalitions.cu", "pack")(
        runtime.blocks(members.size, _THREADS), _THREADS, *source, members
    )
    return members
