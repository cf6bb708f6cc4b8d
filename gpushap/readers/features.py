"""Which columns of a file a model takes, and as what."""

import functools
import logging
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from gpushap.data.cells import CellError
from gpushap.data.names import require_distinct
from gpushap.data.schema import Categories, Schema
from gpushap.errors import InputError, listed
from gpushap.models.labels import encoded_labels
from gpushap.models.onnx_graph import is_onnx
from gpushap.models.outputs import column_names
from gpushap.models.shells import held_by
from gpushap.readers.files import File
from gpushap.readers.headers import find_features, loosely
from gpushap.readers.labels import UnseenLabels, as_hashed, texts, with_truths_as_numbers
from gpushap.readers.spelling import Spelling

_log = logging.getLogger("gpushap")


@dataclass(frozen=True)
class Features:
    """A forest's schema says which columns hold text. For another model, its encoders and background do."""

    names: tuple[str, ...]  # in the model's order; empty until a header names them
    count: int | None
    schema: Schema | None = None
    text: Mapping[int, Collection[str]] = field(default_factory=dict)  # each text column's known labels
    categorical: Collection[int] = ()  # the columns that are passed as pandas categories
    # For a model that is no forest, the labels that it encodes. None: it takes any text just as it is.
    encoded: Mapping[int, tuple[Hashable, ...] | None] = field(default_factory=dict)
    settled: bool = False  # whether every column that is not in `text` must hold numbers

    def named_by(self, file: File, others: Sequence[str]) -> "Features":
        """With names for a model that has none: the file's columns, apart from the `others`."""
        if self.names:
            return self._with_spaces(file) if self.schema and self.schema.underscores_for_spaces else self
        left_out = {loosely(name) for name in (*others, *file.row_labels)}
        names = tuple(name.strip() for name in file.header if loosely(name) not in left_out)
        if self.count not in (None, len(names)) or not names:
            raise InputError(
                f"the model takes {self.count or 'its'} features by position, and {file.path} has "
                f"{len(names)} columns ({listed(names)}): list the features, in the model's order, "
                "with --features"
            )
        require_distinct(names)
        _log.info(f"The model does not name its features, so it takes these in order: {listed(names, 30)}")
        return replace(self, names=names, count=len(names))

    def _with_spaces(self, file: File) -> "Features":
        """The user's own names, where the library stored them with underscores."""
        found = (file.header[place] for place in find_features(self.names, file.header, file.path))
        pairs = zip(found, self.names, strict=True)
        return replace(
            self, names=tuple(own if own.replace(" ", "_") == name else name for own, name in pairs)
        )

    def with_text(self, names: Sequence[str]) -> "Features":
        if names and self.settled:
            raise InputError("--text does not apply to this model, which says itself which columns are text")
        if unknown := [name for name in names if name not in self.names]:
            raise InputError(f"--text names {listed(unknown)}, which is not among the features")
        return replace(self, text={**{self.names.index(name): () for name in names}, **self.text})

    def typed_like(self, rows: Any) -> "Features":
        """Settles the columns' types by a background, or by the data's first rows."""
        if self.settled or not isinstance(rows, pd.DataFrame):
            return replace(self, settled=True)
        if self.schema is not None:
            try:
                return _of_forest(self.names, self.schema.for_frame(list(rows.dtypes), self.names))
            except InputError as error:
                raise InputError(f"{error}, or list them with --text") from None
        by_name = rows.rename(columns=str)
        columns = {j: by_name[name] for j, name in enumerate(self.names) if name in by_name}
        labels = {j: texts(column.unique()) for j, column in columns.items() if column.dtype.kind == "O"}
        text = {**self.text, **{j: known.union(self.text.get(j, ())) for j, known in labels.items() if known}}
        categorical = [j for j, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)]
        return replace(self, text=text, categorical=categorical, settled=True)

    @functools.cached_property
    def unseen(self) -> dict[int, UnseenLabels]:
        """For each feature whose labels are known."""
        known = {j: Categories(labels) for j, labels in self.encoded.items() if labels is not None}
        categories = known if self.schema is None else self.schema.categories
        return {
            j: UnseenLabels(self.names[j], each, self.schema is None)
            for j, each in categories.items()
            if not each.hashes
        }

    def convert(self, j: int, cells: pa.Array, file: File, spelling: Spelling, first_row: int) -> pa.Array:
        """Feature j's cells. Those that the file stores with a type are left to the explainer to check."""
        if pa.types.is_decimal(cells.type):
            cells = cast(cells, pa.float64())
        if is_bytes(cells.type):
            cells = cells.cast(pa.string())
        if j not in self.text:
            parses = self.settled and cells.type == pa.string()
            cells = self._numbers(cells, j, spelling, first_row) if parses else cells
        elif cells.type != pa.string():
            cells = cells if self.settled else cells.cast(pa.string())
        elif not file.is_typed:
            cells = self._labels(cells, j, spelling)
        if self.settled and j in self.unseen:
            self.unseen[j].check(cells, file.path, first_row)
        return cells

    def _labels(self, cells: pa.Array, j: int, spelling: Spelling) -> pa.Array:
        if self.encoded.get(j, ()) is None:
            return with_truths_as_numbers(cells)
        categories = None if self.schema is None else self.schema.categories.get(j)
        if categories is not None and categories.hashes is not None:
            return as_hashed(cells, categories)
        return spelling.labels(cells, self.text[j])

    def _numbers(self, cells: pa.Array, j: int, spelling: Spelling, first_row: int) -> pa.Array:
        name, categories = self.names[j], None if self.schema is None else self.schema.categories.get(j)
        try:
            return spelling.numbers(
                cells, name, first_row, integers=self.schema is None or _has_long_labels(categories)
            )
        except CellError as error:
            advice = f"; if the column holds labels, pass --text {name!r}" * (self.schema is None)
            raise CellError(error.row, name, error.problem + advice) from None

    def to_frame(self, table: pa.Table) -> pd.DataFrame:
        categories = [self.names[j] for j in self.categorical]
        return table.rename_columns(list(self.names)).to_pandas(categories=categories, use_threads=False)


def features_of(model: Any, schema: Schema | None, given: Sequence[str] | None, background: Any) -> Features:
    """`given` names a file's columns in the model's order, for a model that has no names of its own."""
    names, count = _declared(model, background) if schema is None else (schema.names or (), schema.n_features)
    if given is not None:
        if names and tuple(given) != names:
            raise InputError(f"--features does not apply to a model that names its features: {listed(names)}")
        if count not in (None, len(given)):
            raise InputError(f"--features lists {len(given)} columns, but the model takes {count}")
        require_distinct(given)
        names, count = tuple(given), len(given)
    if schema is None:
        encoded = encoded_labels(getattr(model, "__self__", model))
        text = {j: texts(labels or ()) for j, labels in encoded.items() if labels is None or texts(labels)}
        return Features(names, count, text=text, encoded=encoded)
    if len(schema.categories) < len(schema.categories_in_order):
        return Features(names, count, schema)
    return _of_forest(names, schema)


def _of_forest(names: tuple[str, ...], schema: Schema) -> Features:
    known = schema.categories
    text = {
        j: texts(each.labels)
        for j, each in known.items()
        if each.hashes or texts(each.labels) or each.has_dates
    }
    categorical = [
        j for j, each in known.items() if schema.categories_in_order or j in text or _has_long_labels(each)
    ]
    return Features(names, schema.n_features, schema, text, categorical, settled=True)


def _has_long_labels(categories: Categories | None) -> bool:
    """Whole numbers that a float cannot tell apart."""
    return categories is not None and categories.has_long_integers


def is_bytes(kind: pa.DataType) -> bool:
    """Some writers store text so."""
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)


def cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's own cast of a decimal can miss the nearest float, and so a threshold. Its parser does not."""
    is_decimal = pa.types.is_decimal(plain_type(cells.type)) and pa.types.is_floating(kind)
    return (cells.cast(plain_type(cells.type)).cast(pa.string()) if is_decimal else cells).cast(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Each file, or row group, has a dictionary of its own, so only the values mean anything."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _declared(model: Any, background: Any) -> tuple[tuple[str, ...], int | None]:
    owner = getattr(model, "__self__", model)
    if (is_onnx(owner) or held_by(owner)) and (names := column_names(owner, background)):
        return names, len(names)
    for holder, attribute in (
        (owner, "feature_names_in_"),
        (owner, "feature_names_"),
        (background, "columns"),
    ):
        names = tuple(map(str, getattr(holder, attribute, ())))
        if names != tuple(map(str, range(len(names)))):
            return names, len(names)
    shape = getattr(background, "shape", None)
    return (), shape[-1] if shape else getattr(owner, "n_features_in_", None) or None
