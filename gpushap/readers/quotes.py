"""Finds a stray quote in a CSV file, which would make one cell of the rows that follow it.

A quoted cell may rightly span lines. It counts as a fault only if its lines look like rows of the table.
"""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

LONGEST_ROW = 1 << 20  # bytes: Arrow's block
_ADVICE = 'remove the quote, or write it twice ("") within a quoted cell'
_NUMBER_OR_MISSING = re.compile(r'(?i)["\s]*([-+−]?[\d.,]+(e[-+]?\d+)?|n/?a|nan|null|none|true|false|)["\s]*')


def may_hold_rows(batch: pa.RecordBatch, separator: str) -> bool:
    """Whether some cell has a line break, and as many separators as a row. It is quick where none has."""
    for column in (column for column in batch.columns if column.type != pa.float64()):
        text = (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        if b"\n" in text or b"\r" in text:
            is_wide = pc.greater_equal(pc.count_substring(column, separator), batch.num_columns - 1)
            if pc.any(pc.and_(is_wide, pc.match_substring_regex(column, "[\r\n]"))).as_py():
                return True
    return False


def first_fault(
    lines: Iterable[tuple[int, str]], separator: str, n_columns: int, n_numeric: int
) -> str | None:
    """`lines` are those below the header, with their numbers."""
    other = f"[^{re.escape(separator)}]*+"
    cell = f'(?:"(?:[^"]++|"")*+"{other}|(?!"){other})'
    closed = re.compile(f"{cell}(?:{re.escape(separator)}{cell})*+")
    start, like_rows, size = 0, 0, 0  # of the row that is being read, if it has a quote open
    for number, line in lines:
        is_open = not closed.fullmatch('"' * bool(start) + line) if '"' in line else bool(start)
        size += len(line.encode())
        if start or is_open:
            start, cells = start or number, line.split(separator)
            numbers = sum(bool(_NUMBER_OR_MISSING.fullmatch(cell)) for cell in cells)
            like_rows += n_columns <= len(cells) < 2 * n_columns and numbers >= n_numeric
        if like_rows >= (2 if n_numeric > 1 else 3):
            return f"line {start:,} opens a quote that swallows the rows after it: {_ADVICE}"
        if size > LONGEST_ROW:
            advice = f"; if it is a quote that is not closed, {_ADVICE}" * bool(start)
            return f"line {start or number:,} has a cell that is too long, in a row of over 1 MB{advice}"
        if not is_open:
            start, like_rows, size = 0, 0, 0
    return f"line {start:,} opens a quote that is never closed: {_ADVICE}" if start else None
