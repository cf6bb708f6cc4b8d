"""Importers that other packages register in the entry-point group `gpushap.importers`.

An entry's name is a model class, as in `mylibrary.Forest`, so no plug-in is loaded until such a model is
passed. Its value is a function from that model to the result of `gpushap.forest_from_trees`.
"""

import functools
import sys
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

from gpushap.errors import ModelError
from gpushap.models.forest import Forest


def plugin_for(model: object) -> Callable[[object], Forest] | None:
    """The importer registered for the model's class, or else for its nearest base class."""
    by_class: dict[type, list[EntryPoint]] = {}
    for entry in _entries():
        module, _, name = entry.name.rpartition(".")
        if isinstance(kind := getattr(sys.modules.get(module), name, None), type):
            by_class.setdefault(kind, []).append(entry)
    for kind in type(model).__mro__:
        if kind in by_class:
            return functools.partial(_run, by_class[kind])
    return None


@functools.cache
def _entries() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group="gpushap.importers"))


def _run(entries: list[EntryPoint], model: object) -> Forest:
    entry = entries[0]
    if len(rivals := sorted({rival.value for rival in entries})) > 1:
        raise ModelError(f"More than one importer is registered for {entry.name}: {', '.join(rivals)}")
    try:
        importer = entry.load()
    except (ImportError, AttributeError) as error:
        raise ModelError(f"The importer {entry.value} for {entry.name} cannot be loaded: {error}") from error
    if not isinstance(forest := importer(model), Forest):
        raise ModelError(
            f"The importer {entry.value} returned a {type(forest).__name__}, "
            "not the result of gpushap.forest_from_trees"
        )
    return forest
