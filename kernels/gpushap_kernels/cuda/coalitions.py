"""`cpu.coalitions` on the device."""

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import LinkedForest, byte_weights

_THREADS = 128
_WALKS_PER_LAUNCH = 2**26  # keeps a launch short of a display's watchdog, and Ctrl-C prompt


def uploaded(forest: LinkedForest) -> LinkedForest:
    arrays = {name: part for name, part in forest._asdict().items() if isinstance(part, np.ndarray)}
    return forest._replace(**{name: runtime.to_device(part) for name, part in arrays.items()})  # type: ignore[arg-type]


def worth(
    forest: LinkedForest,
    router: Router,
    rows: AnyArray,
    coalitions: Array,
    player_of_column: Array,
    background: AnyArray,
    weights: AnyArray,
) -> AnyArray:
    """`forest` is uploaded, and `player_of_column` has an entry for each column of the routing."""
    xp, count, n_outputs = runtime.xp(), coalitions.shape[1], len(forest.intercept)
    cells = len(rows) * count
    sums, totals = xp.empty((n_outputs, cells), np.float64), xp.zeros((n_outputs, cells), np.float64)
    members = runtime.to_device(coalitions.transpose(0, 2, 1))
    background_codes, going_left = router.encode(background), xp.empty(len(forest.nodes), np.uint64)
    tables = runtime.to_device(byte_weights(runtime.to_host(weights)))
    trees = forest.nodes, forest.sets, forest.value, forest.value.shape[1], forest.roots, len(forest.roots)
    output = forest.intercept, n_outputs, forest.link, np.float64(forest.scale)
    game = (
        router.encode(rows),
        len(rows),
        runtime.to_device(player_of_column, np.int32),
        members,
        *members.shape,
    )
    route, evaluate = runtime.Kernel("coalitions.cu", "route"), runtime.Kernel("coalitions.cu", "worth")
    for group, background_rows in enumerate(row_slices(len(background), 64)):
        size = background_rows.stop - background_rows.start
        source = (
            forest.nodes,
            len(going_left),
            forest.sets,
            background_codes,
            len(background),
            background_rows.start,
            size,
        )
        route(runtime.blocks(len(going_left), _THREADS), _THREADS, *source, going_left)
        for part in row_slices(cells, _WALKS_PER_LAUNCH // (len(forest.roots) + 1) + 1):
            work = going_left, tables[group], size, part.start, part.stop, sums, totals
            evaluate(
                runtime.blocks(part.stop - part.start, _THREADS), _THREADS, *trees, *output, *game, *work
            )
    return totals.T.reshape(len(rows), count, n_outputs)
