"""Explains a forest on the scale of its prediction or its loss, by the mix that `models.link` describes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.table import Table
from gpushap.errors import InputError
from gpushap.models.forest import Forest
from gpushap.models.link import Function, Link, log_softmax, softmax_mean
from gpushap.runtime.arrays import on_host
from gpushap.validation import require_choice
from gpushap_kernels.arrays import AnyArray, Array

_CLOSE = 1e-5  # a secant this short is its tangent to 1e-11, and dividing by less would lose more


@dataclass(frozen=True)
class Scale:
    """Raw outputs and targets have a last axis of outputs, and their other axes broadcast."""

    link: Function  # a `Link`, for a loss
    is_loss: bool

    def n_outputs(self, n_raw: int) -> int:
        return 1 if self.is_loss and self.link.function == "softmax" else self.link.n_outputs(n_raw)

    def output(self, raw: Array, target: Array | None) -> Array:
        if target is None or not isinstance(self.link, Link):
            return self.link(raw)
        f = raw * self.link.scale
        if self.link.function == "softmax":
            return -(target * log_softmax(f, np)).sum(axis=-1, keepdims=True)
        if self.link.function == "logistic":
            return target * np.logaddexp(0, -f) + (1 - target) * np.logaddexp(0, f)
        return (f - target) ** 2

    def mixing(self, own: AnyArray, other: AnyArray, target: AnyArray | None, xp: Any) -> AnyArray:
        """The mix, with the last axes (raw outputs, outputs)."""
        if target is None or not isinstance(self.link, Link):
            return self.link.mixing(own, other, xp)
        a, b = own * self.link.scale, other * self.link.scale
        if self.link.function == "softmax":
            mean = softmax_mean(a, b, xp)
            return self.link.scale * (mean / mean.sum(axis=-1, keepdims=True) - target)[..., None]
        if self.link.function == "identity":
            slope = a + b - 2 * target
        else:
            close = xp.abs(a - b) < _CLOSE
            secant = (xp.logaddexp(0, a) - xp.logaddexp(0, b)) / xp.where(close, 1, a - b)
            slope = xp.where(close, Link("logistic")((a + b) / 2, xp), secant) - target
        return self.link.scale * slope[..., None] * xp.eye(a.shape[-1])


def choose_scale(forest: Forest, model_output: str) -> Scale | None:
    """None if the output that is asked for is the raw one."""
    require_choice("model_output", model_output, ("auto", "raw", "probability", "response", "log_loss"))
    if model_output in ("auto", "raw"):
        return None
    link, refusal = forest.link, f'model_output="{model_output}" cannot be used with {forest.source}'
    if link is None:
        raise InputError(f"{refusal}: its prediction is not a known function of its raw output")
    has_odds = link.function in ("logistic", "softmax")
    if model_output == "log_loss":
        if link.function in ("exp", "blend"):
            raise InputError(
                f"{refusal}: the loss of a log link, a calibration or a mean of links is not supported"
            )
        if not has_odds and forest.classes is not None:
            raise InputError(f"{refusal}: it can predict a probability of 0, whose loss is infinite")
        return Scale(link, is_loss=True)
    if model_output == "probability" and not has_odds and forest.classes is None:
        raise InputError(f'{refusal}: it is not a classifier; for its prediction, use "response"')
    return None if link == Link() else Scale(link, is_loss=False)


def read_targets(forest: Forest, scale: Scale, y: Any, n_rows: int) -> Array:
    """The true values as (rows, outputs): numbers, or each class's indicator."""
    labels, k = np.atleast_1d(on_host(y)), forest.n_outputs
    one_label = scale.link.function == "softmax" or k == 1
    if labels.shape not in ([(n_rows,), (n_rows, 1)] if one_label else [(n_rows, k)]):
        raise InputError(f"there are {n_rows} rows and {k} outputs, but y has the shape {labels.shape}")
    if scale.link.function == "softmax" or (k == 1 and forest.classes is not None):
        classes = list(forest.classes or range(k))
        number = pd.Index(classes, dtype=object).get_indexer(labels.ravel().astype(object))
        if (number < 0).any():
            unknown = labels.ravel().tolist()[np.argmin(number)]
            raise InputError(f"y holds {unknown!r}, which is not among the model's classes {classes}")
        return np.eye(len(classes))[number, -k:]
    try:
        target = labels.astype(np.float64).reshape(n_rows, k)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}") from None
    if not np.isfinite(target).all():
        raise InputError("y holds a missing or infinite value")
    if scale.link.function == "logistic" and ((target < 0) | (target > 1)).any():
        raise InputError("y must lie between 0 and 1 for a model of probabilities")
    return target


def read_offset(offset: Any, table: Table, n_outputs: int) -> Array:
    try:
        shift = np.asarray(on_host(offset), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the offset must hold numbers: {error}") from None
    shape = (table.n_rows, n_outputs)
    given = (1,) * table.single + shift.shape if shift.shape != shape else shape
    if shape not in (given, (*given, 1), (*shift.shape, 1)):
        raise InputError(
            f"there are {shape[0]} rows and {n_outputs} outputs, but the offset has the shape {shift.shape}"
        )
    if not np.isfinite(shift).all():
        raise InputError("the offset holds a missing or infinite value")
    return shift.reshape(shape)
