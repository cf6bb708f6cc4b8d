"""Imports XGBoost's Booster and its scikit-learn wrappers."""

import functools
import itertools
import json
from typing import Any

import numpy as np
import xgboost

from gpushap.data.schema import Categories, Schema
from gpushap.errors import ModelError
from gpushap.models import ubjson
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.trees import Tree
from gpushap_kernels.arrays import Array

_LINKS: dict[str, Link | None] = {
    **dict.fromkeys(["binary:logistic", "binary:logitraw", "reg:logistic"], Link("logistic")),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], Link("softmax")),
    **dict.fromkeys(
        ["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], Link("exp")
    ),
    "binary:hinge": None,
}
_PREDICTED_WITHOUT_LINK = ("multi:softmax", "binary:logitraw")  # a Booster gives labels, or the margin
_VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
_UNSIGNED = (10, 12, 14, 16)  # the types of integer labels that UBJSON can only store as signed


def read(model: Any) -> Imported:
    is_wrapper = not isinstance(model, xgboost.Booster)
    source = f"This {type(model).__name__}" if is_wrapper else "This XGBoost Booster"
    if _VERSION < (2, 0):
        raise ModelError(
            f"gpushap needs XGBoost 2.0 or newer, and this is {xgboost.__version__}: "
            "a newer one opens the models that it saves as JSON"
        )
    if is_wrapper and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = model.get_booster() if is_wrapper else model
    try:
        document = ubjson.loads(booster.save_raw("ubj"))
    except xgboost.core.XGBoostError as error:
        raise unfitted(model) from error
    learner = document["learner"]
    boosting = learner["gradient_booster"]
    if boosting["name"] == "gblinear":
        raise NotAForest(f"{source} is linear (booster='gblinear') and has no trees")
    stored = boosting.get("gbtree", boosting)["model"]
    # After early stopping a wrapper predicts with the best round, and a Booster with all.
    best = int(learner["attributes"].get("best_iteration", -1)) + 1 if is_wrapper else 0
    n_trees = stored["iteration_indptr"][best or -1]
    weights = boosting.get("weight_drop", stored.get("weight_drop", np.ones(n_trees)))
    missing = float(np.float32(model.missing if is_wrapper else _stored_missing(learner)))
    trees = [
        _tree(stored["trees"][i], stored["tree_info"][i], weights[i], not np.isnan(missing))
        for i in range(n_trees)
    ]
    objective, schema = learner["objective"]["name"], _schema(learner, stored)

    def predict(
        rows: Array, rounds: tuple[int, int] = (0, best), base_margin: Any = None, **options: Any
    ) -> Array:
        # A DMatrix suits a booster on any device, and dart honours `base_margin` only through one.
        data = xgboost.DMatrix(rows, missing=missing, base_margin=base_margin, nthread=1)
        return booster.predict(data, iteration_range=rounds, validate_features=False, **options)

    raw = functools.partial(predict, output_margin=True)
    # Each objective has its own way from `base_score` to a margin, so ask for the margin of no rounds.
    end = booster.num_boosted_rounds()
    intercept = raw(np.zeros((1, schema.n_features), np.float32), rounds=(end, end)).ravel()
    forest = build_forest(
        trees,
        schema,
        intercept,
        source=source,
        link=_LINKS.get(objective, Link()),
        classes=_classes(model, objective, len(intercept)),
        offset_replaces_intercept=True,
        blank=(missing, missing),
    )
    return Imported(
        forest,
        raw,
        prediction=None if objective in _PREDICTED_WITHOUT_LINK else predict,
        tree_sum=lambda rows: raw(rows, base_margin=np.zeros((len(rows), forest.n_outputs))),
    )


def _stored_missing(learner: dict[str, Any]) -> float:
    """Before XGBoost 2.0, a wrapper's file kept its `missing`."""
    missing = json.loads(learner["attributes"].get("scikit_learn", "{}")).get("missing")
    return np.nan if missing is None else missing


def predicts_without_link(model: Any) -> str | None:
    """The objective, if it is one whose `predict` gives labels or the margin."""
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    return objective if objective in _PREDICTED_WITHOUT_LINK else None


def _tree(stored: dict[str, Any], output: int, weight: float, has_marker: bool) -> Tree:
    left, right, conditions = stored["left_children"], stored["right_children"], stored["split_conditions"]
    value = conditions
    if (width := int(stored["tree_param"]["size_leaf_vector"])) > 1:
        if "leaf_weights" not in stored:
            raise ModelError("gpushap needs XGBoost 3.2 or newer to read trees with vector leaves")
        # The right child of a vector leaf is its row of `leaf_weights`.
        value = stored["leaf_weights"].reshape(-1, width)[np.where(left < 0, right, 0)]
        right = np.where(left < 0, -1, right)
    missing_left, categories = stored["default_left"] != 0, {}
    if len(nodes := stored["categories_nodes"]):
        spans = zip(nodes.tolist(), stored["categories_segments"], stored["categories_sizes"], strict=True)
        categories = {node: stored["categories"][start : start + size] for node, start, size in spans}
        swap = stored["split_type"] == 1  # XGBoost lists the categories that go right
        left, right, missing_left = (
            np.where(swap, right, left),
            np.where(swap, left, right),
            missing_left ^ swap,
        )
    return Tree(
        left,
        right,
        stored["split_indices"],
        np.nextafter(conditions, -np.inf),  # x < t in float32
        np.multiply(value, weight, dtype=np.float64),
        stored["sum_hessian"],
        missing_left,
        categories,
        output,
        has_marker,
    )


def _classes(model: Any, objective: str, n_outputs: int) -> list[Any] | None:
    if objective.startswith("multi:"):
        count = n_outputs
    elif n_outputs == 1 and (objective.startswith("binary:") or hasattr(model, "predict_proba")):
        count = 2
    else:
        return None
    return list(range(count))


def _schema(learner: dict[str, Any], stored: dict[str, Any]) -> Schema:
    encodings = stored.get("cats", {}).get("enc", [])
    return Schema(
        int(learner["learner_model_param"]["num_feature"]),
        tuple(learner["feature_names"]) or None,
        "float32",
        {j: Categories(labels, "error") for j, labels in enumerate(map(_labels, encodings)) if labels},
        absent_is_missing=True,
        reads_category_codes=True,
    )


def _labels(encoding: dict[str, Any]) -> tuple[Any, ...]:
    if "offsets" not in encoding:
        values = encoding["values"]
        return tuple(
            (values.astype(f"u{values.itemsize}") if encoding["type"] in _UNSIGNED else values).tolist()
        )
    text = encoding["values"].tobytes()
    if not text.isascii() and _VERSION < (3, 3):  # cut in the wrong places, they may still decode
        return ()
    try:
        return tuple(text[a:b].decode() for a, b in itertools.pairwise(encoding["offsets"]))
    except UnicodeDecodeError:
        return ()  # XGBoost 3.1 and 3.2 count characters as bytes, and so lose labels that are not ASCII
