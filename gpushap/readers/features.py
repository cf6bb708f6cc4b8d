"""Which columns of a file a model takes, and as what."""

import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from gpushap.data.cells import CellError
from gpushap.data.names import require_distinct
from gpushap.data.schema import Schema
from gpushap.errors import InputError, listed
from gpushap.readers.files import File
from gpushap.readers.headers import find_features, loosely
from gpushap.readers.labels import UnseenLabels, as_hashed, texts
from gpushap.readers.spelling import Spelling

_log = logging.getLogger("gpushap")


@dataclass(frozen=True)
class Features:
    """A forest's schema says which columns hold text. For another model, its background does."""

    names: tuple[str, ...]  # in the model's order; empty until a header names them
    count: int | None
    schema: Schema | None = None
    text: Mapping[int, Collection[str]] = field(default_factory=dict)  # each text column's known labels
    categorical: Collection[int] = ()  # the columns that are passed as pandas categories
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
        return replace(self, text={**self.text, **{self.names.index(name): () for name in names}})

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
        text = {**self.text, **{j: known for j, known in labels.items() if known}}
        categorical = [j for j, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)]
        return replace(self, text=text, categorical=categorical, settled=True)

    @functools.cached_property
    def _unseen(self) -> dict[int, UnseenLabels]:
        categories = {} if self.schema is None else self.schema.categories
        return {j: UnseenLabels(self.names[j], each) for j, each in categories.items() if not each.hashes}

    def convert(self, j: int, cells: pa.Array, file: File, spelling: Spelling, first_row: int) -> pa.Array:
        """Feature j's cells. Those that the file stores with a type are left to the explainer to check."""
        if pa.types.is_decimal(cells.type):
            return cells.cast(pa.float64())
        if j not in self.text:
            parses = self.settled and cells.type == pa.string()
            return self._numbers(cells, self.names[j], spelling, first_row) if parses else cells
        if cells.type != pa.string():
            return cells if self.settled else cells.cast(pa.string())
        categories = None if self.schema is None else self.schema.categories.get(j)
        if not file.is_typed and categories is not None and categories.hashes is not None:
            return as_hashed(cells, categories)
        if not file.is_typed:
            cells = spelling.labels(cells, self.text[j])
        if j in self._unseen:
            self._unseen[j].check(cells, file.path, first_row)
        return cells

    def _numbers(self, cells: pa.Array, name: str, spelling: Spelling, first_row: int) -> pa.Array:
        try:
            return spelling.numbers(cells, name, first_row, integers=self.schema is None)
        except CellError as error:
            advice = f"; if the column holds labels, pass --text {name!r}" * (self.schema is None)
            raise CellError(error.row, name, error.problem + advice) from None

    def to_frame(self, table: pa.Table) -> pd.DataFrame:
        categories = [self.names[j] for j in self.categorical]
        return table.rename_columns(self.names).to_pandas(categories=categories, use_threads=False)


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
    if schema is None or len(schema.categories) < len(schema.categories_in_order):
        return Features(names, count, schema)
    return _of_forest(names, schema)


def _of_forest(names: tuple[str, ...], schema: Schema) -> Features:
    text = {
        j: texts(each.labels) for j, each in schema.categories.items() if each.hashes or texts(each.labels)
    }
    categorical = list(schema.categories if schema.categories_in_order else text)
    return Features(names, schema.n_features, schema, text, categorical, settled=True)


def _declared(model: Any, background: Any) -> tuple[tuple[str, ...], int | None]:
    owner = getattr(model, "__self__", model)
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
