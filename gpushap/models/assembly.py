"""Makes one forest of a `Composite`.

Members that read a table alike share their features. Others each get a *block* of features of their own, so
that every member keeps its library's rounding, missing values and categories.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpushap.data.names import numbered
from gpushap.data.schema import Schema, loose_schema
from gpushap.data.table import Table, as_table
from gpushap.models.composite import Composite, Member
from gpushap.models.errors import NotAForest
from gpushap.models.forest import Forest
from gpushap.models.merging import Piece, merged
from gpushap.models.outputs import column_names
from gpushap.models.stages import Stage, Subset, cells_of, sources_of, through
from gpushap.models.witness import confirm
from gpushap.runtime.arrays import on_host, placed
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.plans.lookups import Lookup


class Block(NamedTuple):
    stages: tuple[Stage, ...]
    schema: Schema  # of the table that comes out of those
    first: int  # feature
    narrowed: Sequence[int] = ()  # columns that are rounded to float32, although the schema's dtype is wider
    floored: Sequence[int] = ()  # columns of categories, where only other blocks count -0.5 as category 0


@dataclass(frozen=True, eq=False)
class Unwrapped:
    forest: Forest
    schema: Schema  # of the user's tables
    sources: Array  # the input from which each of the forest's features is made; if looked up, one of them
    blocks: tuple[Block, ...] = ()  # none if the forest takes the user's tables as they are
    lookups: tuple[Lookup, ...] = ()
    takes_offset: bool = True
    decides: bool = False  # as in `Composite`
    scale: str | None = None  # of the raw output; None if the forest's own link says
    witness: Any = field(default=None, repr=False)  # holds the whole to the wrapper's own predictions

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"witness": None}

    def with_sums_of(self, other: Composite, model: Any) -> "Unwrapped":
        return replace(assemble(other, model, False), witness=self.witness, decides=self.decides)

    def confirmed(self, table: Table) -> Table:
        """`prepared`, once the model has had its say on some of the rows."""
        rows = self.prepared(table)
        if self.witness is None:
            confirm(self.forest, rows)
        else:
            self.witness.confirm(table)
        return rows

    def prepared(self, table: Table) -> Table:
        """The user's rows as the forest takes them."""
        schema = self.forest.schema
        if not self.blocks:
            return table
        if not table.n_rows:  # which scikit-learn's transformers refuse
            return as_table(np.zeros((0, schema.n_features)), schema)
        cells = cells_of(table)
        tables = [as_table(through(block.stages, cells), block.schema) for block in self.blocks]
        if len(tables) == 1 and not self.lookups:
            return tables[0]

        def read(start: int, stop: int) -> AnyArray:
            lines = np.empty((schema.n_features, stop - start), schema.dtype)
            for block, own in zip(self.blocks, tables, strict=True):
                part = lines[block.first : block.first + block.schema.n_features]
                part[:] = on_host(own.matrix(start, stop)).T
                for column in block.narrowed:
                    part[column] = part[column].astype(np.float32)
                for column in block.floored:
                    part[column] = np.floor(part[column])
            if self.lookups:
                from gpushap_kernels.cpu.lookups import fill_looked_up

                fill_looked_up(self.lookups, lines)
            return placed(lines.T, table.on_device)

        names, order = numbered(schema.n_features), np.arange(schema.n_features)
        return Table(table.n_rows, names, order, False, table.on_device, None, schema, read)


def assemble(whole: Composite, model: Any, takes_offset: bool) -> Unwrapped:
    inputs, source = _inputs(whole, model), f"This {type(model).__name__}"
    blocks, pieces, lookups, sources = _laid_out(whole.members, source)
    if len(blocks) > 1 or lookups:
        is_narrow = all(block.schema.dtype == "float32" for block in blocks)
        schema = Schema(len(sources), dtype="float32" if is_narrow else "float64")
    elif blocks[0].stages:
        schema = blocks[0].schema
    else:  # the forest takes the user's tables as they are
        spelling = inputs.underscores_for_spaces
        schema = inputs = replace(blocks[0].schema, names=inputs.names, underscores_for_spaces=spelling)
        blocks = []

    forest, count = whole.members[0].forest, len(whole.intercept)
    is_in_place = np.array_equal(pieces[0].features, np.arange(len(sources)))
    is_alone = len(pieces) == 1 and is_in_place and np.array_equal(pieces[0].weights, np.eye(count))
    described = whole.link, whole.classes, whole.output_names
    is_unchanged = whole.intercept is forest.intercept and described == (
        forest.link,
        forest.classes,
        forest.output_names,
    )
    # A member that is the whole model keeps its own forest, and with it that forest's witness.
    if not (is_alone and is_unchanged and not lookups and (blocks or schema == forest.schema)):
        trees = forest.trees if is_alone else merged(pieces, len(sources), count)
        forest = Forest(trees, schema, whole.intercept, *described, forest.offset_replaces_intercept, source)
    way = np.array(sources), tuple(blocks), tuple(lookups)
    return Unwrapped(forest, inputs, *way, takes_offset, whole.decides, whole.scale)


def _laid_out(
    members: Sequence[Member], source: str
) -> tuple[list[Block], list[Piece], list[Lookup], list[int]]:
    """With the input behind each feature."""
    wholes = [member.forest.trees for member in members]
    if len({trees.blank for trees in wholes if trees.blank_is_missing.any()}) > 1:
        raise NotAForest(f"{source} has members that take different numbers for a missing value")
    truncates = any(trees.truncates_categories and trees.is_categorical.any() for trees in wholes)
    blocks, pieces, lookups, sources = list[Block](), list[Piece](), list[Lookup](), list[int]()
    for member, trees in zip(members, wholes, strict=True):
        stages, schema, features = _placed(member)
        is_floored = trees.is_categorical & (truncates and not trees.truncates_categories)
        narrowed = sorted(set(range(schema.n_features)) - set(schema.categories)) if member.lookups else []
        block = Block(
            stages, schema, len(sources), narrowed, list(np.unique(features[trees.feature[is_floored]]))
        )
        alike = [each for each in blocks if not member.lookups and _is_alike(each, block)]
        if not alike:
            own = np.pad(
                sources_of(stages, schema.n_features), (0, trees.n_features - member.forest.schema.n_features)
            )
            for lookup in member.lookups:
                own[lookup.features] = own[lookup.members[0]]
                lookups.append(lookup.shifted(block.first))
            blocks.append(block)
            sources += own.tolist()
        pieces.append(Piece(trees, (alike or [block])[0].first + features, member.weights))
    return blocks, pieces, lookups, sources


def _placed(member: Member) -> tuple[tuple[Stage, ...], Schema, Array]:
    """Its stages, its schema and its features, with a last choice of columns made by the trees themselves."""
    stages, features = member.stages, np.arange(member.forest.trees.n_features)
    schema = replace(member.forest.schema, names=None, underscores_for_spaces=False)
    while stages and isinstance(last := stages[-1], Subset) and not (member.lookups or schema.categories):
        stages, features = stages[:-1], last.sources[features]
        schema = replace(schema, n_features=last.count, reads_category_codes=False)
    return stages, schema, features


def _is_alike(one: Block, other: Block) -> bool:
    same_stages = list(map(id, one.stages)) == list(map(id, other.stages))
    return same_stages and (one.schema, one.narrowed, one.floored) == (
        other.schema,
        other.narrowed,
        other.floored,
    )


def _inputs(whole: Composite, model: Any) -> Schema:
    """The user's columns: their number and their names."""
    entries: list[Any] = [m.stages[0] if m.stages else m.forest.schema for m in whole.members]
    count = entries[0].n_features if isinstance(entries[0], Schema) else entries[0].count
    named = {(each.names, getattr(each, "underscores_for_spaces", False)) for each in entries if each.names}
    if len({tuple(name.replace(" ", "_") for name in names) for names, _ in named}) > 1:
        raise NotAForest(f"This {type(model).__name__} has members that take different columns")
    names, underscores = min(named, key=lambda each: each[1], default=(column_names(model, None), False))
    return replace(loose_schema(count, names), underscores_for_spaces=underscores)
