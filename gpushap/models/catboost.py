"""Imports CatBoost's symmetric, Depthwise and Lossguide trees."""

import functools
from dataclasses import replace
from typing import Any

import catboost
import numpy as np

from gpushap.data.schema import Categories, Schema
from gpushap.models.catboost_json import Json, exported, restored
from gpushap.models.catboost_labels import hashes
from gpushap.models.catboost_statistics import LABEL_OFFSET, label_codes, nan_is_largest, read_lookups
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.forest import Forest, build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.trees import Tree
from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.lookups import Lookup

_BINARY = ("Logloss", "CrossEntropy", "Focal")
_MULTICLASS = ("MultiClass", "MultiClassOneVsAll")
_LINKS: dict[str, Link | None] = {
    **dict.fromkeys([*_BINARY, "MultiLogloss", "MultiCrossEntropy", "MultiClassOneVsAll"], Link("logistic")),
    **dict.fromkeys(["Poisson", "Tweedie"], Link("exp")),
    "MultiClass": Link("softmax"),
    "RMSEWithUncertainty": None,
}
_PREDICTION_TYPES = {"logistic": "Probability", "softmax": "Probability", "exp": "Exponent"}


def read(model: Any) -> Imported:
    document = _document(model)
    if document["features_info"].get("ctrs"):
        raise NotAForest(
            f"This {type(model).__name__} splits on target statistics of its categories, which no tree over "
            "its input columns expresses"
        )
    return _imported(model, document)


def read_with_statistics(model: Any) -> tuple[Forest, list[Lookup]] | None:
    """The unchecked forest of a model that has target statistics, with the lookups that give them."""
    if not model.is_fitted() or not model.get_cat_feature_indices():
        return None
    document = _document(model)
    if not (statistics := document["features_info"].get("ctrs")):
        return None
    schema = _schema(model, document["features_info"])
    hashed = dict.fromkeys(schema.categories, Categories((), "hashed", True, label_codes))
    splits = _Splits(document["features_info"], schema.n_features)
    forest, _ = _forest(
        model, document, replace(schema, dtype="float64", categories=hashed), splits, len(statistics)
    )
    return forest, read_lookups(document, schema.n_features)


def _forest(
    model: Any, document: Json, schema: Schema, splits: "_Splits", n_looked_up: int = 0
) -> tuple[Forest, Any]:
    """With the columns of CatBoost's prediction that it gives."""
    scale, bias = document["scale_and_bias"]
    if "trees" in document:
        trees = [_nested_tree(root, splits, scale) for root in document["trees"]]
    else:
        trees = [_symmetric_tree(stored, splits, scale) for stored in document["oblivious_trees"]]
    n_outputs = np.shape(trees[0].value)[1] if trees else max(len(bias), 1)
    loss = document["model_info"].get("params", {}).get("loss_function", {}).get("type")
    link = _LINKS.get(loss, Link()) if loss else None
    # A class that `classes_count` declares but the training rows lack has no output: CatBoost predicts -inf.
    is_padded = loss in _MULTICLASS and len(model.classes_) > n_outputs
    learnt = (
        np.array(document["model_info"]["class_params"]["class_to_label"], int) if is_padded else slice(None)
    )
    forest = build_forest(
        trees,
        schema,
        np.broadcast_to(bias or 0, n_outputs),
        source=f"This {type(model).__name__}",
        link=link,
        classes=_classes(np.asarray(model.classes_)[learnt].tolist(), loss, n_outputs),
        n_looked_up=n_looked_up,
    )
    return forest, learnt


def _imported(model: Any, document: Json) -> Imported:
    schema, splits = _schema(model, document["features_info"]), _Splits(document["features_info"])
    forest, learnt = _forest(model, document, schema, splits)
    link, n_outputs = forest.link, forest.n_outputs
    oracle = _with_known_labels(document) if splits.codes else model

    def predict(rows: Array, kind: str = "RawFormulaVal") -> Array:
        if schema.categories:
            codes = np.nan_to_num(rows[:, list(schema.categories)]).astype(int)
            rows = rows.astype(object)
            rows[:, list(schema.categories)] = codes.astype(str)
        predicted = catboost.CatBoost.predict(oracle, rows, prediction_type=kind, thread_count=1)
        return predicted.reshape(len(rows), -1)[:, learnt]

    if link is None or link.function == "identity":
        return Imported(forest, predict)
    kind = _PREDICTION_TYPES[link.function]
    return Imported(forest, predict, lambda rows: predict(rows, kind)[:, -n_outputs:])


def _document(model: Any) -> Json:
    source = f"This {type(model).__name__}"
    if not model.is_fitted():
        raise unfitted(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise NotAForest(f"{source} splits on features that it derives from text or embeddings")
    if model.tree_count_ and not model._object._has_leaf_weights_in_model():
        raise NotAForest(f"{source} does not record how many training rows reached each leaf")
    document = exported(model)
    features = [
        *document["features_info"].get("float_features", []),
        *_categorical(document["features_info"]),
    ]
    if any(feature["flat_feature_index"] >= len(features) for feature in features):
        raise NotAForest(f"{source} no longer records all of its columns (drop_unused_features)")
    return document


class _Splits:
    """Turns CatBoost's splits into the fields of a `Tree`. A split that holds sends a row right."""

    def __init__(self, features: Json, first_statistic: int | None = None) -> None:
        """With statistics, a label's code is that of `label_codes`."""
        self.numeric = {feature["feature_index"]: feature for feature in features.get("float_features", [])}
        self.categorical = {feature["feature_index"]: feature for feature in _categorical(features)}
        self.codes = {
            (index, value): code if first_statistic is None else value + LABEL_OFFSET
            for index, feature in self.categorical.items()
            for code, value in enumerate(feature.get("values", []))
        }
        # A split's index counts the numeric borders, the one-hot labels, and then the statistics' borders.
        self._before = sum(len(each.get("borders") or ()) for each in self.numeric.values()) + len(self.codes)
        statistics = enumerate(features.get("ctrs", []), first_statistic or 0)
        self._statistics = [(feature, border) for feature, each in statistics for border in each["borders"]]

    def fields(self, split: Json | None) -> tuple[int, float, bool, int]:
        """The feature, the threshold, whether NaN goes left, and the one-hot code or -1."""
        if split is None:
            return 0, 0, False, -1
        if split["split_type"] == "OneHotFeature":
            index = split["cat_feature_index"]
            return self.categorical[index]["flat_feature_index"], 0, False, self.codes[index, split["value"]]
        if split["split_type"] == "OnlineCtr":
            number, border = self._statistics[split["split_index"] - self._before]
            return number, border, False, -1
        feature = self.numeric[split["float_feature_index"]]
        return feature["flat_feature_index"], split["border"], not nan_is_largest(feature), -1


def _categorical(features: Json) -> list[Json]:
    return features.get("categorical_features", [])


def _tree(left: Array, fields: Array, value: Array, cover: Array) -> Tree:
    """`fields` has a row from `_Splits.fields` for each node, and a right child follows its sibling."""
    feature, threshold, missing_left, code = fields.T
    is_one_hot = code >= 0  # the listed category goes left in a `Tree`, so these children change places
    return Tree(
        left + is_one_hot,
        np.where(left < 0, -1, left + ~is_one_hot),
        feature.astype(int),
        threshold.astype(np.float32),
        value,
        cover,
        missing_left != 0,
        {node: [int(code[node])] for node in np.flatnonzero(is_one_hot).tolist()},
    )


def _symmetric_tree(stored: Json, splits: _Splits, scale: float) -> Tree:
    """Split k is bit k of a leaf's number. As in CatBoost's own SHAP, the last split is the root."""
    levels = [*reversed(stored["splits"] or []), None]
    left, level = _complete_tree(len(levels) - 1)
    covers = [np.array(stored["leaf_weights"], float)]
    while len(covers[0]) > 1:
        covers.insert(0, covers[0][::2] + covers[0][1::2])
    leaves = np.reshape(stored["leaf_values"], (len(covers[-1]), -1)) * scale
    fields = np.array([splits.fields(split) for split in levels], float)[level]
    return _tree(left, fields, np.concatenate([leaves[1:], leaves]), np.concatenate(covers))


@functools.cache
def _complete_tree(depth: int) -> tuple[Array, Array]:
    """Each node's left child and level, in breadth-first order."""
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    return np.where(level < depth, 2 * np.arange(len(level)) + 1, -1), level


def _nested_tree(root: Json, splits: _Splits, scale: float) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        if "split" in node:
            nodes += node["left"], node["right"]
    for node in reversed(nodes):
        if "split" in node:
            node["weight"] = node["left"]["weight"] + node["right"]["weight"]
    any_leaf = nodes[-1]["value"]
    return _tree(
        np.array(left),
        np.array([splits.fields(node.get("split")) for node in nodes], float),
        np.reshape([node.get("value", any_leaf) for node in nodes], (len(nodes), -1)) * scale,
        np.array([node["weight"] for node in nodes], float),
    )


def _schema(model: Any, features: Json) -> Schema:
    names = model.feature_names_
    categories = {
        feature["flat_feature_index"]: Categories(
            tuple(value % 2**32 for value in feature.get("values", [])), "other", True, hashes
        )
        for feature in _categorical(features)
    }
    is_named = all(names) and names != [str(j) for j in range(len(names))]
    return Schema(len(names), tuple(names) if is_named else None, "float32", categories)


def _classes(labels: list[Any], loss: str | None, n_outputs: int) -> list[Any] | None:
    if loss not in (*_BINARY, *_MULTICLASS):
        return None
    count = max(n_outputs, 2)
    return labels if len(labels) == count else list(range(count))


def _with_known_labels(document: Json) -> Any:
    """The same model with the labels "0", "1", ... for its one-hot splits, so that probes can meet them.

    The real labels cannot be recovered from their hashes. This changes `document`.
    """
    features = {feature["feature_index"]: feature for feature in _categorical(document["features_info"])}
    count = max(len(feature.get("values", [])) for feature in features.values())
    signed = np.array(hashes(range(count)), np.uint32).view(np.int32).tolist()
    renamed = {}
    for index, feature in features.items():
        if "values" in feature:
            renamed[index] = dict(zip(feature["values"], signed, strict=False))
            feature["values"] = list(renamed[index].values())
    nodes = [*document.get("trees", [])]
    for node in nodes:
        nodes += [node[side] for side in ("left", "right") if side in node]
    listed = [split for tree in document.get("oblivious_trees", []) for split in tree["splits"] or []]
    for split in listed + [node["split"] for node in nodes if "split" in node]:
        if split["split_type"] == "OneHotFeature":
            split["value"] = renamed[split["cat_feature_index"]][split["value"]]
    return restored(document)
