"""The two ways to a tree model's values: the tree engine, and CatBoost's own code for what that cannot read.

Both take a table with its `Columns`, and give arrays that have a row axis and an output axis.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpushap.data.alignment import aligned
from gpushap.data.feature_map import Columns
from gpushap.data.table import Table
from gpushap.errors import InputError
from gpushap.models.assembly import Unwrapped
from gpushap.models.catboost_values import CatBoostValues
from gpushap.models.scale_names import predicted_scale, raw_scale
from gpushap.runtime.arrays import on_host
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.settings import Settings
from gpushap.treeshap.baseline import Baseline
from gpushap.treeshap.low_rank import Expansion, expand, takes_offsets
from gpushap.treeshap.scales import Scale, read_offset, read_targets
from gpushap.treeshap.solver import Job, Solver
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu.threads import row_slices

_PREDICTED_CELLS = 1 << 22
_RESCALED = (
    "These values add up to the {0}, but are not its Shapley values: they are those of the raw output, "
    "rescaled. For those of the {0} itself, pass {1} to gpushap.ExactExplainer or KernelExplainer."
)


class Solved(NamedTuple):
    values: AnyArray
    base_values: Callable[[], Array]  # (1 or rows, outputs). This and the next are not always wanted.
    outputs: Callable[[], Array]  # of the model, worked out apart from the values
    pairs: Array | None = None
    pair_values: AnyArray | None = None


class ForestRoute:
    def __init__(
        self, model: Unwrapped, scale: Scale | None, baseline: Baseline | None, settings: Settings
    ) -> None:
        self.model, self._scale, self._baseline, self._settings = model, scale, baseline, settings
        self.output_names = model.forest.output_names
        self.method = "tree" if baseline is None else "tree_interventional"
        self._latest: tuple[object, Solver] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_expansion"} | {"_latest": None}

    @property
    def scale_name(self) -> str:
        forest, scale = self.model.forest, self._scale
        if scale is None:
            return self.model.scale or raw_scale(forest)
        if scale.is_loss:
            return "squared error" if scale.link.function == "identity" else "log-loss"
        return predicted_scale(forest)

    @property
    def caveat(self) -> str | None:
        if self._scale is None:
            return None
        return _RESCALED.format(
            *(
                ("loss", "a function that gives it")
                if self._scale.is_loss
                else ("output", "the model's predict_proba or predict")
            )
        )

    @functools.cached_property
    def _expansion(self) -> Expansion | None:
        if self._scale is None or self._baseline is None:
            return None
        background = self._baseline.sums, self._baseline.weights
        return expand(self.model.forest, self._scale, *background, self._settings.dtype.itemsize)

    def _expansion_for(self, has_offset: bool) -> Expansion | None:
        return None if has_offset and self._scale and not takes_offsets(self._scale) else self._expansion

    def walked_rows(self, has_offset: bool) -> int:
        """The background's size, if the link alone makes the time grow with it; else 0."""
        is_walked = self._scale is not None and self._expansion_for(has_offset) is None
        return len(self._baseline.weights) if is_walked and self._baseline else 0

    def expected_value(self) -> Array:
        forest, scale, target = self.model.forest, self._scale, None
        if scale is not None and scale.is_loss:
            if scale.link.function == "identity" or (
                scale.link.function == "logistic" and forest.n_outputs > 1
            ):
                raise AttributeError(
                    "this loss has a base value for each y: read explainer(X, y).base_values"
                )
            target = np.eye(max(forest.n_outputs, 2))[:, -forest.n_outputs :]
        return self._base_values(forest.intercept[None], target).ravel()

    def _base_values(self, shift: Array, target: Array | None) -> Array:
        if self._baseline is not None:
            return self._baseline.base_values(self._scale, shift, target)
        latest, count = self._latest, self.model.schema.n_features
        return (
            shift + (latest[1] if latest else self._solver_for(np.arange(count, dtype=np.int32))).cover_mean
        )

    def solve(
        self, table: Table, columns: Columns, y: Any, offset: Any, wanted: bool | int | Array
    ) -> Solved:
        solver, ranks = (
            self.solver(columns, offset is not None),
            isinstance(wanted, int) and not isinstance(wanted, bool),
        )
        with progress_bar(table.n_rows * (1 + ranks), self._settings.progress) as advance:
            job, shift, target = self._job(table, y, offset, advance)
            if isinstance(wanted, bool):
                values, pairs, pair_values = (
                    solver.matrices(job) if wanted else solver.values(job),
                    None,
                    None,
                )
            else:
                pairs = solver.strongest_pairs(job, wanted) if isinstance(wanted, int) else wanted
                values, pair_values = solver.values_and_pairs(job, pairs)
        return Solved(
            values,
            lambda: self._base_values(shift, target),
            lambda: self._outputs(job.table, shift, target),
            pairs,
            pair_values,
        )

    def pair_blocks(
        self, table: Table, columns: Columns, cells: int
    ) -> Iterator[tuple[slice, AnyArray, AnyArray]]:
        with progress_bar(table.n_rows, self._settings.progress) as advance:
            yield from self.solver(columns).pair_blocks(self._job(table, None, None, advance)[0], cells)

    def solver(self, columns: Columns, has_offset: bool = False) -> Solver:
        return self._solver_for(columns.players.of_column[columns.column_of], has_offset)

    def _solver_for(self, of_input: Array, has_offset: bool = False) -> Solver:
        """`of_input` has the player of each of the model's inputs."""
        latest, reference = self._latest, None if self._baseline is None else self._baseline.reference
        expansion, model = self._expansion_for(has_offset), self.model
        key = of_input.tobytes(), expansion is None
        if latest is None or latest[0] != key:
            outputs = None if self._scale is None else self._scale.n_outputs(model.forest.n_outputs)
            players = int(of_input.max()) + 1, of_input[model.sources]
            terms = expansion.terms if expansion else ()
            solver = Solver(model.forest, *players, reference, outputs, self._settings, model.lookups, terms)
            latest = self._latest = key, solver
        return latest[1]

    def _job(
        self, table: Table, y: Any, offset: Any, advance: Callable[[float], object]
    ) -> tuple[Job, Array, Array | None]:
        """With what each row adds to the sum of its trees, and the rows' targets."""
        forest, scale, shift = self.model.forest, self._scale, self.model.forest.intercept[None]
        y, offset = aligned("y", y, table.inputs), aligned("offset", offset, table.inputs)
        _require_labels(y, scale is not None and scale.is_loss)
        target = None if y is None or scale is None else read_targets(forest, scale, y, table.n_rows)
        if offset is not None and not self.model.takes_offset:
            raise InputError(f"{forest.source} combines several models, so no offset applies to it")
        if offset is not None:
            shift = read_offset(offset, table, forest.n_outputs) + shift * (
                not forest.offset_replaces_intercept
            )
        rescale, expansion = None, self._expansion_for(offset is not None)
        if scale is not None and self._baseline is not None:
            rescale = self._baseline.rescale(scale, shift, forest.intercept, target, expansion)
        rows, span = self.model.confirmed(table), slice(0, table.n_rows)
        return Job(rows, span, advance, rescale, self._settings.device, table.on_device), shift, target

    def _outputs(self, rows: Table, shift: Array, target: Array | None) -> Array:
        forest = self.model.forest
        raw = np.zeros((rows.n_rows, forest.n_outputs)) + shift - forest.intercept
        for span in row_slices(rows.n_rows, _PREDICTED_CELLS // forest.schema.n_features + 1):
            raw[span] += forest.raw_output(on_host(rows.matrix(span.start, span.stop)))
        return raw if self._scale is None else self._scale.output(raw, target)


class CatBoostRoute:
    method, caveat, scale_name = "catboost", None, "raw"

    def __init__(self, model: CatBoostValues, settings: Settings) -> None:
        self.model, self._settings, self.output_names = model, settings, model.output_names

    def expected_value(self) -> Array:
        raise AttributeError("CatBoost gives the base value with the values: read explainer(X).base_values")

    def solve(
        self, table: Table, columns: Columns, y: Any, offset: Any, wanted: bool | int | Array
    ) -> Solved:
        _require_labels(y, False)
        if wanted is not False or offset is not None:
            raise beyond_catboost("interactions" if offset is None else "offset")
        found = self.model.values(table, self._settings.threads, bool(self._settings.progress))
        values = found[:, columns.order].astype(self._settings.dtype)
        return Solved(values, lambda: found[:, -1], lambda: self.model.raw_output(table))


def beyond_catboost(option: str) -> InputError:
    return InputError(
        f"this model's values come from CatBoost itself, which takes no {option} here: "
        "pass a background to gpushap.explain, and it will be explained as any other model"
    )


def _require_labels(y: Any, is_loss: bool) -> None:
    if is_loss and y is None:
        raise InputError('model_output="log_loss" needs the true labels: pass them as `y`')
    if y is not None and not is_loss:
        raise InputError('`y` is used only with model_output="log_loss"')
