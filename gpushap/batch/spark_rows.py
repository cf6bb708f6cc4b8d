"""A Spark frame's columns, matched and read as a Parquet file's are."""

import inspect
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import functions
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructField

from gpushap.analysis.spark_results import column
from gpushap.batch.sources import forest_of
from gpushap.data.background import Background
from gpushap.data.table import is_spark_frame
from gpushap.errors import InputError
from gpushap.models.outputs import library_of
from gpushap.readers.features import Features, features_of
from gpushap.readers.headers import find_columns, find_features
from gpushap.readers.spelling import Spelling, TypedSpelling
from gpushap.readers.stream import Stream

ROW = "gpushap row"
# Spark 4.0 takes no zone, and assumes this one.
_IN_UTC = {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_schema).parameters else {}
_MOST_BACKGROUND_CELLS = 1 << 27


def is_spark(thing: Any) -> bool:
    return any(library_of(kind) == "pyspark" for kind in type(thing).__mro__)


class SparkRows:
    """Stands where a file does. On the driver it has no batches."""

    is_typed, row_labels = True, ()

    def __init__(self, schema: pa.Schema, path: str, batches: Iterable[pa.RecordBatch] = ()) -> None:
        self.schema, self.header, self.path, self._batches = schema, schema.names, path, batches

    def spelling(self, numeric: Sequence[int]) -> Spelling:
        return TypedSpelling()

    def batches(
        self, places: Sequence[int], start: int, n_numeric: int, floats: Collection[int] = ()
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        row = 0
        for batch in self._batches:
            yield row, [batch.column(place) for place in places]
            row += len(batch)


@dataclass(frozen=True)
class Rows:
    """What a task reads of its batches."""

    extras: Sequence[str]
    labels: Sequence[str]
    keep: Sequence[str]
    features: Any = None
    source: Any = None

    def stream(self, source: Any) -> Stream:
        return Stream([source], self.features, self.extras, self.labels, [*self.keep, ROW])

    def kept_fields(self, selected: Any) -> dict[str, StructField]:
        places = find_columns(self.keep, self.source.header, self.source.path)
        return {name: selected.schema[place] for name, place in zip(self.keep, places, strict=True)}


def select_rows(
    model: Any, frame: Any, background: Any, rows: Rows, names: Sequence[str] | None, vector: str | None
) -> tuple[Any, Rows, Any]:
    """Just the columns that are needed, how to read them, and the background in memory.

    `vector` is the column that holds all the features, for a Spark model that takes one.
    """
    if not is_spark_frame(frame):
        raise InputError(
            f"of Spark's objects only a pyspark.sql.DataFrame can be explained, not {type(frame)}"
        )
    forest, others = forest_of(model), (*rows.keep, *rows.extras)
    known = background.data if isinstance(background, Background) else background
    if vector is not None and forest is not None:
        frame, names = _slots(frame, vector, forest.schema.n_features, names, others)
        known = _slots(known, vector, len(names), names, ())[0] if is_spark(known) else known
    features = features_of(
        model, forest.schema if forest else None, names, None if is_spark(known) else known
    )
    if is_spark(known) and not features.names:
        features = features.named_by(_header(known), others)
    features = features.named_by(_header(frame), others)
    if is_spark(known):
        known = _collected(known, features)
        background = Background(known, background.weights) if isinstance(background, Background) else known
    selected, source = _selected(frame, features, others, "the Spark frame")
    empty = Stream([source], features).head(1).X
    features = features.typed_like(empty if known is None or forest is not None else known)
    _require_numbers(features, source)
    return selected, replace(rows, features=features, source=source), background


def _header(frame: Any) -> Any:
    return SparkRows(pa.schema((name, pa.null()) for name in frame.columns), "the Spark frame")


def _selected(frame: Any, features: Features, others: Sequence[str], path: Any) -> tuple[Any, Any]:
    places = find_features(features.names, frame.columns, path) + find_columns(others, frame.columns, path)
    names = [frame.columns[place] for place in dict.fromkeys(places)]
    selected = frame.select(*map(column, names), functions.monotonically_increasing_id())
    selected = selected.toDF(*(f"c{at}" for at in range(len(names) + 1)))
    types = to_arrow_schema(selected.schema, **_IN_UTC).types
    return selected, SparkRows(pa.schema(zip([*names, ROW], types, strict=True)), path)


def _collected(frame: Any, features: Features) -> Any:
    selected, source = _selected(frame, features, (), "the background")
    most = _MOST_BACKGROUND_CELLS // len(features.names)
    if selected.limit(most + 1).count() > most:
        raise InputError(f"the background goes to every executor, so it can have {most:,} rows: sample it")
    whole: Any = SparkRows(source.schema, source.path, selected.toArrow().to_batches())
    return Stream([whole], features).head(sys.maxsize).X


def _require_numbers(features: Features, source: Any) -> None:
    labelled = {*features.text, *features.encoded, *(features.schema.categories if features.schema else ())}
    for j, place in enumerate(find_features(features.names, source.header, source.path)):
        kind = source.schema.field(place).type
        if pa.types.is_nested(kind) or (
            (kind == pa.string() or pa.types.is_temporal(kind)) and j not in labelled
        ):
            raise InputError(
                f"column {source.header[place]!r} of the Spark frame has the type {kind}, but the model "
                f"takes a {'label' if j in labelled else 'number'} there: cast it"
            )


def _slots(
    frame: Any, vector: str, count: int, names: Sequence[str] | None, others: Sequence[str]
) -> tuple[Any, Sequence[str]]:
    """A column for each slot, named as Spark's metadata has it, and the `others`."""
    from pyspark.ml.functions import vector_to_array

    path: Any = "the Spark frame"
    field = frame.schema[find_columns([vector], frame.columns, path)[0]]
    described = field.metadata.get("ml_attr", {})
    if (found := described.get("num_attrs", count)) != count:
        raise InputError(f"the vector {vector!r} has {found} slots, but the model takes {count}")
    named = {slot["idx"]: slot.get("name") for kind in described.get("attrs", {}).values() for slot in kind}
    names = names or [named.get(slot) or f"{vector}_{slot}" for slot in range(count)]
    cells = (
        column(field.name) if field.dataType.typeName() == "array" else vector_to_array(column(field.name))
    )
    wrong = functions.raise_error(
        f"a vector in {vector!r} is null, or does not have the model's {count} slots"
    )
    frame = frame.withColumn(ROW, functions.when(functions.size(cells) == count, cells).otherwise(wrong))
    slots = [column(ROW)[slot].alias(name) for slot, name in enumerate(names)]
    own = [frame.columns[place] for place in dict.fromkeys(find_columns(others, frame.columns, path))]
    return frame.select(*slots, *(column(name) for name in own if name not in names)), names
