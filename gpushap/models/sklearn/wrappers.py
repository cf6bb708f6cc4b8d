"""scikit-learn's meta-estimators that add up, or link, the outputs of their members."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from gpushap.models.blends import Chain, Logarithm, Part, Polyline, Pool, Shares, affine
from gpushap.models.composite import Composite, pooled, side_by_side, with_raw
from gpushap.models.errors import NotAForest
from gpushap.models.linear import import_linear, is_linear_model
from gpushap.models.link import Function, Link
from gpushap.models.scale_names import raw_scale
from gpushap.models.shells import kind_of
from gpushap.models.stages import Subset
from gpushap_kernels.arrays import Array

Read: TypeAlias = Callable[[Any], Composite]  # for a member. What it gives has a link.
_TREES = ("DecisionTreeRegressor", "DecisionTreeClassifier", "ExtraTreeRegressor", "ExtraTreeClassifier")
_AFFINE = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_SMALLEST_PROBABILITY = 1e-12  # which temperature scaling adds before it takes logarithms


def _refusal(model: Any, cause: str) -> NotAForest:
    return NotAForest(f"This {type(model).__name__} is not a sum of trees: {cause}")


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
        matrix, constant = _every_class(member)
        parts.append((member, (matrix @ known)[:, int(is_single) :]))
        bias += constant @ known
    return pooled(parts, bias[int(is_single) :]).named(classes)


def _every_class(member: Composite) -> tuple[Array, Array]:
    """The matrix and the constant that turn a classifier's prediction into a probability for each class."""
    if member.classes is None:
        raise NotAForest("This model holds a classifier of several targets")
    if member.n_outputs == len(member.classes):
        return np.eye(member.n_outputs), np.zeros(member.n_outputs)
    return np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])


def _last_class(member: Composite) -> Array:
    return np.eye(member.n_outputs)[:, -1:]


def _decision(model: Any, member: Composite) -> Composite:
    if not member.decides:
        raise _refusal(model, "it uses a decision_function that is not a member's raw output")
    return member.as_raw()


def _mean_raw(whole: Composite, members: Sequence[Composite]) -> Composite:
    width, *others = {member.as_raw().n_outputs for member in members}
    return whole if others else with_raw(whole, members, [np.eye(width) / len(members)] * len(members))


def _vote(model: Any, read: Read) -> Composite:
    if getattr(model, "voting", "soft") != "soft":
        raise _refusal(model, "it counts votes (voting='hard')")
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
    whole = _mean_raw(whole, members) if decides else whole
    return replace(whole, decides=decides and whole.has_raw)


def _ada_boost(model: Any, read: Read) -> Composite:
    """SAMME: a tree gives its weight to the class that it predicts, and takes as much from the others."""
    if (count := len(model.classes_)) < 2 or not _holds_single_trees(model):
        raise _refusal(model, "it counts the votes of members that are not single trees")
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
        raise _refusal(model, "its final estimator is not a linear model of just the members' predictions")
    classes, final, parts = getattr(model, "classes_", None), import_linear(model.final_estimator_), []
    for estimator, method in zip(model.estimators_, model.stack_method_, strict=True):
        member = read(estimator)
        if method == "decision_function":
            member = _decision(model, member)
        elif classes is not None and (method == "predict" or member.classes is None):
            raise _refusal(model, "it stacks predicted classes, or several targets")
        is_last = method == "predict_proba" and len(member.classes or ()) == 2
        parts.append((member, _last_class(member) if is_last else np.eye(member.n_outputs)))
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
    matrices, constants = zip(*map(_every_class, members), strict=True)
    names = (f"{k}: {label}" for k, member in enumerate(members) for label in member.classes or ())
    return replace(_beside(members, matrices, np.concatenate(constants)), output_names=tuple(names))


def _each_class(model: Any, read: Read) -> Composite:
    members = [read(member) for member in model.estimators_]
    if len(members) == 1:
        return members[0].named(model.classes_)
    whole = _beside(members, [_last_class(member) for member in members])
    whole = whole if model.multilabel_ else whole.then(Shares())
    return replace(whole, decides=all(member.decides for member in members)).named(model.classes_)


def _scaled_target(model: Any, read: Read) -> Composite:
    if not _is_affine(model.transformer_):
        raise _refusal(model, "it transforms its target by more than a change of scale")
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


def _calibrated(model: Any, read: Read) -> Composite:
    folds = [_fold(model, fold, read(fold.estimator)) for fold in model.calibrated_classifiers_]
    if len(folds) == 1:
        return folds[0].named(model.classes_)
    whole = pooled([(fold, np.eye(fold.n_outputs) / len(folds)) for fold in folds])
    return _mean_raw(whole, folds).named(model.classes_)


def _fold(model: Any, fold: Any, member: Composite) -> Composite:
    """It calibrates the member's decision_function or, if that has none, its probabilities."""
    classes, known = list(fold.classes), list(fold.estimator.classes_)
    if decides := hasattr(fold.estimator, "decision_function"):
        member = _decision(model, member)
    elif len(classes) == 2 and fold.method != "temperature" and member.n_outputs == 2:
        last = pooled([(member, _last_class(member))])
        member = replace(last, has_raw=member.has_raw, raw=member.as_raw())
    member = replace(member, decides=False)
    if fold.method == "temperature" and len(known) == len(classes):
        return _tempered(member, float(fold.calibrators[0].beta_), decides)
    if fold.method not in ("sigmoid", "isotonic") or len(fold.calibrators) != member.n_outputs:
        raise _refusal(model, f"gpushap does not know its calibration ({fold.method})")
    curves = [_curve(calibrator) for calibrator in fold.calibrators]
    if len(classes) == 2:
        return member.then(curves[0])
    places = np.eye(len(classes))[[classes.index(label) for label in known], None]
    parts = tuple(Part(curve, 1, place) for curve, place in zip(curves, places, strict=False))
    return member.then(Pool(parts, np.zeros(len(classes)))).then(Shares())


def _curve(calibrator: Any) -> Function:
    if kind_of(calibrator) == "IsotonicRegression":
        return Polyline(calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float))
    return Chain(
        affine(np.array([[calibrator.a_]], float), np.array([calibrator.b_], float)), Link("logistic", -1.0)
    )


def _tempered(member: Composite, beta: float, decides: bool) -> Composite:
    link, is_single = member.link, member.n_outputs == 1
    if decides:
        return member.then(Link("logistic", 2 * beta) if is_single else Link("softmax", beta))
    if isinstance(link, Link) and link.function == ("logistic" if is_single else "softmax"):
        return replace(member, link=replace(link, scale=link.scale * beta))
    both = member.then(affine(*_every_class(member))) if is_single else member
    whole = both.then(Logarithm(_SMALLEST_PROBABILITY)).then(Link("softmax", beta))
    return whole.then(affine(_last_class(whole), np.zeros(1))) if whole.n_outputs == 2 else whole


READERS: dict[str | None, Callable[[Any, Read], Composite]] = {
    **dict.fromkeys(["VotingRegressor", "VotingClassifier"], _vote),
    **dict.fromkeys(["BaggingRegressor", "BaggingClassifier"], _bag),
    **dict.fromkeys(["StackingRegressor", "StackingClassifier"], _stack),
    **dict.fromkeys(["MultiOutputRegressor", "MultiOutputClassifier"], _each_target),
    "AdaBoostClassifier": _ada_boost,
    "OneVsRestClassifier": _each_class,
    "TransformedTargetRegressor": _scaled_target,
    "CalibratedClassifierCV": _calibrated,
}
