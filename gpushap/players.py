"""Who plays in the game: single columns, or groups of them."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpushap.errors import InputError
from gpushap_kernels.arrays import Array

Groups: TypeAlias = Mapping[str, Sequence[str | int]] | Sequence[Sequence[str | int]]


@dataclass(frozen=True, eq=False)
class Players:
    names: tuple[str, ...]
    of_column: Array  # (columns,) int32: each column's player


def find_name(key: object, names: Sequence[str], kind: str = "feature") -> int:
    """The position of something that a user gave by name or by position."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    if (
        isinstance(key, numbers.Integral)
        and not isinstance(key, bool)
        and -len(names) <= int(key) < len(names)
    ):
        return int(key) % len(names)
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    raise InputError(f"there is no {kind} {key!r}; the {len(names)} {kind}s are {listed}")


def find_players(columns: Sequence[str], groups: Groups | None) -> Players:
    """Columns in no group play alone. A group stands where its first column does."""
    if groups is None:
        return Players(tuple(columns), np.arange(len(columns), dtype=np.int32))
    leader, names = np.arange(len(columns)), list(columns)
    group_of: dict[int, str] = {}
    for label, members in groups.items() if isinstance(groups, Mapping) else ((None, g) for g in groups):
        if isinstance(members, str) or not np.iterable(members) or not len(members):
            raise InputError(f"each group must be a list of one or more columns, not {members!r}")
        found = [find_name(member, columns) for member in members]
        name = " + ".join(columns[column] for column in found) if label is None else str(label)
        for column in found:
            if column in group_of:
                raise InputError(
                    f"groups overlap: {columns[column]!r} is in {group_of[column]!r} and in {name!r}"
                )
            group_of[column] = name
        leader[found], names[min(found)] = min(found), name
    leaders, of_column = np.unique(leader, return_inverse=True)
    chosen = tuple(names[column] for column in leaders)
    for name in group_of.values():
        if chosen.count(name) > 1:
            raise InputError(f"the group name {name!r} is also that of another group or an ungrouped column")
    return Players(chosen, of_column.astype(np.int32))


def read_interactions(interactions: Any, names: Sequence[str]) -> bool | int | Array:
    """All or none, a count of the strongest pairs, or the positions of chosen ones."""
    if isinstance(interactions, bool | np.bool_):
        return bool(interactions)
    if isinstance(interactions, numbers.Integral) and int(interactions) > 0:
        return int(interactions)
    listed: list[Any] = list(interactions) if np.iterable(interactions) else [None]
    if any(isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2 for pair in listed):
        raise InputError(
            f"interactions must be True, False, a count from 1, or a list of pairs, not {interactions!r}"
        )
    pairs = np.array([[find_name(key, names) for key in pair] for pair in listed], np.int64).reshape(-1, 2)
    for i, _ in pairs[pairs[:, 0] == pairs[:, 1]]:
        raise InputError(f"a pair needs two different features, but one has {names[i]!r} twice")
    return pairs
