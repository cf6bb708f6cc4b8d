"""Writes explanations that are already computed as a result folder."""

import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.errors import InputError
from gpushap.results.explanation import Explanation, all_on_host, with_all_axes
from gpushap.results.folder import Folder, rows_in_a_part
from gpushap.results.layout import Layout, layout_of
from gpushap.results.manifest import Manifest


def save(e: Explanation, path: str | os.PathLike[str]) -> None:
    e = with_all_axes(all_on_host(e))
    size = rows_in_a_part(e)
    parts = ((e[start : start + size], None) for start in range(0, len(e) or 1, size))
    write_folder(path, layout_for_saving(e), size, e.omitted is not None, parts)


def layout_for_saving(e: Explanation) -> Layout:
    """For a host explanation with all its axes. An index that is just the rows' numbers is not stored."""
    interacting, index = None, e.index
    if e.axes.count("feature") == 2:
        interacting = np.argwhere(e.values.any(axis=(0, *range(3, e.values.ndim)))).tolist()
    is_plain = index.names == [None] and index.dtype.kind == "i" and index.equals(pd.Index(e.row_numbers))
    names = None if is_plain else [None if name is None else str(name) for name in index.names]
    return replace(layout_of(e, interacting), index=names)


def write_folder(
    path: str | os.PathLike[str],
    layout: Layout,
    part_rows: int,
    omits_features: bool,
    parts: Iterable[tuple[Explanation, pa.Table | None]],
) -> None:
    """Each part comes with its kept columns."""
    folder, rows = Folder(path), 0
    manifest = Manifest(part_rows=part_rows, layout=layout, omits_features=omits_features)
    with folder.locked():
        if folder.holds_values():
            raise InputError(
                f"{folder.path} already holds a result: delete it, or choose a new or empty folder"
            )
        folder.write_manifest(manifest)
        for number, (e, kept) in enumerate(parts):
            folder.write_part(number, e, layout, kept)
            rows += len(e)
        folder.write_manifest(replace(manifest, complete=True, rows=rows))
