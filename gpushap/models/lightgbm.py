"""Imports LightGBM's Booster and its scikit-learn wrappers, from the text format.

Unlike `dump_model`, that format keeps infinite thresholds, and needs no Python object for each node.
"""

import re
from typing import Any

import lightgbm
import numpy as np

from gpushap.data.schema import Categories, Schema
from gpushap.models.bitsets import set_bits
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported
from gpushap.models.trees import Tree
from gpushap_kernels.arrays import Array

_ZERO = float(np.float32(1e-35))  # LightGBM reads any value of this size or less as 0
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8  # the bits of `decision_type`


def read(model: Any) -> Imported:
    is_wrapper = not isinstance(model, lightgbm.Booster)
    source = f"This {type(model).__name__}" if is_wrapper else "This LightGBM Booster"
    if is_wrapper and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    if is_wrapper and model.get_params().get("pred_early_stop"):
        raise NotAForest(f"{source} skips trees for some rows (pred_early_stop), so it is not their sum")
    booster = model.booster_ if is_wrapper else model
    # Like `predict`, the text stops at the best round.
    body, _, footer = booster.model_to_string().partition("\nend of trees\n")
    header, *stored = map(_fields, body.split("\nTree="))
    if any(tree.get("is_linear") == "1" for tree in stored):
        raise NotAForest(f"{source} has linear models in its leaves (linear_tree)")
    n_outputs = int(header["num_tree_per_iteration"])
    weight = n_outputs / len(stored) if "average_output" in header and stored else 1.0
    objective = header.get("objective", "custom").split()
    classes, link = _classes(model, objective[0], n_outputs), _link(objective)
    forest = build_forest(
        [_tree(tree, i % n_outputs, weight) for i, tree in enumerate(stored)],
        _schema(header, footer, booster.pandas_categorical or []),
        np.zeros(n_outputs),
        source=source,
        link=None if classes and link == Link() else link,  # with a custom objective, no probabilities
        classes=classes,
        blank=(-_ZERO, _ZERO),
        truncates_categories=True,
    )
    return Imported(forest, lambda rows: booster.predict(rows, raw_score=True) * weight, booster.predict)


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _tree(stored: dict[str, str], output: int, weight: float) -> Tree:
    """Splits come first and leaves after them. LightGBM numbers them apart, leaf i as ~i."""
    n_splits = int(stored["num_leaves"]) - 1
    if not n_splits:
        return Tree([-1], [-1], [0], [0], [float(stored["leaf_value"]) * weight], [1], output=output)

    def numbers(key: str, dtype: Any = np.int64) -> Array:
        return np.fromstring(stored[key], dtype, sep=" ")

    links = np.full((4, 2 * n_splits + 1), [[-1], [-1], [0], [0]])
    for row, key in zip(links, ("left_child", "right_child", "split_feature", "decision_type"), strict=True):
        row[:n_splits] = numbers(key)
    children = links[:2, :n_splits]
    np.add(n_splits, ~children, out=children, where=children < 0)
    left, right, feature, decision = links
    threshold, value = np.zeros((2, len(left)))
    threshold[:n_splits], value[n_splits:] = numbers("threshold", float), numbers("leaf_value", float)
    is_numeric, categories = decision & _CATEGORICAL == 0, {}
    if int(stored["num_cat"]):
        # A categorical split's threshold is the number of its bit set.
        sets = np.split(numbers("cat_threshold", np.uint32), numbers("cat_boundaries")[1:-1])
        categories = {int(node): set_bits(sets[int(threshold[node])]) for node in np.flatnonzero(~is_numeric)}
    # A split that knows no missing value reads NaN as 0.
    has_default = decision & (_ZERO_IS_MISSING | _NAN_IS_MISSING) != 0
    missing_left = is_numeric & np.where(has_default, decision & _DEFAULT_LEFT != 0, threshold >= 0)
    around_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    return Tree(
        left,
        right,
        feature,
        np.where(np.abs(threshold) <= _ZERO, around_zero, threshold),
        value * weight,
        np.concatenate([numbers("internal_count"), numbers("leaf_count")]),
        missing_left,
        categories,
        output,
        is_numeric & (decision & _ZERO_IS_MISSING != 0),
    )


def _link(objective: list[str]) -> Link | None:
    name, options = objective[0], dict(option.partition(":")[::2] for option in objective[1:])
    if "sqrt" in options or name == "cross_entropy_lambda":
        return None
    if name in ("binary", "multiclassova", "cross_entropy"):
        return Link("logistic", float(options.get("sigmoid", 1)))
    if name in ("poisson", "gamma", "tweedie"):
        return Link("exp")
    return Link("softmax") if name == "multiclass" else Link()


def _classes(model: Any, objective: str, n_outputs: int) -> list[Any] | None:
    if isinstance(model, lightgbm.LGBMClassifier):
        return model.classes_.tolist()
    return list(range(max(n_outputs, 2))) if objective in ("binary", "multiclass", "multiclassova") else None


def _schema(header: dict[str, str], footer: str, labels: list[list[Any]]) -> Schema:
    names = header["feature_names"].split(" ")
    is_named = names != [f"Column_{j}" for j in range(len(names))]
    in_order = tuple(Categories(tuple(column)) for column in labels)
    return Schema(
        len(names),
        tuple(names) if is_named else None,
        categories=_place(in_order, header["feature_infos"].split(" "), footer) if labels else {},
        underscores_for_spaces=True,
        rounds_integer_arrays=True,
        reads_category_codes=True,
        categories_in_order=in_order,
    )


def _place(in_order: tuple[Categories, ...], infos: list[str], footer: str) -> dict[int, Categories]:
    """LightGBM keeps the labels of a frame's categorical columns, but not which columns those were."""
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    features = {j for j, info in enumerate(infos) if info != "none" and not info.startswith("[")}
    features |= set(map(int, declared[1].split(","))) if declared else set()
    if len(features) != len(in_order):
        return {}
    placed = dict(zip(sorted(features), in_order, strict=True))
    # A column of plain numbers may be declared categorical, and an ordered category is split as numbers.
    codes = {j: [int(code) for code in re.findall(r"-?\d+", infos[j])] for j in placed if infos[j][0] != "["}
    return (
        placed
        if all(max(seen, default=0) < max(len(placed[j].labels), 1) for j, seen in codes.items())
        else {}
    )
