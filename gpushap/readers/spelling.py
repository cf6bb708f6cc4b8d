"""Cells of text as numbers, labels or missing values."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpushap.data.cells import CellError
from gpushap.errors import InputError
from gpushap.validation import require_choice

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_NUMBER = r"^[-+]?([\d.]+(e[-+]?\d+)?|inf)$"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Spelling:
    """How a file writes its cells."""

    encoding: str = "utf-8"
    decimal: str | None = None  # None: not yet known
    na: tuple[str, ...] = ()  # beyond the usual spellings

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (None, ".", ","))
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"{self.encoding!r} is not the name of a text encoding") from None

    def labels(self, text: Any, known: Collection[str]) -> Any:
        """A known label stays as it is, even "NA". Others are tidied, and may then be known or missing."""

        def tidy(label: str) -> str | None:
            label = label if label in known else unicodedata.normalize("NFC", label.strip())
            return None if label not in known and label in (*MISSING, *self.na) else label

        encoded = text.dictionary_encode()
        return pa.array(map(tidy, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)

    def mostly_numbers(self, text: Any) -> bool:
        """So that a few bad cells are reported as such, and do not make a column one of text."""
        plain = self._plain(text).drop_null()
        return 2 * (pc.sum(pc.match_substring_regex(plain, _NUMBER)).as_py() or 0) >= len(plain)

    def numbers(self, text: Any, name: str, first_row: int, integers: bool = False) -> Any:
        """As float64 or, if `integers` is set and all are whole, as int64."""
        types = [pa.int64()] * integers + [pa.float64()]
        if self.decimal != "," and not self.na and (found := _cast(text, types)) is not None:
            return found
        plain = self._plain(text)
        if (found := _cast(plain, types)) is not None:
            return found
        row = _first_refused(plain)
        raise CellError(first_row + row, name, self._complaint(text[row].as_py()))

    def _plain(self, text: Any) -> Any:
        text, missing = (
            pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(each)), "−", "-")
            for each in (text, pa.array([*MISSING, *self.na]))
        )
        text = pc.if_else(pc.is_in(text, missing), None, text)
        if self.decimal == ",":  # a point may then mark thousands, so it must not pass as a decimal mark
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        return pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))

    def _complaint(self, cell: str) -> str:
        mark, other = (",", ".") if self.decimal == "," else (".", ",")
        if re.fullmatch(r"[-+]?[\d.,' \xa0\u202f]*\d", cell.strip()):
            advice = f"; if {other!r} is the file's decimal mark, pass --decimal {other!r}" * (other in cell)
            return (
                f"{cell!r} is not a number with the decimal mark {mark!r} and no thousands separator{advice}"
            )
        if re.search(r"[1-9]", cell):
            return f"{cell!r} is not a number: write digits alone, with any sign before them and no unit"
        word = shlex.quote(cell.strip())
        return f"{cell!r} is not a number; if it stands for a missing value, pass --na {word}"


class TypedSpelling(Spelling):
    """Of text in a file that has types of its own, and so takes none of the options for CSV."""

    def _complaint(self, cell: str) -> str:
        return f"{cell!r} is not a number: store the column as numbers, with nulls where they are missing"


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that a sample of a file's numeric cells shows. One such as 1.234 shows neither."""
    fractions = [match for cell in cells if (match := _FRACTION.fullmatch(cell.strip()))]
    shown = [match[1] for match in fractions if not _THOUSANDS.fullmatch(match[0])]
    if shown:
        return max(".,", key=shown.count)
    if fractions and separator == ";":
        raise InputError(
            f"{fractions[0][0]!r} may be a fraction or a number of thousands: "
            "give the file's decimal mark, as --decimal '.' or --decimal ','"
        )
    return "."


def _cast(text: Any, types: list[pa.DataType]) -> Any:
    for kind in types:
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _first_refused(text: Any) -> int:
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _cast(text[low:middle], [pa.float64()]) is None else (middle, high)
    return low
