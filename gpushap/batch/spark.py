"""Explains a Spark frame lazily, through `mapInArrow`. Only what Spark Connect has is used."""

import contextlib
import functools
import importlib.metadata
import json
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from gpushap.analysis.spark_results import LAYOUT_KEY
from gpushap.batch.plan import make_plan
from gpushap.batch.recipe import Recipe, require_same_pairs
from gpushap.batch.sources import column_list, label_columns, open_model
from gpushap.batch.spark_rows import ROW, Rows, SparkRows, is_spark, select_rows
from gpushap.data.cells import CellError
from gpushap.errors import GpushapError, InputError, listed
from gpushap.explainers.choice import plain_options
from gpushap.explainers.direct import cliff_of
from gpushap.models.importing import import_forest
from gpushap.readers.features import plain_type
from gpushap.results.layout import Layout, to_arrow
from gpushap.validation import read_interactions, require_choice, whole_number
from gpushap_kernels.cuda import runtime

_PART_ROWS = 1 << 15  # few enough that Spark encodes one part while the next is computed
_PARTITION_BITS = 33  # as in monotonically_increasing_id


def explain_spark(
    model: Any,
    frame: Any,
    background: Any,
    method: str,
    device: str,
    *,
    keep: Sequence[str] = (),
    top_k: int = 0,
    direction: str = "both",
    features: Sequence[str] | None = None,
    y: Any = None,
    offset: Any = None,
    interactions: Any = False,
    **options: Any,
) -> Any:
    """A Spark frame with the columns of a result folder. `y` and `offset` name columns."""
    require_choice("device", device, ("auto", "cpu", "cuda"))
    require_same_pairs(interactions := read_interactions(interactions), "X.limit(10_000).toPandas()")
    if not whole_number("top_k", top_k, 0) and direction != "both":
        raise InputError("direction chooses among the reasons, so it needs top_k")
    for name, given in (("keep", keep), ("y", y), ("offset", offset), ("features", features)):
        each = given if isinstance(given, list | tuple) and name != "y" else [given]
        if given is not None and not all(isinstance(one, str) for one in each):
            raise InputError(f"with a Spark frame, {name} names its columns, not this {type(given).__name__}")
    vector = None
    if is_spark(model):
        from gpushap.models.spark.stages import stages_of

        stages = stages_of(model)
        vector = None if stages.columns else stages.model.getFeaturesCol()
        model, offset = import_forest(model), offset or stages.setting("base_margin_col")
    model, keep, offset = open_model(model, method, False), column_list(keep), column_list(offset or ())
    targets = column_list(y or ())
    rows = Rows((*offset, *targets), label_columns(model, targets), keep)
    selected, rows, background = select_rows(model, frame, background, rows, features, vector)

    options = plain_options(options)
    recipe = Recipe(model, background, method, "cpu", options, interactions, y, offset)
    explainer, stream = recipe.make_explainer(), rows.stream(rows.source)
    plan = make_plan(recipe, explainer, stream, keep, top_k, direction, None)
    if cliff := cliff_of(explainer, bool(offset)):
        cliff.tell()
    layout, kept = replace(plan.layout, device=device), stream.head(1).kept.drop_columns(ROW)
    schema = _spark_schema(to_arrow(plan.trial, layout, kept).schema, layout, rows.kept_fields(selected))
    parcel = cloudpickle.dumps(plan.recipe.on(device))
    return selected.mapInArrow(
        _Task(parcel, rows, layout, min(plan.part_rows, _PART_ROWS), _version()), schema
    )


def _spark_schema(columns: pa.Schema, layout: Layout, kept: dict[str, StructField]) -> StructType:
    """The layout rides on `base_value`, and Spark keeps it through filters, joins and Parquet files."""
    if twice := [name for name, count in Counter(map(str.lower, columns.names)).items() if count > 1]:
        raise InputError(f"Spark ignores letter case, so the result would have {listed(twice)} twice")
    notes = {"base_value": {LAYOUT_KEY: json.dumps(asdict(layout))}}
    return StructType(
        [
            StructField(each.name, kept[each.name].dataType, True, kept[each.name].metadata)
            if each.name in kept
            else StructField(each.name, from_arrow_type(plain_type(each.type)), True, notes.get(each.name))
            for each in columns
        ]
    )


@dataclass(frozen=True)
class _Task:
    parcel: bytes  # the pickled recipe, which a process opens only once
    rows: Rows
    layout: Layout
    part_rows: int
    version: str

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if self.version != _version():
            raise GpushapError(f"the driver has gpushap {self.version}, but an executor has {_version()}")
        context = TaskContext.get()
        gpu = _gpu_of(context)
        recipe, explainer = _built(self.parcel, context.cpus(), gpu)
        source = SparkRows(
            self.rows.source.schema, f"partition {context.partitionId()} of the frame", batches
        )
        for part in self.rows.stream(source).parts(self.part_rows):
            if not len(numbers := part.kept[ROW].to_numpy()):
                continue
            try:
                with _on(gpu if explainer.settings.device == "cuda" else None):
                    e = recipe.explain(explainer, replace(part, first_row=int(numbers[0])))
            except CellError as error:
                place = CellError(error.row % (1 << _PARTITION_BITS), error.column, error.problem)
                raise InputError(f"{source.path}, {place}") from None
            e = replace(e, row_numbers=np.asarray(numbers))
            table = to_arrow(e, self.layout, part.kept.drop_columns(ROW))
            plain = pa.schema([pa.field(each.name, plain_type(each.type)) for each in table.schema])
            yield from table.cast(plain).to_batches()


def _gpu_of(context: Any) -> int | None:
    assigned = context.resources().get("gpu")
    return int(assigned.addresses[0]) if assigned and assigned.addresses else None


@functools.lru_cache(2)  # a query may join two results, as of two models
def _built(parcel: bytes, cores: int, gpu: int | None) -> tuple[Recipe, Any]:
    """Unless one was demanded, a GPU that Spark did not assign is left to whoever has it."""
    recipe = pickle.loads(parcel)
    device = "cpu" if gpu is None and recipe.device == "auto" else recipe.device
    with _on(gpu if device != "cpu" and runtime.probe()[0] else None):
        return recipe, recipe.on(device, n_jobs=cores).make_explainer()


def _on(gpu: int | None) -> Any:
    return contextlib.nullcontext() if gpu is None else runtime.on_device(gpu)


@functools.cache
def _version() -> str:
    return importlib.metadata.version("gpushap")
