"""Reads a CalibratedClassifierCV, as the scikit-learn that is installed would evaluate it.

Before 1.10, it calibrates a member's decision_function or, failing that, its probabilities as they are. From
then on it prefers the probabilities, and but for isotonic regression it clips them and takes their logits.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from gpushap.models.blends import Chain, Clip, Logarithm, Logit, Part, Polyline, Pool, Shares, affine
from gpushap.models.composite import Composite, pooled
from gpushap.models.link import Function, Link
from gpushap.models.outputs import library_of
from gpushap.models.shells import core_of, kind_of
from gpushap.models.sklearn.members import Read, decision, every_class, last_class, mean_raw, refusal

_ADDED = 1e-12  # to probabilities that are not clipped, by temperature scaling
_NOISE = 1e-13  # in a sum of leaves that should be exactly 1


def read_calibrated(model: Any, read: Read) -> Composite:
    folds = [_fold(model, fold, read(fold.estimator)) for fold in model.calibrated_classifiers_]
    if len(folds) == 1:
        return folds[0].named(model.classes_)
    whole = pooled([(fold, np.eye(fold.n_outputs) / len(folds)) for fold in folds])
    return mean_raw(whole, folds).named(model.classes_)


def _fold(model: Any, fold: Any, member: Composite) -> Composite:
    classes, known, estimator = list(fold.classes), list(fold.estimator.classes_), fold.estimator
    takes_logits = hasattr(sys.modules["sklearn.calibration"], "_ensure_logits")
    decides = hasattr(estimator, "decision_function") and not (
        takes_logits and hasattr(estimator, "predict_proba")
    )
    dtype = np.float32 if library_of(type(core_of(estimator))) == "xgboost" else np.float64
    margin = float(np.finfo(dtype).eps) * (takes_logits and not decides and fold.method != "isotonic")
    if decides:
        member = decision(model, member)
    elif len(classes) == 2 and fold.method != "temperature" and member.n_outputs == 2:
        last = pooled([(member, last_class(member))])
        member = replace(last, has_raw=member.has_raw, raw=member.as_raw())
    member = replace(member, decides=False)
    if (
        margin
        and isinstance(member.link, Link)
        and member.link.function == "logistic"
        and member.n_outputs == 1
    ):
        bound = np.log((1 - margin) / margin)  # the logit undoes the link
        member, margin = (
            replace(member, link=Chain(Link("identity", member.link.scale), Clip(-bound, bound))),
            0.0,
        )
        if fold.method == "temperature":
            return member.then(Link("logistic", float(fold.calibrators[0].beta_)))
    if fold.method == "temperature" and len(known) == len(classes):
        return _tempered(member, float(fold.calibrators[0].beta_), decides, margin)
    if fold.method not in ("sigmoid", "isotonic") or len(fold.calibrators) != member.n_outputs:
        raise refusal(model, f"gpushap does not know its calibration ({fold.method})")
    curves = [_curve(calibrator) for calibrator in fold.calibrators]
    if margin:
        curves = [Chain(Logit(margin, _NOISE * (member.link == Link())), curve) for curve in curves]
    if len(classes) == 2:
        return member.then(curves[0])
    return member.then(_each(curves, np.eye(len(classes))[[classes.index(label) for label in known]])).then(
        Shares()
    )


def _each(curves: list[Function], places: Any) -> Pool:
    """A curve for each output, which goes to its place."""
    parts = (Part(curve, 1, place[None]) for curve, place in zip(curves, places, strict=True))
    return Pool(tuple(parts), np.zeros(places.shape[1]))


def _curve(calibrator: Any) -> Function:
    if kind_of(calibrator) == "IsotonicRegression":
        return Polyline(calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float))
    line = affine(np.array([[calibrator.a_]], float), np.array([calibrator.b_], float))
    return Chain(line, Link("logistic", -1.0))


def _tempered(member: Composite, beta: float, decides: bool, margin: float) -> Composite:
    link, is_single = member.link, member.n_outputs == 1
    if decides:
        return member.then(Link("logistic", 2 * beta) if is_single else Link("softmax", beta))
    if not margin and isinstance(link, Link) and link.function == ("logistic" if is_single else "softmax"):
        return replace(member, link=replace(link, scale=link.scale * beta))
    whole = member.then(affine(*every_class(member))) if is_single else member
    if margin:
        whole = whole.then(_each([Clip(margin, 1 - margin)] * whole.n_outputs, np.eye(whole.n_outputs)))
    whole = whole.then(Logarithm(0.0 if margin else _ADDED)).then(Link("softmax", beta))
    return whole.then(affine(last_class(whole), np.zeros(1))) if whole.n_outputs == 2 else whole
