"""Opens a job's model, background and data, and settles which columns the model takes."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from gpushap.data.background import Background
from gpushap.errors import InputError
from gpushap.models.files import load_model
from gpushap.models.forest import Forest
from gpushap.models.importing import NotAForest, import_forest, is_tree_model
from gpushap.models.unwrapping import is_wrapper, unwrap
from gpushap.readers.features import Features, features_of
from gpushap.readers.files import File, open_files
from gpushap.readers.samples import read_rows
from gpushap.readers.spelling import Spelling
from gpushap.runtime.storage import PathLike

_TYPING_ROWS = 10_000


class Sources(NamedTuple):
    files: list[File]
    features: Features
    background: Any


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def column_list(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def label_columns(model: Any, targets: Sequence[str]) -> Sequence[str]:
    """The targets, if they hold text."""
    classes = model.classes if isinstance(model, Forest) else getattr(model, "classes_", None)
    return targets if classes is not None and any(isinstance(label, str) for label in classes) else ()


def open_model(model: Any, method: str, allow_pickle: bool) -> Any:
    """A model for the tree engine becomes its forest, so that workers need no model library."""
    if is_path(model):
        return load_model(model, allow_pickle=allow_pickle)
    return (forest_of(model) or model) if method in ("auto", "tree") and is_tree_model(model) else model


def forest_of(model: Any) -> Forest | None:
    """One that takes the user's tables as they are."""
    owner = getattr(model, "__self__", model)
    try:
        if is_wrapper(owner):
            return None if (unwrapped := unwrap(owner)).blocks else unwrapped.forest
        return import_forest(owner) if is_tree_model(owner) else None
    except NotAForest:
        return None


def open_sources(
    model: Any,
    data: PathLike | Sequence[PathLike],
    background: Any = None,
    spelling: Spelling = Spelling(),  # noqa: B008 (frozen)
    names: Sequence[str] | None = None,
    text: Sequence[str] = (),
    others: Sequence[str] = (),
) -> Sources:
    """`names` and `text` are the user's lists of features, and `others` the columns with another purpose."""
    forest = forest_of(model)
    rows = background.data if isinstance(background, Background) else background
    features = features_of(
        model, None if forest is None else forest.schema, names, None if is_path(rows) else rows
    )
    known = open_files(rows, spelling, features.names, features.count) if is_path(rows) else []
    if known and not features.names:
        features = features.named_by(known[0], others)
    files = open_files(data, spelling, features.names, features.count, others)
    if spelling != Spelling() and all(file.is_typed for file in [*files, *known]):
        raise InputError("--encoding, --decimal and --na apply only to CSV files, and there are none")
    features = features.named_by(files[0], others).with_text(text)
    if not features.settled and (forest is not None or rows is None):
        features = features.typed_like(read_rows(files, features, _TYPING_ROWS))
    if known:
        rows = read_rows(known, features)
        background = Background(rows, background.weights) if isinstance(background, Background) else rows
    return Sources(files, features.typed_like(rows), background)


def read_features(path: PathLike, model: Any, limit: int | None = None) -> pd.DataFrame:
    """The model's features in the first `limit` rows of a file, or in all of them."""
    sources = open_sources(model, path)
    return read_rows(sources.files, sources.features, limit)
