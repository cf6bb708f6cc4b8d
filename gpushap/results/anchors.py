"""The rules that `AnchorExplainer` finds."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Condition:
    """`low < feature <= high`; or, where those are None, that the feature has the row's own `value`."""

    feature: str
    value: Any
    low: float | None
    high: float | None
    precision: float  # of the rule as far as this condition
    coverage: float  # likewise

    def __str__(self) -> str:
        if self.low is not None and self.high is not None:
            return range_text(self.feature, self.low, self.high)
        return f"{self.feature} is missing" if pd.isna(self.value) else f"{self.feature} = {self.value!s}"


@dataclass(frozen=True)
class Anchor:
    """If all the conditions hold, the model predicts `predicted` in a share `precision` of cases."""

    row: int
    conditions: tuple[Condition, ...]
    predicted: Hashable
    precision: float
    lower_bound: float  # on the precision, which holds with the probability `confidence`
    confidence: float
    converged: bool  # whether that bound reached the threshold, and `observed_precision` is not below it
    coverage: float  # the share of the background that meets the conditions
    observed_precision: float  # among those rows as they are; NaN if there are none
    base_precision: float  # with no condition: the share of the background that is given this class

    @property
    def rule(self) -> str:
        return " AND ".join(map(str, self.conditions)) or "anything"

    def __str__(self) -> str:
        quality = f"{precision_text(self)}; coverage {100 * self.coverage:.3g}%"
        return f"IF {self.rule} THEN {self.predicted} ({quality})"


class Anchors(tuple[Anchor, ...]):
    """One anchor for each row."""

    def to_frame(self) -> pd.DataFrame:
        names = ["rule" if each.name == "conditions" else each.name for each in fields(Anchor)]
        return pd.DataFrame([[getattr(anchor, name) for name in names] for anchor in self], columns=names)


def range_text(feature: str, low: float, high: float) -> str:
    """With every digit of the ends."""
    lower, upper = (repr(float(end) + 0.0).removesuffix(".0") for end in (low, high))
    if high == math.inf:
        return f"{feature} > {lower}"
    return f"{feature} <= {upper}" if low == -math.inf else f"{lower} < {feature} <= {upper}"


def precision_text(anchor: Anchor) -> str:
    bound = math.floor(1000 * anchor.lower_bound) / 1000
    text = (
        f"precision {anchor.precision:.1%}, at least {bound:.1%} with {100 * anchor.confidence:g}% confidence"
    )
    if not math.isnan(anchor.observed_precision):
        text += f"; {anchor.observed_precision:.1%} on real rows"
    return text if anchor.converged else f"{text}; short of the threshold"
