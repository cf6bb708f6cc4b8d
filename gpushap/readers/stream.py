"""Many files as one table, cut into parts of a fixed number of rows."""

import contextlib
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.data.cells import rows_from
from gpushap.data.table import as_table
from gpushap.errors import InputError
from gpushap.readers.features import Features, cast, plain_type
from gpushap.readers.files import File, naming_faults
from gpushap.readers.headers import find_columns, find_features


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
        self._stamps = {file: _stamp(file) for file in files}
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

    def survey(self) -> tuple[list[str], int]:
        """Each file's digest, and about how many rows there are."""
        found = []
        for file in self._files:
            with naming_faults(file.path):
                found.append(file.survey())
        return [digest for digest, _ in found], sum(rows for _, rows in found)

    def parts(self, rows: int, start: int = 0) -> Generator[Part, None, None]:
        """From the row `start` on. Data with no rows gives one empty part."""
        waiting: list[pa.Table] = []
        size = 0
        for table in self._tables(start):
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

    def check(self, rows: int) -> None:
        """Reads every cell, so many rows at a time, and raises what a job would when it reached a bad one."""
        for part in self.parts(rows):
            if self._features.schema is not None:
                with rows_from(part.first_row):
                    as_table(part.X, self._features.schema).matrix()

    def _tables(self, start: int) -> Iterator[pa.Table]:
        for file in self._files:
            end = 0
            with naming_faults(file.path):
                convert = self._converter(file)
                floats = self._floats(file)
                for row, columns in file.batches(self._places[file], start, len(self._numeric), floats):
                    if file.path.is_local:  # an object's store is asked only at the end
                        self._require_unchanged(file)
                    end, skip = row + len(columns[0]), max(start - row, 0)
                    if row + skip < end:
                        yield convert([column[skip:] for column in columns], row + skip)
                self._require_unchanged(file)
            start = max(start - end, 0)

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
        if _stamp(file) != self._stamps[file]:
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
