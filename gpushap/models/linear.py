"""Linear models, as networks of one layer."""

from typing import Any

import numpy as np

from gpushap.errors import ModelError
from gpushap.models.errors import refuse_path, unfitted
from gpushap.models.link import Link
from gpushap.models.mlp import Network, build_network

# Not the ensembles of sklearn.linear_model, such as RANSAC, nor one-class models, whose output is shifted.
_BASES = {"LinearModel", "LinearClassifierMixin", "BaseSGDRegressor", "_GeneralizedLinearRegressor"}
_GLM_LINKS = {"IdentityLink": Link(), "LogLink": Link("exp")}


def is_linear_model(model: object) -> bool:
    """A pair (coefficients, intercept), or one of scikit-learn's own linear models."""
    if isinstance(model, tuple):
        return len(model) == 2
    kind = type(model)
    return kind.__module__.startswith("sklearn.") and any(base.__name__ in _BASES for base in kind.__mro__)


def import_linear(model: Any) -> Network:
    refuse_path(model)
    if not is_linear_model(model):
        raise ModelError(
            f"{type(model).__name__} is not a linear model that gpushap can read. Pass scikit-learn's, "
            "or (coefficients, intercept); gpushap.explain takes any other model, given a background."
        )
    if not isinstance(model, tuple) and not hasattr(model, "coef_"):
        raise unfitted(model)
    given, constant = model if isinstance(model, tuple) else (model.coef_, model.intercept_)
    try:
        slopes = np.array(given.toarray() if hasattr(given, "toarray") else given, np.float64, ndmin=2)
        intercept = np.broadcast_to(np.asarray(constant, np.float64), slopes.shape[:-1])
    except (TypeError, ValueError) as error:
        raise ModelError(f"the coefficients and the intercept do not make a linear model: {error}") from None
    if slopes.ndim != 2 or not slopes.size:
        raise ModelError(f"the coefficients must be (features,) or (outputs, features), not {slopes.shape}")
    return build_network(model, [slopes.T], [intercept], "identity", _link(model, len(slopes)))


def _link(model: Any, n_outputs: int) -> Link | None:
    if hasattr(model, "_base_loss"):
        return _GLM_LINKS.get(type(model._base_loss.link).__name__)
    if not hasattr(model, "classes_"):
        return Link()
    if not type(model).__name__.startswith(("LogisticRegression", "LinearDiscriminant")):
        return Link("logistic") if n_outputs == 1 and getattr(model, "loss", None) == "log_loss" else None
    # Older releases could also normalise one-against-rest probabilities, or take the softmax of two classes.
    scheme = getattr(model, "multi_class", None)
    if n_outputs == 1:
        return Link("logistic", 2.0 if scheme == "multinomial" else 1.0)
    return None if scheme == "ovr" or model.solver == "liblinear" else Link("softmax")
