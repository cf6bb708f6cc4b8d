"""shap's small helpers."""

from typing import Any

import numpy as np

from gpushap.errors import InputError, lacking
from gpushap.validation import whole_number

__all__ = ["approximate_interactions", "initjs", "sample"]
__getattr__ = lacking(__name__)


def sample(X: Any, nsamples: int = 100, random_state: int | None = 0) -> Any:
    """At most that many of a table's rows, without replacement. A seed picks the same as in shap."""
    if not hasattr(X, "shape") and not isinstance(X, list):
        raise InputError(f"sample takes a table, not a {type(X).__name__}")
    count = len(X) if isinstance(X, list) else X.shape[0]
    if whole_number("nsamples", nsamples) >= count:
        return X
    chosen = np.random.RandomState(random_state).permutation(count)[:nsamples]
    if isinstance(X, list):
        return [X[row] for row in chosen]
    if hasattr(X, "column_names"):
        return X.take(chosen)
    return (X.tocsr() if hasattr(X, "tocsr") else getattr(X, "iloc", X))[chosen]


def approximate_interactions(index: int | str, shap_values: Any, X: Any, feature_names: Any = None) -> Any:
    """The features' positions, by how far each accounts for the spread in this one's dependence plot."""
    from gpushap.analysis.partners import partner_strengths
    from gpushap.analysis.survey import survey
    from gpushap.results.explanation import Explanation
    from gpushap.validation import find_name

    e = Explanation(shap_values, data=X, feature_names=feature_names)
    return np.argsort(
        -partner_strengths(survey(e, None, 5000), find_name(index, e.feature_names)), kind="stable"
    )


def initjs() -> None:
    """shap's plots need this in a notebook. gpushap's use no JavaScript, so there is nothing to load."""
