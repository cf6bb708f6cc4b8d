"""What the readers of wrappers ask of a member."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpushap.models.composite import Composite, with_raw
from gpushap.models.errors import NotAForest
from gpushap_kernels.arrays import Array

Read: TypeAlias = Callable[[Any], Composite]  # for a member. What it gives has a link.


def refusal(model: Any, cause: str) -> NotAForest:
    return NotAForest(f"This {type(model).__name__} is not a sum of trees: {cause}")


def every_class(member: Composite) -> tuple[Array, Array]:
    """The matrix and the constant that turn a classifier's prediction into a probability for each class."""
    if member.classes is None:
        raise NotAForest("This model holds a classifier of several targets")
    if member.n_outputs == len(member.classes):
        return np.eye(member.n_outputs), np.zeros(member.n_outputs)
    return np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])


def last_class(member: Composite) -> Array:
    return np.eye(member.n_outputs)[:, -1:]


def decision(model: Any, member: Composite) -> Composite:
    if not member.decides:
        raise refusal(model, "it uses a decision_function that is not a member's raw output")
    return member.as_raw()


def mean_raw(whole: Composite, members: Sequence[Composite]) -> Composite:
    width, *others = {member.as_raw().n_outputs for member in members}
    return whole if others else with_raw(whole, members, [np.eye(width) / len(members)] * len(members))
