"""Finds the wanted columns in a file's header."""

import re
import unicodedata
from collections.abc import Sequence

from gpushap.errors import InputError, listed
from gpushap.runtime.storage import Place


def loosely(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()


def find_columns(wanted: Sequence[str], header: Sequence[str], path: Place) -> list[int]:
    """Each wanted column's position. The exact spelling wins; a loose one counts if it has no rival."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    claimed = set(wanted)
    for place, name in enumerate(header):
        if name in claimed:
            exact.setdefault(name, []).append(place)
        loose.setdefault(loosely(name), []).append(place)
    found = {name: exact.get(name) or loose.get(loosely(name), []) for name in wanted}
    if missing := [name for name, places in found.items() if not places]:
        raise InputError(
            f"{path} is missing the column{'s' * (len(missing) > 1)} {listed(missing)}; "
            f"its header has {listed(header)}"
        )
    for name, places in found.items():
        if len(places) > 1:
            rivals = listed([header[place] for place in places])
            raise InputError(f"{path} has more than one column that could be {name!r}: {rivals}")
    return [found[name][0] for name in wanted]


def find_features(features: Sequence[str], header: Sequence[str], path: Place) -> list[int]:
    """As `find_columns`, where no column may stand for two."""
    places = find_columns(features, header, path)
    owner = dict(zip(places, features, strict=True))
    for place, name in zip(places, features, strict=True):
        if owner[place] != name:
            raise InputError(f"{path} has one column, {header[place]!r}, for {name!r} and {owner[place]!r}")
    return places
