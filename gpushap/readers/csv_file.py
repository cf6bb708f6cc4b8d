"""One CSV file, read as text by Arrow's streaming reader."""

import contextlib
import csv
import functools
import hashlib
import io
import itertools
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpushap.errors import InputError
from gpushap.readers.headers import loosely
from gpushap.readers.quotes import LONGEST_ROW, first_fault, may_hold_rows
from gpushap.readers.spelling import MISSING, Spelling, decimal_mark
from gpushap.runtime.storage import Place

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50  # the header is among this many lines at the top
_SAMPLE_CHARACTERS = 1 << 16
_log = logging.getLogger("gpushap")


class _Line(NamedTuple):
    separator: str
    number: int  # from 1
    cells: list[str]

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class CsvFile:
    is_typed = False
    _is_sound = False  # known to have no stray quote
    _has_quotes = True  # below the header. Without any, Arrow finds the rows' ends more quickly.

    def __init__(self, path: Place, spelling: Spelling, names: Sequence[str], count: int | None) -> None:
        """The header is the line with the model's `names` or, if it has none, with `count` columns."""
        self.path, self._spelling = path, spelling
        self._warnings: set[str] = set()
        self._header = (
            _named_header(self._top(), names) if names else _unnamed_header(self._top(), count, path)
        )
        self.header = self._header.cells
        self.schema = pa.schema([(name, pa.string()) for name in self.header])
        self.row_labels: list[str] = [name for name in self.header if not name.strip()]

    def _sample(self) -> list[str]:
        with io.TextIOWrapper(self.path.stream(), self._spelling.encoding) as text:
            lines = [*itertools.islice(text, _TITLE_LINES), *text.readlines(_SAMPLE_CHARACTERS)]
        return [line.removeprefix("\ufeff") for line in lines]

    def _top(self) -> list[_Line]:
        top = self._sample()[:_TITLE_LINES]
        lines = [line for separator in _SEPARATORS for line in _split(top, separator) if line.width]
        if not lines:
            raise InputError(f"{self.path} is empty: it needs at least a header line")
        if any("\0" in line for line in top):
            raise UnicodeError("it holds zero bytes")
        return lines

    def _body(self) -> list[_Line]:
        return _split(self._sample()[self._header.number :], self._header.separator)

    def spelling(self, numeric: Sequence[int]) -> Spelling:
        """With the decimal mark that the first lines show in those columns."""
        if self._spelling.decimal:
            return self._spelling
        cells = (
            line.cells[j] for line in self._body() if len(line.cells) == len(self.header) for j in numeric
        )
        try:
            return replace(self._spelling, decimal=decimal_mark(cells, self._header.separator))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def survey(self) -> tuple[str, int]:
        """A digest of the text, and its rows, if no line is blank and no cell spans lines."""
        digest, lines, has_quotes = hashlib.sha256(), 0, False
        with self.path.stream() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
                has_quotes |= b'"' in (block if lines else block.split(b"\n", self._header.number)[-1])
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        self._has_quotes = has_quotes
        return digest.hexdigest(), max(lines - self._header.number, 0)

    def batches(
        self, places: Sequence[int], start: int, n_numeric: int, floats: Collection[int] = ()
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """Those columns, with each batch's first row. Text has no index, so `start` spares nothing.

        The columns at the places `floats` come as numbers, which is quicker, for as long as Arrow can.
        """
        if not self._sample()[self._header.number :]:
            return
        row, blank, last = 0, 0, None
        for batch in self._typed_batches(places, n_numeric, floats):
            filled = _without_blank_rows(batch)
            yield row, [filled.column(place) for place in places]
            row, blank = row + len(filled), blank + len(batch) - len(filled)
            last = filled.column(0)[-1].as_py() if len(filled) else last
        if blank:
            self._warn_once(f"left out {blank:,} row{'s' * (blank > 1)} with every cell empty")
        if re.fullmatch(
            rb"(?i)\s*(grand )?(totals?|sum):?\s*", last if isinstance(last, bytes) else str(last).encode()
        ):
            self._warn_once(f"the last row ({row - 1:,}) looks like a total, but is explained as any other")

    def _typed_batches(
        self, places: Sequence[int], n_numeric: int, floats: Collection[int]
    ) -> Iterator[pa.RecordBatch]:
        """Text takes over at a cell that is no plain number, and at a row that may be blank or all "NA"."""
        done = 0
        if floats:
            with contextlib.suppress(pa.ArrowInvalid):
                for batch in self._whole_batches(places, n_numeric, floats):
                    batch = pa.record_batch(list(map(_empty_as_null, batch.columns)), batch.schema)
                    if len(_without_blank_rows(batch)) < len(batch):
                        break
                    yield batch
                    done += 1
                else:
                    return
        yield from itertools.islice(self._whole_batches(places, n_numeric, ()), done, None)

    def _whole_batches(
        self, places: Sequence[int], n_numeric: int, floats: Collection[int]
    ) -> Iterator[pa.RecordBatch]:
        """Arrow neither minds a stray quote nor names a long cell's line, so in doubt the text is read."""
        try:
            with self._reader(places, floats) as reader:
                for batch in reader:
                    if not self._is_sound and may_hold_rows(batch, self._header.separator):
                        self._require_sound(n_numeric)
                    yield batch
        except pa.ArrowInvalid as error:
            if "straddl" in str(error) or '"' in str(error):
                self._require_sound(n_numeric)
            raise

    def _require_sound(self, n_numeric: int) -> None:
        with io.TextIOWrapper(self.path.stream(), self._spelling.encoding, errors="replace") as text:
            lines = itertools.islice(enumerate(text, 1), self._header.number, None)
            fault = first_fault(lines, self._header.separator, len(self.header), n_numeric)
        if fault:
            raise InputError(f"{self.path}, {fault}")
        self._is_sound = True

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning(f"{self.path}: {message}")

    def _reader(self, places: Sequence[int], floats: Collection[int]) -> pa.RecordBatchReader:
        names = [str(place) for place in range(len(self.header))]
        return pyarrow.csv.open_csv(
            self.path.stream(),
            pyarrow.csv.ReadOptions(
                column_names=names,
                block_size=LONGEST_ROW,
                skip_rows=self._header.number,
                encoding=self._spelling.encoding,
                use_threads=False,  # with threads, an error does not name its line
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.separator,
                newlines_in_values=self._has_quotes,
                invalid_row_handler=lambda row: "error" if row.text.strip(_SEPARATORS + " ") else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary())
                | {str(j): pa.float64() if j in floats else pa.string() for j in places},
                null_values=list(MISSING) if floats else [""],
                strings_can_be_null=not floats,
            ),
        )


def _split(lines: list[str], separator: str) -> list[_Line]:
    reader, found = csv.reader(lines, delimiter=separator), []
    try:
        for cells in reader:
            found.append(_Line(separator, reader.line_num, cells))
    except csv.Error:  # under the wrong separator, a long line is one cell of more than the module allows
        pass
    return found


def _named_header(lines: list[_Line], names: Sequence[str]) -> _Line:
    wanted = set(map(loosely, names))
    return max(
        lines, key=lambda line: (len(wanted & set(map(loosely, line.cells))), -line.number, line.width)
    )


def _unnamed_header(lines: list[_Line], count: int | None, path: Place) -> _Line:
    """The first line that is about as wide as the table."""
    widest = {line.separator: line.width for line in sorted(lines, key=lambda line: line.width)}
    least = min(max(count or 0, 2), max(widest.values()))
    wide = [line for line in lines if line.width >= least and 2 * line.width > widest[line.separator]]
    header = min(wide, key=lambda line: (line.number, -line.width))
    names = [cell.strip() for cell in header.cells if cell.strip()]
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name)) for name in names)
    if 2 * numbers >= len(names) and names[: numbers or 1] != [str(j) for j in range(numbers)]:
        raise InputError(f"{path} has no header: line {header.number} holds numbers, not the columns' names")
    return header


def _empty_as_null(column: pa.Array) -> pa.Array:
    if column.type == pa.float64():
        return column
    return pc.if_else(pc.equal(pc.binary_length(column), 0), None, column)


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spreadsheets save a blank row as separators alone. With one column, that is a missing value."""
    if batch.num_columns == 1 or not all(column.null_count for column in batch.columns):
        return batch
    return batch.filter(functools.reduce(pc.or_, map(pc.is_valid, batch.columns)))
