"""What a forest's predictions are compared with, if there is a background."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpushap.data.background import Background, shares
from gpushap.data.table import Table
from gpushap.errors import InputError
from gpushap.models.forest import Forest
from gpushap.runtime.arrays import on_host
from gpushap.treeshap.low_rank import Expansion
from gpushap.treeshap.scales import Scale
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.averaging import leaf_shares
from gpushap_kernels.cpu.routing import encode, predict
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.plans.coalitions import plan_linked_forest
from gpushap_kernels.plans.game import forest_mean
from gpushap_kernels.plans.schedule import Rescale
from gpushap_kernels.plans.table_values import Reference

_CELLS = 1 << 18  # in one step, of the background or of rows x background


@dataclass(frozen=True, eq=False)
class Baseline:
    """Below, `shift` is what a row adds to the sum of its trees, and has one line or one for each row."""

    reference: Reference
    sums: Array  # (lines, outputs) of the trees: for each background row, or means if none is rescaled
    weights: Array  # (lines,)

    def base_values(self, scale: Scale | None, shift: Array, target: Array | None) -> Array:
        """(1 or rows, outputs)"""
        if scale is None:
            return shift + self.weights @ self.sums
        lines = shift if target is None else np.hstack(np.broadcast_arrays(shift, target))
        lines, inverse = np.unique(lines, axis=0, return_inverse=True)
        k = shift.shape[1]

        def mean(part: Array) -> Array:
            outputs = scale.output(part[..., :k] + self.sums, None if target is None else part[..., k:])
            return (outputs * self.weights[:, None]).sum(axis=1)

        parts = np.array_split(lines[:, None], len(lines) * self.sums.size // _CELLS + 1)
        return np.concatenate([mean(part) for part in parts])[inverse.ravel()]

    def rescale(
        self, scale: Scale, shift: Array, intercept: Array, target: Array | None, expansion: Expansion | None
    ) -> Rescale:
        """A background row is given the offset and the target of the row that is explained."""

        def mixing(rows: slice, own: AnyArray, others: slice | int, xp: Any) -> AnyArray:
            shifted = shift[rows] if len(shift) > 1 else shift
            if not isinstance(others, slice):
                assert expansion is not None
                j = expansion.terms[others].raw_output
                offset, wanted = (
                    xp.asarray(shifted[:, j] - intercept[j]),
                    0 if target is None else xp.asarray(target[rows, j]),
                )
                return expansion.factors[others](xp.ascontiguousarray(own[:, j]), offset, wanted, xp)
            added = xp.asarray(shifted)[:, None]
            wanted = None if target is None else xp.asarray(target[rows])[:, None]
            return scale.mixing(own[:, None] + added, xp.asarray(self.sums[others]) + added, wanted, xp)

        return mixing


def background_baseline(
    forest: Forest, table: Table, background: Background, is_rescaled: bool, threads: int, keeps_values: bool
) -> Baseline:
    """`table` holds the background's rows, in the forest's terms."""
    schema, trees, routing = forest.schema, forest.trees, forest.routing
    weights = shares(background, table.n_rows)
    codes = np.empty((len(routing.columns.feature), table.n_rows), np.int32)
    spans = row_slices(table.n_rows, max(_CELLS // max(schema.n_features, 32), 1))
    # Counting the rows at each leaf is many times quicker than predicting them, where the mean will do.
    is_averaged = len(spans) > 1 and background.weights is None and not is_rescaled
    linked = plan_linked_forest(trees, routing, forest.intercept, "identity", 1.0) if is_averaged else None

    def read(span: slice) -> tuple[Array, Array]:
        with blamed_on_background():
            matrix = on_host(table.matrix(span.start, span.stop))
        if linked is None:
            codes[:, span] = block = encode(routing.columns, matrix)
            return predict(trees, routing, block), weights[span]
        reach, codes[:, span] = leaf_shares(linked, routing.columns, matrix)
        return forest_mean(trees, reach)[None], weights[span].sum(keepdims=True)

    sums, line_weights = map(np.concatenate, zip(*in_threads(read, spans, threads), strict=True))
    lines = on_host(table.matrix()).T.compress(weights > 0, axis=1) if keeps_values else None
    reference = Reference(
        codes if weights.all() else codes.compress(weights > 0, axis=1), weights[weights > 0], lines
    )
    return Baseline(reference, sums[line_weights > 0], line_weights[line_weights > 0])


@contextmanager
def blamed_on_background() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in the background, {error}") from None
