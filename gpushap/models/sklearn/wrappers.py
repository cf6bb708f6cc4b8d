"""scikit-learn's meta-estimators that add up, or link, the outputs of their members."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpushap.models.blends import Shares
from gpushap.models.composite import Composite, pooled, side_by_side, with_raw
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.link import Link
from gpushap.models.scale_names import raw_scale
from gpushap.models.shells import kind_of
from gpushap.models.sklearn.calibration import read_calibrated
from gpushap.models.sklearn.members import Read, decision, every_class, last_class, mean_raw, refusal
from gpushap.models.stages import Subset
from gpushap_kernels.arrays import Array

_TREES = ("DecisionTreeRegressor", "DecisionTreeClassifier", "ExtraTreeRegressor", "ExtraTreeClassifier")
_AFFINE = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def _mean(model: Any, members: Sequence[Composite], weights: Any = None) -> Composite:
    """Of predictions, or of the probabilities of classes that the members know by their numbers."""
    shares = np.ones(len(members)) if weights is None else np.asarray(weights, float)
    shares, classes = shares / shares.sum(), getattr(model, "classes_", None)
    if classes is None:
        return pooled([(m, w * np.eye(m.n_outputs)) for m, w in zip(members, shares, strict=True)])
    is_single = len(classes) == 2 and any(member.n_outputs < len(member.classes or ()) for member in members)
    parts, bias = [], np.zeros(len(classes))
    for member, share in zip(members, shares, strict=True):
        is_whole = len(member.classes or ()) == len(classes)
        known = np.eye(len(classes))[slice(None) if is_whole else np.array(member.classes, np.intp)] * share
        matrix, constant = every_class(member)
        parts.append((member, (matrix @ known)[:, int(is_single) :]))
        bias += constant @ known
    return pooled(parts, bias[int(is_single) :]).named(classes)


def _vote(model: Any, read: Read) -> Composite:
    if getattr(model, "voting", "soft") != "soft":
        raise refusal(model, "it counts votes (voting='hard')")
    weights = model.weights
    if weights is not None:
        weights = [w for (_, member), w in zip(model.estimators, weights, strict=True) if member != "drop"]
    return _mean(model, [read(member) for member in model.estimators_], weights)


def _holds_single_trees(model: Any) -> bool:
    """Which have no categories of their own."""
    return all(
        kind_of(tree) in _TREES and getattr(tree, "_preprocessor", None) is None for tree in model.estimators_
    )


def _of_trees(model: Any, values: Sequence[Array]) -> Composite:
    """There may be hundreds, so they are read in one go."""
    from gpushap.models.sklearn.forests import of_members

    return Composite.of(of_members(model, values)).named(getattr(model, "classes_", None))


def _bag(model: Any, read: Read) -> Composite:
    if _holds_single_trees(model):
        values = [
            tree.tree_.value.reshape(tree.tree_.node_count, -1) / len(model.estimators_)
            for tree in model.estimators_
        ]
        if hasattr(model, "classes_"):  # of which a tree may not have met all
            known = (np.eye(len(model.classes_))[tree.classes_] for tree in model.estimators_)
            values = [value @ own for value, own in zip(values, known, strict=True)]
        return _of_trees(model, values)
    subsets = (Subset(model.n_features_in_, np.asarray(columns)) for columns in model.estimators_features_)
    members = [read(member).behind(subset) for member, subset in zip(model.estimators_, subsets, strict=True)]
    whole = _mean(model, members)
    decides = hasattr(model, "decision_function") and all(member.decides for member in members)
    whole = mean_raw(whole, members) if decides else whole
    return replace(whole, decides=decides and whole.has_raw)


def _ada_boost(model: Any, read: Read) -> Composite:
    """SAMME: a tree gives its weight to the class that it predicts, and takes as much from the others."""
    if (count := len(model.classes_)) < 2 or not _holds_single_trees(model):
        raise refusal(model, "it counts the votes of members that are not single trees")
    scores = np.array([[-2.0], [2.0]]) if count == 2 else (count * np.eye(count) - 1) / (count - 1)
    shares = model.estimator_weights_ / model.estimator_weights_.sum()
    values = [
        scores[tree.tree_.value[:, 0].argmax(axis=1)] * share
        for tree, share in zip(model.estimators_, shares, strict=False)  # it may have stopped early
    ]
    link = Link("logistic") if count == 2 else Link("softmax", 1 / (count - 1))
    return replace(
        _of_trees(model, values), link=link, decides=True, scale="log-odds" if count == 2 else "raw"
    ).named(model.classes_)


def _stack(model: Any, read: Read) -> Composite:
    if model.passthrough or not is_linear_model(model.final_estimator_):
        raise refusal(model, "its final estimator is not a linear model of just the members' predictions")
    classes, final, parts = getattr(model, "classes_", None), import_linear(model.final_estimator_), []
    for estimator, method in zip(model.estimators_, model.stack_method_, strict=True):
        member = read(estimator)
        if method == "decision_function":
            member = decision(model, member)
        elif classes is not None and (method == "predict" or member.classes is None):
            raise refusal(model, "it stacks predicted classes, or several targets")
        is_last = method == "predict_proba" and len(member.classes or ()) == 2
        parts.append((member, last_class(member) if is_last else np.eye(member.n_outputs)))
    slopes = np.split(final.weights[0], np.cumsum([taken.shape[1] for _, taken in parts])[:-1])
    whole = pooled([(m, taken @ w) for (m, taken), w in zip(parts, slopes, strict=True)], final.biases[0])
    whole = whole if final.link == Link() else whole.then(final.link)
    return replace(whole, decides=classes is not None and whole.has_raw, scale=raw_scale(final)).named(
        classes
    )


def _beside(members: Sequence[Composite], taken: Sequence[Array], bias: Any = 0.0) -> Composite:
    """Each member's prediction times its matrix, side by side, and their raw outputs likewise."""
    places = side_by_side([matrix.shape[1] for matrix in taken])
    whole = pooled([(m, own @ place) for m, own, place in zip(members, taken, places, strict=True)], bias)
    return with_raw(whole, members, side_by_side([member.as_raw().n_outputs for member in members]))


def _each_target(model: Any, read: Read) -> Composite:
    members = [read(member) for member in model.estimators_]
    if kind_of(model) == "MultiOutputRegressor":
        return _beside(members, [np.eye(member.n_outputs) for member in members])
    matrices, constants = zip(*map(every_class, members), strict=True)
    names = (f"{k}: {label}" for k, member in enumerate(members) for label in member.classes or ())
    return replace(_beside(members, matrices, np.concatenate(constants)), output_names=tuple(names))


def _each_class(model: Any, read: Read) -> Composite:
    members = [read(member) for member in model.estimators_]
    if len(members) == 1:
        return members[0].named(model.classes_)
    whole = _beside(members, [last_class(member) for member in members])
    whole = whole if model.multilabel_ else whole.then(Shares())
    return replace(whole, decides=all(member.decides for member in members)).named(model.classes_)


def _scaled_target(model: Any, read: Read) -> Composite:
    if not _is_affine(model.transformer_):
        raise refusal(model, "it transforms its target by more than a change of scale")
    member = read(model.regressor_)
    size = 2.0**40  # so that the constant does not drown the slope
    constant, far = np.asarray(
        model.transformer_.inverse_transform(np.outer([0, size], np.ones(member.n_outputs)))
    )
    return pooled([(member, np.diag((far - constant) / size))], constant)


def _is_affine(step: Any) -> bool:
    if kind_of(step) == "Pipeline":
        return all(_is_affine(inner) for _, inner in step.steps)
    return kind_of(step) in _AFFINE or (kind_of(step) == "FunctionTransformer" and step.inverse_func is None)


READERS: dict[str | None, Callable[[Any, Read], Composite]] = {
    **dict.fromkeys(["VotingRegressor", "VotingClassifier"], _vote),
    **dict.fromkeys(["BaggingRegressor", "BaggingClassifier"], _bag),
    **dict.fromkeys(["StackingRegressor", "StackingClassifier"], _stack),
    **dict.fromkeys(["MultiOutputRegressor", "MultiOutputClassifier"], _each_target),
    "AdaBoostClassifier": _ada_boost,
    "OneVsRestClassifier": _each_class,
    "TransformedTargetRegressor": _scaled_target,
    "CalibratedClassifierCV": read_calibrated,
}
