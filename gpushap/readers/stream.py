"""Many files as one table, cut into parts of a fixed number of rows."""

import contextlib
import copy
import sys
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.data.cells import rows_from
from gpushap.data.table import as_table
from gpushap.errors import InputError
from gpushap.readers.features import Features, cast, plain_type
from gpushap.readers.files import File, naming_faults
from gpushap.readers.headers import find_columns, find_features
from gpushap.readers.parquet_file import ParquetFile
from gpushap.runtime.storage import Place


@dataclass(frozen=True)
class Part:
    first_row: int
    X: pd.DataFrame
    extras: pd.DataFrame  # targets and offsets
    kept: pa.Table  # as the file has them
    checksum: int  # of all three


class Stream:
    """Checks every file's header at once, so that a fault in the last one does not wait for the morning.

    `extras` are further columns of numbers, or of text if they are among the `labels`.
    """

    def __init__(
        self,
        files: list[File],
        features: Features,
        extras: Sequence[str] = (),
        labels: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> None:
        self._files, self._features, self._extras, self._keep = files, features, extras, keep
        self._numbers = {j: name for j, name in enumerate(extras, len(features.names)) if name not in labels}
        self._numeric = [j for j in range(len(features.names)) if j not in features.text] + list(
            self._numbers
        )
        self._places = {
            file: find_features(features.names, file.header, file.path)
            + find_columns([*extras, *keep], file.header, file.path)
            for file in files
        }
        self.unseen = list(features.unseen.values())
        self._stamps = {file: _stamp(file) for file in files if isinstance(file.path, Place)}
        self._before, self._stop = (
            0,
            sys.maxsize,
        )  # of a piece: where its first file starts, and where it ends
        self._schema = self._common_schema()

    def _common_schema(self) -> pa.Schema:
        """Columns are named by their position, since one may be both a feature and kept."""
        common: dict[str, pa.DataType] = {}
        for file, places in self._places.items():
            for j, place in enumerate(places):
                own = plain_type(file.schema.field(place).type)
                before = common.setdefault(str(j), own)
                try:
                    common[str(j)] = own if own == before else _promoted(before, own)
                except pa.ArrowException:
                    raise InputError(
                        f"the column {file.header[place]!r} has the type {own} in {file.path}, "
                        f"but {before} in the files before it"
                    ) from None
        return pa.schema(common)

    @cached_property
    def edges(self) -> list[int] | None:
        """Where each file starts, and where the last ends. Only Parquet says so without being read."""
        sizes = [file.n_rows for file in self._files if isinstance(file, ParquetFile)]
        return list(accumulate(sizes, initial=0)) if sizes else None

    @property
    def largest_group(self) -> int:
        """The most rows that may have to be decoded on the way to a given one."""
        return max(getattr(file, "largest_group", 0) for file in self._files)

    def between(self, start: int, stop: int) -> "Stream":
        """One that ends at `stop`, with only the files from `start` on, so that it is small to send."""
        assert self.edges is not None
        first = min(bisect_right(self.edges, start), len(self._files)) - 1
        piece = copy.copy(self)
        piece._files = self._files[first : max(bisect_left(self.edges, stop), first + 1)]
        piece._places = {file: self._places[file] for file in piece._files}
        piece._stamps = {file: self._stamps[file] for file in piece._files}
        piece._before, piece._stop, piece.edges = self.edges[first], stop, None
        return piece

    def is_unchanged(self) -> bool:
        """Also whether another machine finds the same files at those paths."""
        return all(_stamp(file) == stamp for file, stamp in self._stamps.items())

    def survey(self, each: Callable[..., Iterable[Any]] = map) -> tuple[list[str], int]:
        """Each file's digest, and about how many rows there are. `each` may spread the work."""
        found = list(each(_surveyed, self._files))
        return [digest for digest, _ in found], sum(rows for _, rows in found)

    def parts(self, rows: int, start: int = 0) -> Generator[Part, None, None]:
        """From the row `start` on. Data with no rows gives one empty part."""
        waiting: list[pa.Table] = []
        size = 0
        for table in self._tables(start - self._before, self._stop - self._before):
            waiting.append(table)
            size += len(table)
            while size >= rows:
                joined = _joined(waiting)
                yield self._part(joined.slice(0, rows), start)
                waiting, size, start = [joined.slice(rows)], size - rows, start + rows
        if size:
            yield self._part(_joined(waiting), start)
        elif not start:
            nothing = [pa.array([], field.type) for field in self._schema]
            yield self._part(self._converter(self._files[0])(nothing, 0), 0)

    def head(self, rows: int) -> Part:
        with contextlib.closing(self.parts(rows)) as parts:
            return next(parts)

    def check(self, rows: int, start: int = 0) -> None:
        """Reads every cell, so many rows at a time, and raises what a job would when it reached a bad one."""
        for part in self.parts(rows, start):
            if self._features.schema is not None:
                with rows_from(part.first_row):
                    as_table(part.X, self._features.schema).matrix()

    def _tables(self, start: int, stop: int) -> Iterator[pa.Table]:
        for file in self._files:
            end = 0
            with naming_faults(file.path):
                convert = self._converter(file)
                floats = self._floats(file)
                for row, columns in file.batches(self._places[file], start, len(self._numeric), floats):
                    if getattr(file.path, "is_local", False):  # an object's store is asked only at the end
                        self._require_unchanged(file)
                    end, skip = row + len(columns[0]), max(start - row, 0)
                    if row + skip < end:
                        yield convert([column[skip : stop - row] for column in columns], row + skip)
                    if end >= stop:
                        break
                self._require_unchanged(file)
            start, stop = max(start - end, 0), stop - end

    def _floats(self, file: File) -> set[int]:
        """The places of the columns of text that would only be cast to float64."""
        features, places = self._features, self._places[file]
        spelling = file.spelling([places[j] for j in self._numeric])
        if (
            file.is_typed
            or features.schema is None
            or not features.settled
            or spelling.decimal == ","
            or spelling.na
        ):
            return set()
        plain = (
            j
            for j in self._numeric
            if j not in features.schema.categories and self._schema.types[j] == pa.string()
        )
        return {places[j] for j in plain if places.count(places[j]) == 1}

    def _require_unchanged(self, file: File) -> None:
        if file in self._stamps and _stamp(file) != self._stamps[file]:
            raise InputError(f"{file.path} changed while it was being read")

    def _converter(self, file: File) -> Callable[[list[pa.Array], int], pa.Table]:
        features, places = self._features, self._places[file]
        spelling = file.spelling([places[j] for j in self._numeric])

        def convert(columns: list[pa.Array], row: int) -> pa.Table:
            columns = [
                column if not file.is_typed and column.type == pa.float64() else cast(column, kind)
                for column, kind in zip(columns, self._schema.types, strict=True)
            ]
            for j in range(len(features.names)):
                columns[j] = features.convert(j, columns[j], file, spelling, row)
            for j, name in self._numbers.items():
                if columns[j].type == pa.string():
                    columns[j] = spelling.numbers(columns[j], name, row)
            return pa.table(columns, self._schema.names)

        return convert

    def _part(self, table: pa.Table, first_row: int) -> Part:
        first = len(self._features.names)
        second = first + len(self._extras)
        return Part(
            first_row,
            self._features.to_frame(table.select(range(first))),
            table.select(range(first, second))
            .rename_columns(list(self._extras))
            .to_pandas(use_threads=False),
            table.select(range(second, table.num_columns)).rename_columns(list(self._keep)),
            _checksum(table),
        )


def _surveyed(file: File) -> tuple[str, int]:
    with naming_faults(file.path):
        return file.survey()


def _stamp(file: File) -> tuple[int, int]:
    info = file.path.info()
    return info.size, info.mtime_ns


def _checksum(table: pa.Table) -> int:
    """The same for the same cells, however the table is cut into chunks."""
    total = 0
    for column in table.columns:
        if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
            pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
        else:
            pieces = [
                pa.record_batch([column.combine_chunks().take(np.arange(len(column)))], [""]).serialize()
            ]
        for piece in pieces:
            total = zlib.crc32(piece, total)
    return total


def _promoted(*kinds: pa.DataType) -> pa.DataType:
    return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive").types[0]


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
