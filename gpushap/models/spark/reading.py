"""A Spark model or Pipeline as a forest, which is held to its own `transform`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import SparkSession, functions

from gpushap.data.schema import Categories
from gpushap.models.forest import Forest
from gpushap.models.link import Function, Link
from gpushap.models.self_check import Imported, checked
from gpushap.models.spark.stages import Stages, is_xgboost, stages_of
from gpushap.models.spark.trees import forest_of
from gpushap_kernels.arrays import Array

_PLACE, _UNSEEN = "gpushap_place", "gpushap: a label that no model has seen"


def read_spark(whole: Any) -> Forest:
    stages = stages_of(whole)
    if is_xgboost(stages.model):
        from gpushap.models.xgboost import read

        forest = replace(
            checked(read(stages.model._xgb_sklearn_model)), source=f"This {type(whole).__name__}"
        )
    else:
        forest = forest_of(stages.model)
    forest = stages.applied(forest)
    transform = _Transform(stages, forest)
    return checked(Imported(forest, transform.raw, transform.prediction))


class _Transform:
    """One Spark job gives both outputs, since the check asks for them on the same rows."""

    def __init__(self, stages: Stages, forest: Forest) -> None:
        self._stages, self._forest = stages, forest

    def raw(self, rows: Array) -> Array:
        stages, link = self._stages, self._forest.link
        names = ["rawPredictionCol", "probabilityCol"] if self._forest.classes else ["predictionCol"]
        model = stages.model.copy({stages.model.getParam(name): f"gpushap_{name}" for name in names})
        frame = self._frame(rows)
        for stage in stages.before:
            frame = stage.copy({stage.handleInvalid: "keep"}).transform(frame)
        wanted = [f"gpushap_{name}" for name in names]
        columns = map(vector_to_array, wanted) if self._forest.classes else wanted
        lines = sorted(model.transform(frame).select(_PLACE, *columns).collect())
        # In the model's own type, which sets the check's tolerance.
        found = list(zip(*lines, strict=True))[1:]
        outputs = [np.array(each, self._forest.schema.dtype).reshape(len(rows), -1) for each in found]
        margin, self._prediction = (outputs[at][:, -self._forest.n_outputs :] for at in (0, -1))
        if link is None or link == Link():
            return self._prediction
        return margin if self._forest.classes else _inverse(link, margin, self._forest.raw_output(rows))

    def prediction(self, rows: Array) -> Array:
        return self._prediction

    def _frame(self, rows: Array) -> Any:
        stages, table = self._stages, {_PLACE: pa.array(range(len(rows)))}
        if offset := stages.setting("base_margin_col"):
            table[offset] = pa.array(np.full(len(rows), self._forest.intercept[0]))
        for slot, name in enumerate(stages.columns or ()):
            known, cells = stages.labels.get(slot), rows[:, slot].astype(np.float64)
            table[name] = pa.array(cells) if known is None else _labels(cells, known)
        if stages.columns:
            return SparkSession.active().createDataFrame(pa.table(table))
        name = stages.model.getFeaturesCol()
        frame = SparkSession.active().createDataFrame(pa.table(table | {name: rows.tolist()}))
        return frame.withColumn(name, array_to_vector(functions.col(name)))


def _labels(codes: Array, known: Categories) -> pa.Array:
    texts = [*known.labels, _UNSEEN]
    return pa.array([None if np.isnan(code) else texts[int(code)] for code in codes], pa.string())


def _inverse(link: Function, predictions: Array, margins: Array) -> Array:
    """A regressor gives no margin. Ours stands for it wherever its link gives the prediction."""
    with np.errstate(over="ignore"):
        return np.where(np.isclose(link(margins), predictions, rtol=1e-4, atol=1e-7), margins, np.nan)
