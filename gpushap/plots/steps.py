"""One row's explanation as the steps that lead from the base value to the output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpushap.analysis.blocks import Output
from gpushap.analysis.survey import survey
from gpushap.errors import InputError
from gpushap.plots import style, wording
from gpushap.results.explanation import Explanation
from gpushap.validation import whole_number


@dataclass(frozen=True)
class Step:
    name: str
    given: str  # such as "= 3"; empty if the result holds no values
    value: float
    margin: float  # half of the 95% interval; NaN if there is none

    @property
    def colour(self) -> str:
        return style.RAISES if self.value > 0 else style.LOWERS

    def amount(self) -> str:
        margin = f" ± {wording.number(self.margin, scale=10 * self.margin)}" if self.margin > 0 else ""
        return wording.number(self.value, signed=True) + margin


@dataclass(frozen=True)
class Path:
    base: float
    steps: list[Step]  # the largest first, and last the sum of those that are not shown
    axis_label: str

    @property
    def end(self) -> float:
        return self.base + sum(step.value for step in self.steps)

    def ends(self) -> tuple[str, str]:
        step = max(abs(step.value) for step in self.steps)
        base, end = (wording.level(value, step) for value in (self.base, self.end))
        return f"base value {base}", f"prediction {end}"

    def remark(self) -> str:
        return "error bars are 95% intervals" if any(step.margin > 0 for step in self.steps) else ""


def only_row(explanation: Explanation, output: Output) -> Explanation:
    """As a plain explanation of one output, with a row axis."""
    if not isinstance(explanation, Explanation):
        raise InputError(f"expected one row of a gpushap Explanation, not a {type(explanation).__name__}")
    if "row" in explanation.axes and len(explanation) != 1:
        raise InputError(f"this plot is of one row, but there are {len(explanation):,}: pass explanation[0]")
    return survey(explanation, output, 1).sample


def require_base(rows: Explanation) -> Explanation:
    if np.isnan(rows.base_values).any():
        raise InputError("this plot needs base values, and values that add up to a prediction with them")
    return rows


def result_of(base_value: Any, shap_values: Any, features: Any, feature_names: Any) -> Any:
    """From the first arguments of shap's older plots, which may also be just a result."""
    if shap_values is None and (features is not None or feature_names is not None):
        return Explanation(base_value, data=features, feature_names=feature_names)
    if shap_values is None:
        return base_value
    if (
        feature_names is None
        and isinstance(features, list)
        and all(isinstance(name, str) for name in features)
    ):
        features, feature_names = None, features
    return Explanation(shap_values, base_value, features, feature_names=feature_names)


def path_of(explanation: Explanation, max_display: int, output: Output, name_width: int) -> Path:
    whole_number("max_display", max_display)
    row = require_base(only_row(explanation, output))
    values = row.values[0].astype(np.float64)
    margins = np.full(len(values), np.nan) if row.error_std is None else style.Z95 * row.error_std[0]
    order = np.argsort(-np.abs(values), kind="stable")
    shown = order if len(order) <= max_display else order[: max_display - 1]
    named = zip(shown, wording.short_names(row.feature_names, name_width, shown), strict=True)
    steps = [Step(name, _given(row, j), values[j], float(margins[j])) for j, name in named]
    if len(rest := order[len(shown) :]):
        steps.append(Step(f"{len(rest):,} other features", "", values[rest].sum(), np.nan))
    if row.omitted is not None:
        steps.append(Step("features left out", "", float(row.omitted[0]), np.nan))
    return Path(float(row.base_values[0]), steps, style.value_label(row, "prediction"))


def _given(row: Explanation, feature: int) -> str:
    if row.inputs is None:
        return ""
    text = wording.cell_text(row.inputs.iloc[0, feature])
    return f"= {text}" if text else "(no value)"  # it is missing, or the feature is a group of columns
