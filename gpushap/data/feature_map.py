"""Which of a table's columns is which of the model's features, what each is called, and which play together.

Every explainer and every effect asks a `FeatureMap`, so an option means the same in all of them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpushap.data.names import numbered
from gpushap.data.schema import Schema
from gpushap.data.table import Table, as_table
from gpushap.errors import InputError
from gpushap.validation import (
    Groups,
    Key,
    find_name,
    is_whole,
    read_feature_names,
    read_groups,
    read_interactions,
    warn,
)
from gpushap_kernels.arrays import Array

Order: TypeAlias = Literal["rows", "background", "model"]
Labelled: TypeAlias = tuple[tuple[str | None, Sequence[Key]], ...]  # each group's label and members


@dataclass(frozen=True, eq=False)
class Players:
    """Single columns, or groups of them. A group stands where its first column does."""

    names: tuple[str, ...]
    of_column: Array  # (columns,) int32: each column's player

    def arranged(self, columns: Array) -> "Players":
        """For those columns, in that order."""
        of_column, listed = pd.factorize(self.of_column[columns])
        return Players(tuple(self.names[player] for player in listed), of_column.astype(np.int32))


class Header(NamedTuple):
    """A table's columns."""

    names: tuple[str, ...]
    order: Array  # the model's number for each
    kind: Literal["names", "integers", "none"]  # what the table itself calls them

    @property
    def by_feature(self) -> tuple[str, ...]:
        return tuple(self.names[column] for column in np.argsort(self.order).tolist())


def header_of(table: Table) -> Header:
    if not isinstance(table.inputs, pd.DataFrame):
        return Header(table.names, table.order, "none")
    return Header(table.names, table.order, "integers" if table.inputs.columns.dtype.kind == "i" else "names")


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Make one with `map_features`, and bind it to each table of rows."""

    schema: Schema  # the model's; if that has no names, the background's stand in
    background: Header | None
    labels: tuple[str, ...] | None  # for the result, in the model's order
    groups: Labelled | Players  # the latter are over the model's features
    counts_in: Order  # the order in which a column's position is read

    def read(self, X: Any) -> Table:
        table, known = as_table(X, self.schema), self.background
        # Integers may be no more than a frame's default labels, so they bind only a table that has them too.
        if self.schema.names is None and known and known.kind == "integers":
            is_shuffled = table.names != known.names and set(table.names) == set(known.names)
            return as_table(X, replace(self.schema, names=known.names)) if is_shuffled else table
        return table

    def bind(self, header: Header) -> "Columns":
        known, own = self.background, self.labels
        if own is None and known and header.kind == "none":
            has_names = known.kind == "names" or self.counts_in == "background"
            own = known.by_feature if has_names else None
        names = header.names if own is None else tuple(own[feature] for feature in header.order.tolist())
        return Columns(self, names, header.order)


def map_features(
    schema: Schema,
    background: Table | None,
    feature_names: Sequence[str] | None,
    groups: Groups | Players | None,
    counts_in: Order,
) -> FeatureMap:
    """`groups` may be players that are already settled, over the model's features."""
    labels, header = read_feature_names(feature_names), None
    if labels is not None and len(labels) != schema.n_features:
        raise InputError(
            f"the model has {schema.n_features} features, but {len(labels)} feature_names were given"
        )
    if background is not None:
        schema, header = background.schema, header_of(background)
        if schema.names is None and header.kind == "names":
            schema = replace(schema, names=header.names)
    joined = groups if isinstance(groups, Players) else labelled(groups)
    features = FeatureMap(schema, header, None if labels is None else tuple(labels), joined, counts_in)
    # So that a fault shows now and not at the first call, unless only the rows can name the members.
    if counts_in != "background" and joined and not isinstance(joined, Players):
        is_numbered = all(is_whole(key) for _, members in joined for key in members)
        if labels or schema.names or is_numbered:
            own = Header(schema.names or numbered(schema.n_features), np.arange(schema.n_features), "none")
            _ = replace(features, background=None).bind(own).players
    return features


def labelled(groups: Groups | None) -> Labelled:
    given = read_groups(groups) or []
    if isinstance(given, dict):
        return tuple((str(label), members) for label, members in given.items())
    return tuple((None, members) for members in given)


@dataclass(frozen=True, eq=False)
class Columns:
    """A FeatureMap, bound to one table. All here is in the order of that table's columns."""

    features: FeatureMap
    names: tuple[str, ...]
    order: Array  # the model's number for each column

    @cached_property
    def column_of(self) -> Array:
        """For each of the model's features."""
        return np.argsort(self.order)

    @cached_property
    def players(self) -> Players:
        groups, count = self.features.groups, len(self.names)
        if isinstance(groups, Players):
            return groups if (np.diff(self.order) > 0).all() else groups.arranged(self.order)
        if not groups:
            return Players(self.names, np.arange(count, dtype=np.int32))
        leader, names = np.arange(count), list(self.names)
        group_of: dict[int, str] = {}
        for label, members in groups:
            found = [self.find(member) for member in members]
            name = " + ".join(self.names[column] for column in found) if label is None else label
            for column in found:
                if column in group_of:
                    raise InputError(
                        f"groups overlap: {self.names[column]!r} is in {group_of[column]!r} and in {name!r}"
                    )
                group_of[column] = name
            leader[found], names[min(found)] = min(found), name
        players = Players(tuple(names), leader).arranged(np.arange(count))
        for name, uses in Counter(players.names).items():
            if uses > 1:
                raise InputError(
                    f"the group name {name!r} is also that of another group or an ungrouped column"
                )
        return players

    def find(self, key: Key) -> int:
        """The column that a name or a position stands for."""
        if not is_whole(key):
            return find_name(self._spelled(key), self.names)
        features = self.features
        readings: dict[Order, Array] = {"model": self.column_of, "rows": np.arange(len(self.names))}
        if features.background is not None:
            readings["background"] = self.column_of[features.background.order]
        own = readings[features.counts_in]
        place = find_name(key, [self.names[column] for column in own.tolist()])
        self._warn_if_unclear(key, self.names, [columns[place] for columns in (own, *readings.values())])
        return int(own[place])

    def find_player(self, key: Key) -> int:
        """A position is that in the result."""
        players = self.players
        player = find_name(
            key if isinstance(key, str) and key in players.names else self._spelled(key), players.names
        )
        if is_whole(key):
            known = self.features.background
            orders = [self.column_of, *([] if known is None else [self.column_of[known.order]])]
            others = [pd.unique(players.of_column[columns])[player] for columns in orders]
            self._warn_if_unclear(key, players.names, [player, *others])
        return player

    def wanted_interactions(self, interactions: Any) -> bool | int | Array:
        """All or none, a count of the strongest pairs, or chosen pairs of players."""
        wanted = read_interactions(interactions)
        if isinstance(wanted, int):
            return wanted
        pairs = np.array([[self.find_player(key) for key in pair] for pair in wanted], np.int64).reshape(
            -1, 2
        )
        for player, _ in pairs[pairs[:, 0] == pairs[:, 1]]:
            raise InputError(
                f"a pair needs two different features, but one has {self.players.names[player]!r} twice"
            )
        return pairs

    def _spelled(self, key: Any) -> Any:
        """As this table has a name that the model or the background spells in another way."""
        features = self.features
        if not isinstance(key, str) or key in self.names or features.labels is not None:
            return key
        stored = key.replace(" ", "_") if features.schema.underscores_for_spaces else key
        known = features.background
        for names in (features.schema.names or numbered(len(self.names)), known and known.by_feature):
            if names and stored in names:
                return self.names[self.column_of[names.index(stored)]]
        return key

    @staticmethod
    def _warn_if_unclear(key: Key, names: Sequence[str], readings: list[int]) -> None:
        """The first reading is the one that is taken."""
        if other := [names[each] for each in readings if each != readings[0]]:
            warn(
                f"position {key} is read as {names[readings[0]]!r}, but it could be {other[0]!r}: the model, "
                "the background and the rows do not have their columns in one order. Give names instead."
            )
