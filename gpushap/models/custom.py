"""How another library hands its own tree model to gpushap."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpushap.data.schema import Categories, Schema
from gpushap.errors import ModelError
from gpushap.models.forest import Forest, build_forest
from gpushap.models.link import Link
from gpushap.models.self_check import Imported, checked
from gpushap.models.trees import Tree
from gpushap.validation import require_choice


def forest_from_trees(
    trees: Iterable[Tree],
    features: int | Sequence[str],
    *,
    intercept: ArrayLike = 0.0,
    link: Literal["identity", "logistic", "softmax", "exp"] = "identity",
    categories: Mapping[int | str, Sequence[Hashable]] | None = None,
    dtype: Literal["float32", "float64"] = "float64",
    classes: Sequence[Hashable] | None = None,
    output_names: Sequence[str] | None = None,
    predict: Callable[[Any], ArrayLike] | None = None,
) -> Forest:
    """A model for any explainer, whose raw output is `intercept` plus the sum of the trees.

    Args:
        trees: The trees. Their arrays are checked and copied.
        features: The features' names, or their number if they have none.
        intercept: One number, or one for each output.
        link: Turns the raw output into the prediction.
        categories: The labels of each categorical feature, in the order of their codes. A frame's column
            holds labels, of which unlisted ones count as missing; an array's holds codes.
        dtype: What values are rounded to before they meet a threshold.
        classes: A classifier's labels: one for each output, or two for one output.
        output_names: By default the classes, or the outputs' numbers.
        predict: The source model's raw output for a matrix of values and codes, with NaN for a missing
            one. If given, the forest must agree with it on rows on and beside the thresholds.
    """
    require_choice("link", link, ("identity", "logistic", "softmax", "exp"))
    require_choice("dtype", dtype, ("float32", "float64"))
    listed = list(trees) if isinstance(trees, Iterable) else []
    if not listed or not all(isinstance(tree, Tree) for tree in listed):
        raise ModelError("`trees` must be a list of one or more gpushap.Tree")
    if any(tree.blank_is_missing is not False for tree in listed):
        raise ModelError("`blank_is_missing` serves the built-in importers: here only NaN is missing")
    constant = _intercept(intercept, listed)
    if link == "softmax" and constant.size < 2:
        raise ModelError("link='softmax' needs several outputs; for one, use link='logistic'")
    if classes is not None and len(classes) != max(constant.size, 2):
        raise ModelError(
            f"The forest has {constant.size} output(s), which cannot stand for {len(classes)} classes"
        )
    count, names = _features(features)
    forest = build_forest(
        listed,
        Schema(count, names, dtype, _categories(categories or {}, count, names or ())),
        constant,
        source="The forest",
        link=Link(link),
        classes=classes,
        output_names=None if output_names is None else [str(name) for name in output_names],
    )
    _require_labels(forest)
    return forest if predict is None else checked(Imported(forest, predict))


def _intercept(intercept: ArrayLike, trees: list[Tree]) -> Any:
    """One number stands for all the outputs that the trees have."""
    try:
        constant = np.asarray(intercept, np.float64)
        outputs = max(tree.output + math.prod(np.shape(tree.value)[1:]) for tree in trees)
        return constant if constant.ndim else np.full(max(outputs, 1), constant)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"`intercept` and each tree's `value` and `output` must be numeric: {error}"
        ) from None


def _features(features: Any) -> tuple[int, tuple[str, ...] | None]:
    if isinstance(features, numbers.Integral) and int(features) > 0:
        return int(features), None
    names = (
        tuple(map(str, features)) if isinstance(features, Iterable) and not isinstance(features, str) else ()
    )
    if not names or len(set(names)) < len(names):
        raise ModelError("`features` must be a positive number or a list of distinct names")
    return len(names), names


def _categories(
    labels: Mapping[int | str, Sequence[Hashable]], count: int, names: tuple[str, ...]
) -> dict[int, Categories]:
    categories = {}
    for feature, listed in labels.items():
        number = names.index(feature) if isinstance(feature, str) and feature in names else feature
        if isinstance(number, str) or number not in range(count):
            raise ModelError(f"`categories` has labels for {feature!r}, which is not a feature")
        if isinstance(listed, str) or len(set(listed)) < len(listed):
            raise ModelError(f"the labels of feature {feature!r} must be a list without repeats")
        categories[int(number)] = Categories(tuple(listed))
    return categories


def _require_labels(forest: Forest) -> None:
    feature = np.repeat(forest.trees.feature, np.diff(forest.trees.set_start))
    for number, categories in forest.schema.categories.items():
        if (code := forest.trees.set_codes[feature == number].max(initial=-1)) >= len(categories.labels):
            raise ModelError(f"A split lists the code {code} for feature {number}, which has no label for it")
