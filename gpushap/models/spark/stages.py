"""The stages of a Spark Pipeline that lead from a frame's columns to the slots of its model's vector."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyspark.ml import Estimator, PipelineModel
from pyspark.ml.feature import StringIndexerModel, VectorAssembler

from gpushap.data.schema import Categories
from gpushap.errors import ModelError, listed
from gpushap.models.errors import unfitted
from gpushap.models.forest import Forest
from gpushap.models.spark.trees import TREE_MODELS
from gpushap_kernels.ensemble import Ensemble

_ADVICE = "Pass the tree model alone, with a frame that the earlier stages have transformed"


@dataclass(frozen=True)
class Stages:
    before: list[Any]
    model: Any
    columns: tuple[str, ...] | None  # for each slot; None if the model takes a vector that is already made
    labels: dict[int, Categories]
    allows_nan: bool

    def setting(self, name: str) -> Any:
        return setting(self.model, name)

    def applied(self, forest: Forest) -> Forest:
        """From a forest over slots to one over the frame's columns."""
        if self.columns and len(self.columns) != forest.schema.n_features:
            raise ModelError(f"{forest.source} is given vectors among its columns. {_ADVICE}")
        schema = replace(
            forest.schema,
            names=self.columns,
            categories=self.labels,
            allows_nan=self.allows_nan,
            absent_is_missing=False,
            reads_category_codes=False,
        )
        return replace(forest, schema=schema, trees=_on_labels(forest.trees, self.labels))


def setting(stage: Any, name: str) -> Any:
    return (stage.getOrDefault(name) or None) if stage.hasParam(name) and stage.isDefined(name) else None


def is_xgboost(model: Any) -> bool:
    return hasattr(model, "_xgb_sklearn_model")


def stages_of(whole: Any) -> Stages:
    if isinstance(whole, Estimator):
        raise unfitted(whole)
    stages = _flat(whole)
    found = [at for at, stage in enumerate(stages) if isinstance(stage, TREE_MODELS) or is_xgboost(stage)]
    if len(found) != 1:
        raise ModelError(
            f"This {type(whole).__name__} holds {len(found) or 'no'} tree models. Of Spark's models, gpushap "
            "reads one decision tree, random forest or boosted ensemble, of Spark ML or of xgboost.spark"
        )
    before, model = stages[: found[0]], stages[found[0]]
    columns, labels, keeps = setting(model, "features_cols"), dict[int, Categories](), []
    for stage in reversed(before):
        if isinstance(stage, VectorAssembler):
            if columns is None and stage.getOutputCol() == model.getFeaturesCol():
                columns, keeps = stage.getInputCols(), [stage.getHandleInvalid() == "keep"]
            elif stage.getOutputCol() in (columns or ()):
                raise ModelError(f"gpushap cannot follow one VectorAssembler into another. {_ADVICE}")
        elif isinstance(stage, StringIndexerModel):
            for source, output, known in _indexed(stage):
                if output in (columns or ()):
                    slot = columns.index(output)
                    columns = [source if name == output else name for name in columns]
                    if labels.setdefault(slot, known) is not known:
                        raise ModelError(f"gpushap cannot follow one StringIndexer into another. {_ADVICE}")
        else:
            raise ModelError(f"gpushap cannot follow the columns through a {type(stage).__name__}. {_ADVICE}")
    if repeated := sorted({name for name in columns or () if columns.count(name) > 1}):
        raise ModelError(f"the model takes the column {listed(repeated)} twice. {_ADVICE}")
    allows_nan = all(keeps) or any(known.unseen == "other" for known in labels.values())
    return Stages(before, model, columns and tuple(columns), labels, allows_nan)


def _flat(model: Any) -> list[Any]:
    model = getattr(model, "bestModel", model)
    return (
        [each for stage in model.stages for each in _flat(stage)]
        if isinstance(model, PipelineModel)
        else [model]
    )


def _indexed(stage: Any) -> list[tuple[str, str, Categories]]:
    sources = setting(stage, "inputCols") or [stage.getInputCol()]
    outputs = setting(stage, "outputCols") or [stage.getOutputCol()]
    unseen: Any = "other" if stage.getHandleInvalid() == "keep" else "error"
    labels = (Categories(tuple(own), unseen) for own in stage.labelsArray)
    return list(zip(sources, outputs, labels, strict=True))


def _on_labels(trees: Ensemble, labels: dict[int, Categories]) -> Ensemble:
    """Each split on an indexer's codes lists those that go left. A null takes the code after the last."""
    nodes = np.flatnonzero(np.isin(trees.feature, list(labels)))
    sets = np.split(trees.set_codes, trees.set_start[1:-1])
    missing_left, (low, high) = trees.missing_left.copy(), trees.blank
    for node in nodes.tolist():
        codes = np.arange(len(labels[trees.feature[node]].labels) + 1, dtype=trees.set_codes.dtype)
        is_left = np.isin(codes, sets[node]) if trees.is_categorical[node] else codes <= trees.threshold[node]
        is_left[trees.blank_is_missing[node] & (low <= codes) & (codes <= high)] = missing_left[node]
        sets[node], missing_left[node] = codes[is_left], is_left[-1]
    is_changed = np.isin(np.arange(len(sets)), nodes)
    return replace(
        trees,
        threshold=np.where(is_changed, 0, trees.threshold),
        missing_left=missing_left,
        blank_is_missing=trees.blank_is_missing & ~is_changed,
        is_categorical=trees.is_categorical | is_changed,
        set_start=np.cumsum([0, *map(len, sets)]),
        set_codes=np.concatenate(sets),
    )
