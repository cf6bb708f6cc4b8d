"""A model with its background, and the games that it plays on rows.

Matrices here are floats with the background's columns, in the background's order. A categorical or text
column holds codes, which `Game.labels` explains. They live on the engine's device: use `xp` on them.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from gpushap.coalitions.adapters import make_evaluator
from gpushap.coalitions.evaluator import Evaluator, SampleError
from gpushap.data.background import as_background, shares
from gpushap.data.feature_map import Columns, FeatureMap, Header, Players, header_of, map_features
from gpushap.data.names import numbered
from gpushap.data.shapes import Layout
from gpushap.data.table import Table, as_table
from gpushap.errors import InputError, ModelError
from gpushap.results.building import make_explanation, squeeze_output
from gpushap.results.explanation import BY_FEATURE, BY_OUTPUT, Explanation
from gpushap.runtime.arrays import placed
from gpushap.runtime.memory import require_memory
from gpushap.runtime.settings import Settings
from gpushap.validation import Groups, whole_number
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import runtime


class Imputer(Protocol):
    """Another rule for absent features than "take each background row's value"."""

    @property
    def weights(self) -> Array:
        """(draws,) on the host, summing to 1."""

    def __call__(self, rows: AnyArray, present: AnyArray) -> AnyArray:
        """Samples (rows, coalitions, draws, columns), given the mask `present` (coalitions, columns)."""


class Engine:
    """Immutable and picklable. With a `layout`, the columns are the numbers of the model's inputs."""

    def __init__(
        self,
        model: Any,
        data: Any,
        settings: Settings,
        *,
        model_output: str = "auto",
        feature_names: Sequence[str] | None = None,
        groups: Groups | Players | None = None,
        batch_size: int | None = None,
        layout: Layout | None = None,
    ) -> None:
        background = as_background(data)
        if background.data is None:
            raise InputError("this method needs a background: pass some rows of typical data")
        self.settings = settings
        batch_size = None if batch_size is None else whole_number("batch_size", batch_size)
        evaluator = make_evaluator(model, background.data, model_output, settings, batch_size, layout)
        table = as_table(background.data, evaluator.schema)
        features = map_features(evaluator.schema, table, feature_names, groups, "background")
        self.columns = features.bind(header_of(table))
        self.names, self.order, self.players = self.columns.names, self.columns.order, self.columns.players
        weights = shares(background, table.n_rows)
        self.evaluator, matrix = self._read(evaluator, table)
        kept = np.flatnonzero(weights)
        self.background: Array = runtime.to_host(matrix)[kept]
        self.weights: Array = weights[kept]
        try:
            outputs = self.evaluator.predict(self._in_model_order(self.background))
        except SampleError as error:
            place = f"background row {kept[error.sample]:,}"
            raise ModelError(f"on {place} (counting from 0), the model {error.problem}") from error.__cause__
        self.base: Array = (self.weights[:, None] * outputs).sum(axis=0)  # (outputs,)
        self.output_names, self.classes = self.evaluator.output_names, self.evaluator.classes

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "columns" not in state:  # pickled by release 4a39647
            names, players = state["names"], state["players"]
            header, is_named = Header(names, state["order"], "names"), names != numbered(len(names))
            groups = () if players.names == names else players.arranged(np.argsort(header.order))
            labels = header.by_feature if is_named else None
            state["columns"] = FeatureMap(state.pop("_schema"), header, labels, groups, "background").bind(
                header
            )
        self.__dict__.update(state)

    @property
    def xp(self) -> Any:
        return runtime.xp() if self.settings.device == "cuda" else np

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    def place(self, array: AnyArray, dtype: Any = None) -> AnyArray:
        """The array, on the engine's device."""
        return placed(array, self.settings.device == "cuda", dtype)

    def used_players(self) -> Array:
        """False for each player that the model is known to ignore."""
        used = self.evaluator.used_columns()[self.order]
        return np.bincount(self.players.of_column, used, len(self.players.names)) > 0

    def game(self, X: Any, first_row: int = 0, imputer: Imputer | None = None) -> "Game":
        """`first_row` is the number of the first row of `X` in the whole job."""
        first_row, features = whole_number("first_row", first_row, 0), self.columns.features
        table = features.read(X)
        evaluator, rows = self._read(self.evaluator, table)
        dtype = np.result_type(rows.dtype, self.background.dtype)
        arrays = self.place(rows, dtype), self.place(self.background, dtype), self.place(self.weights)
        return Game(self, evaluator, table, features.bind(header_of(table)), first_row, *arrays, imputer)

    def _read(self, evaluator: Evaluator, table: Table) -> tuple[Evaluator, AnyArray]:
        require_memory((table.n_rows, len(table.names)), np.dtype(np.float64), "pass fewer rows at a time")
        evaluator, matrix = evaluator.read(table)
        return evaluator, matrix if _is_sorted(self.order) else matrix[:, self.order]

    def _in_model_order(self, matrix: AnyArray) -> AnyArray:
        return matrix if _is_sorted(self.order) else matrix[..., self.columns.column_of]


@dataclass(frozen=True, eq=False)
class Game:
    """An engine with the rows of one call."""

    engine: Engine
    evaluator: Evaluator
    table: Table
    columns: Columns  # of `table`
    first_row: int
    rows: AnyArray  # (rows, columns)
    background: AnyArray  # (background rows, columns)
    weights: AnyArray  # (background rows,), summing to 1
    imputer: Imputer | None

    @property
    def labels(self) -> Mapping[int, tuple[Hashable, ...]]:
        """For each column that holds codes, what they stand for."""
        column_of = self.engine.columns.column_of
        return {int(column_of[feature]): labels for feature, labels in self.evaluator.labels.items()}

    def predict(self, samples: AnyArray, row_of_sample: Array | None = None) -> AnyArray:
        """Float64 outputs (..., outputs) for samples (..., columns), in tiles.

        `row_of_sample` has the position in `rows` that each line of the first axis came from, for errors.
        """
        flat = self.engine.place(samples).reshape(-1, samples.shape[-1])
        shape = (*samples.shape[:-1], self.engine.n_outputs)
        if not len(flat):
            return self.engine.xp.zeros(shape)
        with self._naming_rows(row_of_sample, len(flat) // len(samples)):
            return self.evaluator.predict(self.engine._in_model_order(flat)).reshape(shape)

    def worth(self, coalitions: AnyArray, rows: slice | Array = slice(None)) -> AnyArray:
        """Each coalition's mean output for each of those rows: float64 (rows, coalitions, outputs).

        `coalitions` is bool (coalitions, players), or (rows, coalitions, players) if each row has its own.
        """
        engine, members = self.engine, placed(coalitions, self.evaluator.on_device, bool)
        members = members[None] if members.ndim == 2 else members
        chosen = np.arange(*rows.indices(len(self.rows))) if isinstance(rows, slice) else np.asarray(rows)
        if (
            members.ndim != 3
            or members.shape[2] != len(engine.players.names)
            or len(members) not in (1, len(chosen))
        ):
            raise InputError(
                f"coalitions of shape {coalitions.shape} do not suit {len(chosen)} rows and "
                f"{len(engine.players.names)} players"
            )
        if not len(chosen) or not members.shape[1]:
            return engine.xp.zeros((len(chosen), members.shape[1], engine.n_outputs))
        if self.imputer is not None:
            return self._imputed_worth(self.imputer, members, chosen)
        own, players, background = map(
            engine._in_model_order, (self.rows[chosen], engine.players.of_column, self.background)
        )
        with self._naming_rows(chosen, members.shape[1] * len(background)):
            return self.evaluator.worth(own, members, players, background, self.weights)

    def _imputed_worth(self, imputer: Imputer, members: AnyArray, chosen: Array) -> AnyArray:
        engine, count, (size, threads) = self.engine, members.shape[1], self.evaluator.mean_tiles()
        weights = engine.place(imputer.weights, np.float64)
        totals = engine.xp.zeros((len(chosen), count, engine.n_outputs))
        cells = max(size // len(weights), 1)
        together = min(cells, len(chosen)) if len(members) == 1 else 1  # these share a coalition's own work

        def work(task: tuple[slice, slice]) -> None:
            block, tile = task
            present = members[block.start % len(members), tile][:, engine.players.of_column]
            samples = engine._in_model_order(imputer(self.rows[chosen[block]], present))
            with self._naming_rows(chosen[block], len(present) * len(weights)):
                means = self.evaluator.means(samples.reshape(-1, samples.shape[-1]), weights)
            totals[block, tile] = means.reshape(len(samples), len(present), -1)

        blocks, tiles = row_slices(len(chosen), together), row_slices(count, cells // together)
        list(in_threads(work, [(block, tile) for block in blocks for tile in tiles], threads))
        return totals

    @cached_property
    def host_rows(self) -> Array:
        return runtime.to_host(self.rows)

    def active_players(self, rows: slice) -> Array:
        """Host booleans (rows, players): False where a player cannot change any coalition's worth."""
        engine = self.engine
        own = self.host_rows[rows]
        active = np.zeros((len(own), len(engine.players.names)), bool)
        if self.imputer is not None:
            return ~active
        # Bits are compared, so that NaN equals NaN.
        background = engine.background.astype(own.dtype, copy=False).view(f"i{own.itemsize}")
        differs = (own.view(background.dtype) != background[0]) | (background != background[0]).any(axis=0)
        row, column = np.nonzero(differs & self.evaluator.used_columns()[engine.order])
        active[row, engine.players.of_column[column]] = True
        return active

    @cached_property
    def result_order(self) -> Array:
        """The engine's number for each player of the result, which follows the columns of `X`."""
        own, engine = self.columns.players, self.engine
        listed = np.empty(len(own.names), np.intp)
        listed[own.of_column] = engine.players.of_column[engine.columns.column_of[self.columns.order]]
        return listed

    def explanation(
        self,
        values: AnyArray,
        base_values: AnyArray,
        method: str,
        error_std: AnyArray | None = None,
        diagnostics: Mapping[str, AnyArray] | None = None,
        wanted: bool | int | Array = False,
    ) -> Explanation:
        """From values (rows, players[, players], outputs), in the order and on the side of `X`.

        Unless `wanted` is a boolean, it asks for some pairs of an interaction matrix.
        """
        engine, table, listed = self.engine, self.table, self.result_order

        def arranged(array: AnyArray) -> AnyArray:
            if not _is_sorted(listed):
                array = array[:, listed] if array.ndim == 3 else array[:, listed][:, :, listed]
            return placed(array, table.on_device, engine.settings.dtype)

        def detail(name: str, array: AnyArray) -> AnyArray:
            array = placed(array[:, listed] if name in BY_FEATURE else array, table.on_device)
            return squeeze_output(array) if name in BY_OUTPUT else array

        values, pairs, pair_values = arranged(values), None, None
        if not isinstance(wanted, bool):
            pairs = _strongest_pairs(values, wanted) if isinstance(wanted, int) else wanted
            values, pair_values = values.sum(axis=2), values[:, pairs[:, 0], pairs[:, 1]]
        base = placed(base_values, table.on_device, np.float64)
        result = make_explanation(
            values,
            base + placed(np.zeros((table.n_rows, 1)), table.on_device),
            table.inputs,
            self.columns.players,
            engine.output_names,
            self.first_row,
            error_std=None if error_std is None else arranged(error_std),
            pairs=pairs,
            pair_values=pair_values,
            diagnostics={name: detail(name, array) for name, array in (diagnostics or {}).items()},
            method=method,
            device=engine.settings.device,
            scale=engine.evaluator.scale,
        )
        return result[0] if table.single else result

    @contextmanager
    def _naming_rows(self, rows: Array | None, samples_each: int) -> Iterator[None]:
        try:
            yield
        except SampleError as error:
            if rows is None:
                raise
            row = self.first_row + int(rows[error.sample // samples_each])
            raise RowError(row, error.problem) from error.__cause__


class RowError(ModelError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"on a sample made from row {self.row:,} (counting from 0), the model {self.problem}"


def _strongest_pairs(matrices: AnyArray, count: int) -> Array:
    pairs = np.transpose(np.triu_indices(matrices.shape[1], 1))
    strength = runtime.to_host(abs(matrices).sum((0, 3), np.float64))[*pairs.T]
    return pairs[np.argsort(-strength, kind="stable")[: min(count, np.count_nonzero(strength))]]


def _is_sorted(order: Array) -> bool:
    return bool((order[1:] > order[:-1]).all())
