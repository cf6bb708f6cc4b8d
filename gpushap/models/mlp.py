"""Dense networks, and scikit-learn's multilayer perceptrons as such."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpushap.data.schema import Schema
from gpushap.errors import ModelError
from gpushap.models.errors import unfitted
from gpushap.models.link import Link
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Network:
    """Affine layers with one activation between them. A linear model has a single layer."""

    weights: tuple[Array, ...]  # (inputs, units) float64
    biases: tuple[Array, ...]
    activation: str  # "identity", "relu", "tanh" or "logistic"
    link: Link | None  # None: the prediction is not a function of the raw output that gpushap knows
    schema: Schema
    classes: tuple[Hashable, ...] | None
    output_names: tuple[str, ...] | None


def build_network(
    model: Any, weights: Sequence[Array], biases: Sequence[Array], activation: str, link: Link | None
) -> Network:
    """Takes the names of the features and classes from `model`, as scikit-learn stores them."""
    if not all(np.isfinite(part).all() for part in (*weights, *biases)):
        raise ModelError(f"This {type(model).__name__} has a coefficient that is not finite")
    names, n_outputs = getattr(model, "feature_names_in_", None), len(biases[-1])
    classes = tuple(np.asarray(model.classes_).tolist()) if hasattr(model, "classes_") else None
    labels = classes if classes is not None and len(classes) == n_outputs else range(n_outputs)
    return Network(
        tuple(np.array(part, np.float64) for part in weights),
        tuple(np.array(part, np.float64) for part in biases),
        activation,
        link,
        Schema(
            len(weights[0]), None if names is None else tuple(names), allows_nan=False, allows_infinity=False
        ),
        classes,
        tuple(map(str, labels)) if n_outputs > 1 else None,
    )


def is_mlp(model: object) -> bool:
    """A subclass from elsewhere may predict in its own way, so it does not count."""
    kind = type(model)
    return kind.__module__.startswith("sklearn.") and kind.__name__ in ("MLPRegressor", "MLPClassifier")


def import_mlp(model: Any) -> Network:
    if not hasattr(model, "coefs_"):
        raise unfitted(model)
    return build_network(
        model, model.coefs_, model.intercepts_, model.activation, Link(model.out_activation_)
    )
