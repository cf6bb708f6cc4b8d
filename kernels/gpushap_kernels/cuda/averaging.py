"""`cpu.averaging` on the device."""

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.coalitions import uploaded
from gpushap_kernels.cuda.routing import Router
from gpushap_kernels.plans.coalitions import CHILD, LinkedForest

_THREADS = 128
_MOST_COUNTS = 2**22
_STEPS_PER_LAUNCH = 2**35  # keeps a launch short of a display's watchdog, and Ctrl-C prompt
_MOST_CODES = 2**24


def tree_means(
    forest: LinkedForest, router: Router, points: AnyArray, held: Array, background: AnyArray
) -> AnyArray:
    xp, n_nodes, n_outputs = runtime.xp(), len(forest.nodes), len(forest.intercept)
    own = uploaded(forest)
    trees = own.nodes, runtime.to_device(_parents(forest)), n_nodes, own.sets, own.roots, len(own.roots)
    together = min(_MOST_COUNTS // (n_nodes + 1) + 1, len(held), runtime.MOST_GRID_HEIGHT)
    most_rows = min(_STEPS_PER_LAUNCH // (together * n_nodes + 1), _MOST_CODES // (held.shape[1] + 1)) + 1

    def launch(name: str, rows: AnyArray, obeys: Array, *rest: AnyArray) -> None:
        codes, grid = router.encode(rows), (runtime.blocks(len(rows), _THREADS), len(obeys))
        walk = *trees, codes, *codes.shape, runtime.to_device(obeys)
        runtime.Kernel("averaging.cu", name)(grid, _THREADS, *walk, *rest)

    means = xp.empty((len(points), len(held), n_outputs), np.float64)
    for part in row_slices(len(held), together):
        counts = xp.zeros((len(held[part]), n_nodes), np.uint64)
        for rows in row_slices(len(background), most_rows):
            launch("count_leaves", background[rows], ~held[part], counts)
        for rows in row_slices(len(points), most_rows):
            sums = xp.zeros((len(counts), n_outputs, rows.stop - rows.start), np.float64)
            launch(
                "add_leaves", points[rows], held[part], counts, own.value, own.value.shape[1], n_outputs, sums
            )
            means[rows, part] = sums.transpose(2, 0, 1) / len(background)
    return means


def _parents(forest: LinkedForest) -> Array:
    left, parent = forest.nodes[:, CHILD], np.full(len(forest.nodes), -1, np.int32)
    splits = np.flatnonzero(left >= 0)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    return parent
