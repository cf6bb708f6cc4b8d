"""Who plays in the game: single columns, or groups of them."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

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
