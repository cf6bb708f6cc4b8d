"""One check for each kind of option. Each gives the option back in a plain form, which it also accepts."""

import math
import numbers
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from gpushap.errors import InputError, listed

Key: TypeAlias = str | int  # a name, or a position
Groups: TypeAlias = Mapping[str, Iterable[Key]] | Iterable[Iterable[Key]]
Interactions: TypeAlias = bool | int | Iterable[tuple[Key, Key]]


def require_choice(option: str, value: object, choices: tuple[object, ...]) -> None:
    value = value.item() if isinstance(value, np.generic) else value
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_known(options: Iterable[str], known: Collection[str], taker: str) -> None:
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"{taker} does not take {listed(unknown)}; it takes {listed(sorted(known), 20)}")


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def whole_number(option: str, value: Any, least: int = 1) -> int:
    if not is_whole(value) or value < least:
        raise InputError(f"{option} must be a whole number from {least:,}, not {value!r}")
    return int(value)


def real_number(option: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "()") -> float:
    """`ends` says, as in an interval, which ends are allowed: "()", "[)" or "[]"."""
    allowed = [end for end, bracket in zip((low, high), ends, strict=True) if bracket in "[]"]
    if not isinstance(value, numbers.Real) or not (low < float(value) < high or value in allowed):
        span = (
            f"between {low:g} and {high:g}"
            if ends == "()"
            else f"from {low:g} to {'below ' * (ends[1] == ')')}{high:g}"
        )
        wanted = "a positive number" if (low, high, ends) == (0, math.inf, "()") else f"a number {span}"
        raise InputError(f"{option} must be {wanted}, not {value!r}")
    return float(value)


def read_feature_names(names: Any) -> list[str] | None:
    if names is None:
        return None
    if not _is_list(names) or isinstance(names, Set | Mapping):
        raise InputError(
            f"feature_names must list a name for each feature, in the model's order, not {names!r}"
        )
    texts = [str(name) for name in names]
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise InputError(f"feature_names must differ, but it has the name {listed(repeated)} more than once")
    return texts


def read_groups(groups: Any) -> dict[Any, list[Key]] | list[list[Key]] | None:
    if groups is None:
        return None
    if isinstance(groups, Mapping):
        return {label: _members(group) for label, group in groups.items()}
    if not _is_list(groups):
        raise InputError(f"groups must be a list of groups, or a dict that names them, not {groups!r}")
    return [_members(group) for group in groups]


def _members(group: Any) -> list[Key]:
    if not _is_list(group) or not (members := read_keys(group)):
        raise InputError(f"each group must be a list of one or more columns, not {group!r}")
    return members


def read_interactions(interactions: Any) -> bool | int | list[tuple[Key, Key]]:
    """All or none, a count of the strongest pairs, or chosen pairs."""
    if isinstance(interactions, bool | np.bool_):
        return bool(interactions)
    if is_whole(interactions) and interactions > 0:
        return int(interactions)
    pairs = [read_keys(pair) for pair in interactions] if _is_list(interactions) else [[]]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(
            f"interactions must be True, False, a count from 1, or a list of pairs, not {interactions!r}"
        )
    return [(first, second) for first, second in pairs]


def read_keys(keys: Any) -> list[Key]:
    """From one name or position, or several."""
    given = [keys] if not _is_list(keys) else sorted(keys, key=str) if isinstance(keys, Set) else keys
    return [key.item() if isinstance(key, np.generic) else key for key in given]


def _is_list(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def find_name(key: Any, names: Sequence[str], kind: str = "feature") -> int:
    """The position of something that a user gave by name or by position."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    if not is_whole(key) or not -len(names) <= key < len(names):
        raise InputError(f"there is no {kind} {key!r}; the {len(names)} {kind}s are {listed(names, 12)}")
    if str(key) in names and names[key] != str(key):
        warn(
            f"{key} is read as a position, and so is the {kind} {names[key]!r}. "
            f"For the {kind} that is named {key}, pass the text '{key}'."
        )
    return int(key) % len(names)


def warn(message: str) -> None:
    """Blames the line that called gpushap."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("gpushap", "functools"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
