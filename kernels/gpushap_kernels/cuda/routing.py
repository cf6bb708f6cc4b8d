"""Codes from a matrix, and the forest's prediction from codes, on the device. See `plans.routing`."""

import functools
from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.plans.routing import Routing, floats_at_most

_THREADS = 128
_COLUMNS = 8  # as in encode.cu


class Router:
    """A forest's routing, copied to the current GPU. It holds no scratch, so any streams may share it."""

    def __init__(self, trees: Ensemble, routing: Routing) -> None:
        self._trees, self._routing = trees, routing
        self._searches: dict[np.dtype[Any], list[AnyArray]] = {}
        self.sets = runtime.to_device(routing.sets)

    def encode(self, matrix: AnyArray, pitch: int | None = None) -> AnyArray:
        """The codes of a float32 or float64 matrix, as int32 of shape (columns, rows).

        With `pitch`, missing rows are added to make that many.
        """
        (n_rows, n_features), n_columns = matrix.shape, len(self._routing.columns.feature)
        pitch = n_rows if pitch is None else pitch
        if matrix.flags.f_contiguous:
            memory, down, across = matrix.T, 1, n_rows
        else:
            memory, down, across = runtime.to_device(matrix), n_features, 1
        bits = np.dtype(f"i{matrix.itemsize}")
        codes = runtime.xp().empty((n_columns, pitch), np.int32)
        grid = runtime.blocks(pitch, _THREADS), runtime.grid_height(n_columns, _COLUMNS)
        source = memory.reshape(-1).view(bits), n_rows, down, across
        launch = runtime.Kernel("encode.cu", "encode", BITS=bits)
        launch(grid, _THREADS, *source, *self._search(matrix.dtype), n_columns, pitch, codes)
        return codes

    def predict(self, codes: AnyArray) -> AnyArray:
        """The sum of the leaves that each row reaches, as float64 of shape (rows, outputs)."""
        n_rows = codes.shape[1]
        totals = runtime.xp().zeros((self._trees.n_outputs, n_rows), np.float64)
        launch = runtime.Kernel("predict.cu", "predict")
        launch(runtime.blocks(n_rows, _THREADS), _THREADS, *self._forest, codes, n_rows, totals)
        return totals.T

    def _search(self, dtype: np.dtype[Any]) -> list[AnyArray]:
        if dtype not in self._searches:
            feature, blank, cut_start, cuts, _ = self._routing.columns
            bounds = np.stack(
                [-_keys_at_most(-blank[:, 0], dtype), _keys_at_most(blank[:, 1], dtype)], axis=1
            )
            bounds[np.isnan(blank).any(axis=1)] = 1, 0
            arrays = feature, bounds, cut_start, _keys_at_most(cuts, dtype)
            self._searches[dtype] = [runtime.to_device(array) for array in arrays]
        return self._searches[dtype]

    @functools.cached_property
    def _forest(self) -> tuple[Any, ...]:
        trees = self._trees
        nodes = runtime.to_device(np.column_stack([self._routing.tests, trees.left]), np.int32)
        roots = runtime.to_device(np.column_stack([trees.tree_start[:-1], trees.tree_output]), np.int32)
        return nodes, self.sets, runtime.to_device(trees.value), trees.value.shape[1], roots, trees.n_trees


def _keys_at_most(points: Array, dtype: np.dtype[Any]) -> Array:
    """The key of the largest float of that type that is at most each point. See encode.cu."""
    nearest = floats_at_most(points, dtype)
    size = np.abs(nearest).view(f"i{dtype.itemsize}")
    return np.where(nearest < 0, -size, size)
