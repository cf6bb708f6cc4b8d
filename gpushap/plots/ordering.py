"""An order for a plot's features or rows, in the ways that shap's plots take one."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpushap.analysis.survey import Survey
from gpushap.errors import InputError
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import find_name


def feature_order(order: Any, names: list[str]) -> list[str]:
    """From scores such as `e.abs.max(0)`, largest first, or from a list of positions or names."""
    if isinstance(order, Explanation):
        if order.axes != ("feature",):
            raise InputError(f"an order needs one number for each feature, not the axes {order.axes}")
        values = on_host(order.values)
        order = (
            values
            if order.operation == "position"
            else [order.feature_names[j] for j in np.argsort(-values, kind="stable")]
        )
    chosen = [names[find_name(key, names)] for key in order]
    return list(dict.fromkeys([*chosen, *names]))


def ordered(found: Survey, order: Any) -> Survey:
    if order is None:
        return found
    return replace(found, ranking=found.ranking[feature_order(order, found.sample.feature_names)])
