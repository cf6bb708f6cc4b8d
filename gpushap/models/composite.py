"""A model that is made of forests, in the form in which wrappers can go on combining it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpushap.models.blends import Chain, Part, Pool
from gpushap.models.forest import Forest
from gpushap.models.link import Function, Link
from gpushap.models.scale_names import raw_scale
from gpushap.models.stages import Stage
from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.lookups import Lookup


class Member(NamedTuple):
    forest: Forest
    weights: Array  # (its outputs, the raw outputs of the whole)
    stages: tuple[Stage, ...] = ()  # from the whole model's columns to its own
    lookups: tuple[Lookup, ...] = ()  # which give its last features


@dataclass(frozen=True, eq=False)
class Composite:
    """Its prediction is `link` of its sums, which are `intercept` plus the members' weighted trees.

    The prediction of two classes is the second's probability alone, unless the trees hold both.
    """

    members: tuple[Member, ...]
    intercept: Array
    link: Function | None
    classes: tuple[Hashable, ...] | None
    output_names: tuple[str, ...] | None  # of the prediction
    decides: bool = False  # a `decision_function` gives the raw output
    scale: str = "raw"  # what the raw output is called
    has_raw: bool = True
    raw: "Composite | None" = None  # the raw output, if it is not just the sums

    @classmethod
    def of(cls, forest: Forest, lookups: Sequence[Lookup] = (), decides: bool = False) -> Self:
        members = (Member(forest, np.eye(forest.n_outputs), lookups=tuple(lookups)),)
        return cls(
            members,
            forest.intercept,
            forest.link,
            forest.classes,
            forest.output_names,
            decides,
            raw_scale(forest),
        )

    @property
    def n_outputs(self) -> int:
        return (self.link or Link()).n_outputs(len(self.intercept))

    def behind(self, stage: Stage) -> Self:
        members = tuple(member._replace(stages=(stage, *member.stages)) for member in self.members)
        return replace(self, members=members, raw=self.raw and self.raw.behind(stage))

    def as_raw(self) -> "Composite":
        """With the raw output as its sums, and as its prediction."""
        return self.raw or replace(self, link=Link())

    def then(self, function: Function | None) -> Self:
        assert self.link is not None
        is_first = self.link == Link() or function is None
        return replace(self, link=function if is_first else Chain(self.link, function))  # type: ignore[arg-type]

    def named(self, classes: Any) -> Self:
        """As a classifier's, or with None as a regressor's."""
        labels = None if classes is None else tuple(np.asarray(classes).tolist())
        names = labels if labels and len(labels) == self.n_outputs else range(self.n_outputs)
        return replace(self, classes=labels, output_names=tuple(map(str, names)) if len(names) > 1 else None)


def pooled(parts: Sequence[tuple[Composite, Array]], bias: Any = 0.0) -> Composite:
    """`bias` plus the sum of each part's prediction times its matrix (its outputs, the new ones).

    It has a raw output only if it is a plain sum of trees.
    """
    constant = np.zeros(parts[0][1].shape[1]) + bias
    links = [model.link or Link() for model, _ in parts]
    if all(link == Link() for link in links):
        members = tuple(m._replace(weights=m.weights @ w) for model, w in parts for m in model.members)
        intercept = constant + sum(model.intercept @ weights for model, weights in parts)
        scale, *others = {model.scale for model, _ in parts}
        return Composite(members, intercept, Link(), None, None, scale="raw" if others else scale).named(None)
    places = side_by_side([len(model.intercept) for model, _ in parts])
    sums = pooled([(replace(model, link=Link()), w) for (model, _), w in zip(parts, places, strict=True)])
    pool = (Part(link, len(model.intercept), w) for link, (model, w) in zip(links, parts, strict=True))
    return replace(sums, link=Pool(tuple(pool), constant), has_raw=False).named(None)


def side_by_side(widths: Sequence[int]) -> list[Array]:
    """For each width, the matrix that puts that many outputs after those before them."""
    return np.split(np.eye(sum(widths)), np.cumsum(widths)[:-1])


def with_raw(whole: Composite, parts: Sequence[Composite], places: Sequence[Array]) -> Composite:
    """For a pool of those parts that is no plain sum: each part's raw output times its matrix, added up."""
    if whole.has_raw or not all(part.has_raw for part in parts):
        return whole
    raw = pooled([(part.as_raw(), weights) for part, weights in zip(parts, places, strict=True)])
    return replace(whole, has_raw=True, raw=raw, scale=raw.scale)
