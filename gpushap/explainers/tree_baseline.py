"""What a forest's predictions are compared with: the training covers, or a background."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.background import as_background, shares
from gpushap.errors import InputError
from gpushap.explainers.tree_scales import Scale
from gpushap.explanation import on_host
from gpushap.models.forest import Forest
from gpushap.tables.schema import Schema
from gpushap.tables.table import as_table
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.routing import encode, predict
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.plans.game import cover_mean
from gpushap_kernels.plans.schedule import Rescale
from gpushap_kernels.plans.table_values import Reference

_CELLS = 1 << 18  # in one step, of the background or of rows x background


@dataclass(frozen=True, eq=False)
class Baseline:
    """Below, `shift` is what a row adds to the sum of its trees, and has one line or one for each row."""

    schema: Schema  # the model's; if that has no names, the background's stand in
    reference: Reference | None
    sums: Array  # (background rows, outputs): of the trees; without a background, one line with their mean
    weights: Array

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

    def rescale(self, scale: Scale, shift: Array, target: Array | None) -> Rescale:
        """A background row is given the offset and the target of the row that is explained."""

        def mixing(rows: slice, own: AnyArray, others: slice, xp: Any) -> AnyArray:
            added = xp.asarray(shift[rows] if len(shift) > 1 else shift)[:, None]
            wanted = None if target is None else xp.asarray(target[rows])[:, None]
            return scale.mixing(own[:, None] + added, xp.asarray(self.sums[others]) + added, wanted, xp)

        return mixing


def cover_baseline(forest: Forest) -> Baseline:
    return Baseline(forest.schema, None, cover_mean(forest.trees)[None], np.ones(1))


def background_baseline(forest: Forest, data: Any, threads: int) -> Baseline:
    background, schema, routing = as_background(data), forest.schema, forest.routing
    try:
        table = as_table(background.data, schema)
    except InputError as error:
        raise InputError(f"in the background, {error}") from None
    weights = shares(background, table.n_rows)
    codes = np.empty((len(routing.columns.feature), table.n_rows), np.int32)

    def read(span: slice) -> Array:
        codes[:, span] = block = encode(routing.columns, on_host(table.matrix(span.start, span.stop)))
        return predict(forest.trees, routing, block)

    spans = row_slices(table.n_rows, max(_CELLS // max(schema.n_features, 32), 1))
    try:
        sums = np.concatenate(list(in_threads(read, spans, threads)))
    except InputError as error:
        raise InputError(f"in the background, {error}") from None
    if not weights.all():
        codes, sums, weights = codes.compress(weights > 0, axis=1), sums[weights > 0], weights[weights > 0]
    frame = table.inputs
    if schema.names is None and isinstance(frame, pd.DataFrame) and frame.columns.dtype.kind != "i":
        schema = replace(schema, names=table.names)
    return Baseline(schema, Reference(codes, weights), sums, weights)
