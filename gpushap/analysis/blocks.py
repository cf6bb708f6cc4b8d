"""Any result, in memory or in a folder, as a stream of small blocks of rows."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpushap.data.alignment import aligned
from gpushap.data.table import is_spark_frame
from gpushap.errors import InputError, listed
from gpushap.results.cohorts import checked_labels, labels_for
from gpushap.results.explanation import Explanation, as_explanation, with_all_axes
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name

Result: TypeAlias = Explanation | str | os.PathLike[str]
Output: TypeAlias = int | str | None

BLOCK_CELLS = 2**20


def blocks(result: Result) -> Iterator[Explanation]:
    """At least one block. Each has a row axis, a feature axis and at least one row."""
    return (block for block, _ in labelled_blocks(result, None))


def labelled_blocks(result: Result, by: Any) -> Iterator[tuple[Explanation, pd.Series | None]]:
    """With each row's label, if `by` lists those or names a feature or a kept column."""
    empty = True
    for part, labels in _parts(result, by):
        cells = math.prod(part.shape[1:]) + len(part.pairs or ())
        step = max(BLOCK_CELLS // max(cells, 1), 1)
        for start in range(0, len(part), step):
            empty = False
            yield part[start : start + step], None if labels is None else labels.iloc[start : start + step]
    if empty:
        raise InputError("the result has no rows")


def _parts(result: Result, by: Any) -> Iterator[tuple[Explanation, pd.Series | None]]:
    if is_spark_frame(result):
        raise InputError(
            "only importance and drift take a Spark frame: for this, explain a sample of the rows in memory"
        )
    if not isinstance(result, str | os.PathLike):
        e = with_all_axes(as_explanation(result, ", or a result folder"))
        yield e, None if by is None else labels_for(e, by)
        return
    from gpushap.results.loading import parts_with, read_manifest

    manifest, start = read_manifest(result), 0
    is_kept = isinstance(by, str) and by in manifest.layout.keep
    parts = parts_with(result, [by] * is_kept)
    if isinstance(by, pd.Series) and manifest.layout.index:  # it may be in another order
        indexes = [part.index for part, _ in parts_with(result, ())]
        by = aligned("by", by, pd.DataFrame(index=indexes[0].append(indexes[1:])))
    listed = None if by is None or isinstance(by, str) else checked_labels(by, manifest.rows or 0)
    for part, kept in parts:
        if listed is not None:
            yield part, listed.iloc[start : (start := start + len(part))]
        else:
            yield (
                part,
                kept[by].to_pandas() if kept is not None else None if by is None else labels_for(part, by),
            )


def one_output(block: Explanation, output: Output) -> Explanation:
    """The block without an output axis. None will do only if there is nothing to choose."""
    names = block.output_names or ["0"]
    if output is None and len(names) > 1:
        raise InputError(f"the result has {len(names)} outputs ({listed(names)}): choose one with output=")
    at = find_name(0 if output is None else output, names, "output")
    return block[..., names[at]] if "output" in block.axes else block


def has_matrix(block: Explanation) -> bool:
    return block.axes.count("feature") == 2


def has_interactions(block: Explanation) -> bool:
    return has_matrix(block) or bool(block.pairs)


def plain(block: Explanation) -> Explanation:
    """The block on the host, with one value for each feature: an interaction matrix is summed."""
    matrix = has_matrix(block)
    values = on_host(block.values.sum(axis=2) if matrix else block.values)
    if not np.isfinite(values).all():
        row, feature = np.argwhere(~np.isfinite(values))[0][:2]
        raise InputError(
            f"the attribution of {block.feature_names[feature]!r} in row {block.row_numbers[row]:,} "
            "is not a finite number"
        )
    return replace(
        block,
        values=values,
        base_values=on_host(block.base_values),
        omitted=on_host(block.omitted),
        error_std=None if matrix else on_host(block.error_std),
        pairs=None,
        pair_values=None,
        diagnostics={},
        axes=block.axes[:1] + block.axes[1 + matrix :],
    )
