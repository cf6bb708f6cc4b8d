"""Reads a table that fits in memory, such as a background, and decides which of its columns are text."""

import logging
import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpushap.readers.features import Features, is_bytes, plain_type
from gpushap.readers.files import File
from gpushap.readers.headers import find_features
from gpushap.readers.stream import Stream

_log = logging.getLogger("gpushap")


def read_rows(files: list[File], features: Features, limit: int | None = None) -> pd.DataFrame:
    """Where the features' types are not settled, the cells decide them."""
    frame = Stream(files, features).head(limit or sys.maxsize).X
    if features.settled:
        return frame
    if features.schema is not None and features.text:  # the user has named the forest's categorical columns
        return frame.astype({features.names[j]: "category" for j in features.text})
    return read_rows(files, _typed(features, files[0], frame), limit)


def _typed(features: Features, file: File, unparsed: pd.DataFrame) -> Features:
    places = find_features(features.names, file.header, file.path)
    kinds = [file.schema.field(place).type for place in places]
    text = [
        j
        for j, kind in enumerate(kinds)
        if (plain_type(kind) == pa.string() or is_bytes(plain_type(kind))) and j not in features.text
    ]
    if not file.is_typed:
        spelling = file.spelling(places)
        cells = {j: pa.array(unparsed[features.names[j]], pa.string()) for j in text}
        text = [j for j in cells if not spelling.mostly_numbers(cells[j])]
        for j in cells.keys() - text:
            if pc.any(pc.match_substring_regex(cells[j], r"^0\d+$")).as_py():
                _log.warning(
                    f"{file.path}: the column {features.names[j]!r} has leading zeros, and is read as "
                    "numbers; if the model takes it as text, list it with --text"
                )
    categorical = [j for j, kind in enumerate(kinds) if pa.types.is_dictionary(kind)]
    labels = {**dict.fromkeys(text, ()), **features.text}
    return replace(features, text=labels, categorical=categorical, settled=True)
