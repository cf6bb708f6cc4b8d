"""Spark ML's decision trees, random forests and boosted trees, over the slots of their vector."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml import classification, regression

from gpushap.data.schema import Schema
from gpushap.errors import ModelError
from gpushap.models.forest import Forest, build_forest
from gpushap.models.link import Link
from gpushap.models.trees import Tree

Node = dict[str, Any]  # Spark's NodeData

_VOTING = (classification.DecisionTreeClassificationModel, classification.RandomForestClassificationModel)
_BOOSTED = (classification.GBTClassificationModel, regression.GBTRegressionModel)
TREE_MODELS = (
    *_VOTING,
    *_BOOSTED,
    regression.DecisionTreeRegressionModel,
    regression.RandomForestRegressionModel,
)


def forest_of(model: Any) -> Forest:
    members = _from_jvm(model) if hasattr(model._java_obj, "getClass") else _from_files(model)
    weights = model.treeWeights if isinstance(model, _BOOSTED) else [1 / len(members)] * len(members)
    votes, has_margin = isinstance(model, _VOTING), isinstance(model, classification.GBTClassificationModel)
    return build_forest(
        [_tree(nodes, weight, votes) for nodes, weight in zip(members, weights, strict=True)],
        Schema(model.numFeatures),
        np.zeros(model.numClasses if votes else 1),
        source=f"This {type(model).__name__}",
        link=Link("logistic", 2) if has_margin else Link(),
        classes=range(model.numClasses) if votes or has_margin else None,
    )


def _from_jvm(model: Any) -> list[list[Node]]:
    """One call for each tree. Asking for each node's fields would take minutes, and saving a shared disk."""
    from pyspark import SparkContext

    jvm = SparkContext.getOrCreate()._jvm
    jackson = jvm.com.fasterxml.jackson
    mapper = jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
    seen = jackson.annotation.JsonAutoDetect.Visibility
    mapper.setVisibility(jackson.annotation.PropertyAccessor.ALL, seen.NONE)  # a leaf's getSplit would throw
    mapper.setVisibility(jackson.annotation.PropertyAccessor.FIELD, seen.ANY)
    records = getattr(
        getattr(jvm.org.apache.spark.ml.tree, "DecisionTreeModelReadWrite$NodeData$"), "MODULE$"
    )
    trees = model._java_obj.trees() if hasattr(type(model), "trees") else [model._java_obj]
    return [json.loads(mapper.writeValueAsString(records.build(tree.rootNode(), 0)._1())) for tree in trees]


def _from_files(model: Any) -> list[list[Node]]:
    """Over Spark Connect, only saving gives the nodes."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model").as_uri())
        if not (data := Path(folder, "model", "data")).is_dir():
            raise ModelError(
                f"the Spark Connect server saved the model in {folder}, but on a disk that this machine "
                "does not see: set TMPDIR to a folder that they share"
            )
        members = defaultdict(list)
        for line in pq.read_table(data).to_pylist():
            members[line.get("treeID", 0)].append(line.get("nodeData", line))
    return [members[number] for number in sorted(members)]


def _tree(nodes: list[Node], weight: float, votes: bool) -> Tree:
    nodes = sorted(nodes, key=lambda node: node["id"])
    left, right, prediction, statistics = (
        np.array([node[name] for node in nodes])
        for name in ("leftChild", "rightChild", "prediction", "impurityStats")
    )
    cover = statistics.sum(axis=1) if votes else statistics[:, 0]
    threshold, categories = np.zeros(len(nodes)), {}
    for at in np.flatnonzero(left >= 0).tolist():
        listed, count = (nodes[at]["split"][name] for name in ("leftCategoriesOrThreshold", "numCategories"))
        if count < 0:
            threshold[at] = listed[0]
        elif len(listed) <= count // 2:
            categories[at] = np.array(listed, np.int64)
        else:  # Spark tests for the smaller side, so a value that is no category goes to the larger
            categories[at] = np.setdiff1d(np.arange(count), listed)
            left[at], right[at] = right[at], left[at]
    value = statistics / np.where(cover > 0, cover, 1)[:, None] if votes else prediction
    feature = [node["split"]["featureIndex"] for node in nodes]
    return Tree(left, right, feature, threshold, weight * value, cover, categories=categories)
