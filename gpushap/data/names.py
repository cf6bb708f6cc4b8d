"""Matches a table's columns to a model's features."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gpushap.data.schema import Schema
from gpushap.errors import InputError, listed
from gpushap_kernels.arrays import Array


@functools.lru_cache(maxsize=8)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"Feature {j}" for j in range(count))


def require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"the data has more than one column named {listed(repeated)}")


def match_columns(names: tuple[str, ...], schema: Schema) -> Array:
    """The model's feature number for each column."""
    require_distinct(names)
    if schema.names is None or names == schema.names:
        return by_position(len(names), schema)
    place = {name: j for j, name in enumerate(schema.names)}
    stored = [name.replace(" ", "_") for name in names] if schema.underscores_for_spaces else names
    require_distinct(stored)
    problems = []
    if missing := sorted(place.keys() - set(stored), key=place.__getitem__):
        problems.append(f"is missing the model's column{'s' * (len(missing) > 1)} {listed(missing)}")
    if surplus := [name for name, key in zip(names, stored, strict=True) if key not in place]:
        problems.append(f"has the surplus column{'s' * (len(surplus) > 1)} {listed(surplus)}")
    if problems:
        raise InputError("the data " + ", and ".join(problems))
    return np.array([place[name] for name in stored], np.intp)


def by_position(count: int, schema: Schema, advice: str = "") -> Array:
    if count != schema.n_features:
        raise InputError(
            f"the data has {count:,} column{'s' * (count != 1)}, "
            f"but the model takes {schema.n_features:,} feature{'s' * (schema.n_features != 1)}{advice}"
        )
    return np.arange(count)
