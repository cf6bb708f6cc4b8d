"""Reads a result folder, whole or in part."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from gpushap.errors import InputError
from gpushap.results.details import with_details
from gpushap.results.explanation import Explanation
from gpushap.results.folder import Folder
from gpushap.results.layout import Layout, from_arrow, stored_columns
from gpushap.results.manifest import read_manifest
from gpushap.runtime.memory import require_memory
from gpushap.validation import find_name, read_keys
from gpushap_kernels.arrays import Array

__all__ = ["iter_parts", "load", "parts_with", "read_manifest"]

Rows: TypeAlias = slice | range | Sequence[int] | Array
Tables: TypeAlias = tuple[pa.Table, pa.Table]  # results and details


def load(
    folder: str | os.PathLike[str],
    rows: Rows | None = None,
    features: Sequence[str | int] | None = None,
    *,
    allow_unfinished: bool = False,
) -> Explanation:
    """The explanation in a result folder: all of it, or the chosen rows (by position) and features.

    A result that is still being written, or whose job was stopped, is refused unless `allow_unfinished`
    is set, which gives the rows finished so far.
    """
    result = _Result(folder, features, allow_unfinished)
    positions = None if rows is None else _positions(rows, result.n_rows)
    result.require_room(result.n_rows if positions is None else len(positions))
    if positions is None:
        return result.explanation(_joined([result.read(number) for number in range(result.n_parts)]))
    order = np.argsort(positions, kind="stable")
    part, place = np.divmod(positions[order], result.manifest.part_rows)
    numbers, starts = np.unique(part, return_index=True)
    chosen = zip(numbers.tolist() or [0], np.split(place, starts[1:]), strict=True)
    tables = _joined([result.take(result.read(number), places) for number, places in chosen])
    return result.explanation(result.take(tables, np.argsort(order)))


def iter_parts(
    folder: str | os.PathLike[str],
    features: Sequence[str | int] | None = None,
    *,
    allow_unfinished: bool = False,
) -> Iterator[Explanation]:
    """The result one part at a time, in the order of its rows. There is always at least one."""
    result = _Result(folder, features, allow_unfinished)
    return (result.explanation(result.read(number)) for number in range(result.n_parts))


def parts_with(
    folder: str | os.PathLike[str], kept: Sequence[str]
) -> Iterator[tuple[Explanation, pa.Table | None]]:
    """As `iter_parts`, with those of the job's kept columns, if any."""
    result = _Result(folder, None, False)

    def read(number: int) -> tuple[Explanation, pa.Table | None]:
        tables = result.read(number, kept)
        first_lines = np.arange(0, len(tables[0]), result.layout.lines_per_row)
        return result.explanation(tables), tables[0].select(kept).take(first_lines) if kept else None

    return map(read, range(result.n_parts))


class _Result:
    def __init__(
        self, path: str | os.PathLike[str], features: Sequence[str | int] | None, allow_unfinished: bool
    ) -> None:
        self.folder = Folder(path)
        self.manifest = read_manifest(self.folder.path)
        self.layout = _chosen(self.manifest.layout, features)
        self._omits = self.manifest.omits_features or len(self.layout.feature_names) < len(
            self.manifest.layout.feature_names
        )
        leading = self.folder.leading_parts()
        if self.manifest.complete:
            self.n_parts, self.n_rows = self.manifest.n_parts, self.manifest.rows or 0
            if leading < self.n_parts:
                raise self.folder.damaged(leading, "one of its two files is missing")
            return
        self.n_parts, self.n_rows = leading, 0
        if leading:
            self.n_rows = (leading - 1) * self.manifest.part_rows + len(self.read(leading - 1)[1])
        if not (allow_unfinished and leading):
            raise InputError(
                f"the result in {self.folder.path} is unfinished, with {self.n_rows:,} rows so far: run its "
                "job again to resume it" + ", or load those rows with allow_unfinished=True" * bool(leading)
            )

    def require_room(self, n_rows: int) -> None:
        width = len(stored_columns(self.layout))
        if self.layout.interactions == "matrix":
            width += len(self.layout.feature_names) ** 2
        shape = (n_rows * self.layout.lines_per_row, width)
        require_memory(shape, np.dtype(np.float64), "load some of it, with rows= or features=")

    def read(self, number: int, kept: Sequence[str] = ()) -> Tables:
        return self.folder.read_part(
            number, [*stored_columns(self.layout), *["prediction"] * self._omits, *kept]
        )

    def take(self, tables: Tables, rows: Array) -> Tables:
        lines = self.layout.lines_per_row
        return tables[0].take((rows[:, None] * lines + np.arange(lines)).ravel()), tables[1].take(rows)

    def explanation(self, tables: Tables) -> Explanation:
        e = with_details(from_arrow(tables[0], self.layout), tables[1], self.manifest.layout)
        if not self._omits:
            return e
        prediction = tables[0]["prediction"].to_numpy().reshape(e.base_values.shape)
        return replace(e, omitted=prediction - e.base_values - e._sum())


def _chosen(layout: Layout, features: Sequence[str | int] | None) -> Layout:
    if features is None:
        return layout
    names = [layout.feature_names[find_name(key, layout.feature_names)] for key in read_keys(features)]
    if not names or len(set(names)) < len(names):
        raise InputError(f"features must list one or more features, each once, not {features!r}")
    return layout.of_features(names)


def _positions(rows: Rows, n_rows: int) -> Array:
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n_rows))
    positions = np.asarray(rows)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise InputError(f"rows must be a slice or a list of positions, not {rows!r}")
    if (outside := (positions < -n_rows) | (positions >= n_rows)).any():
        raise InputError(f"there is no row {positions[outside][0]}: the result has {n_rows:,}")
    return positions.astype(np.int64) % max(n_rows, 1)


def _joined(parts: list[Tables]) -> Tables:
    """A column of inputs may hold integers in one part, and decimals or nothing at all in another."""
    results, details = zip(*parts, strict=True)
    return pa.concat_tables(results), pa.concat_tables(details, promote_options="permissive")
