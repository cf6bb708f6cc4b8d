"""What a fitted scikit-learn estimator expects of its input, and probe rows in that form."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpushap.data.schema import Categories, Schema
from gpushap.models.errors import NotAForest, unfitted
from gpushap.models.self_check import Predict
from gpushap_kernels.arrays import Array


def fitted(model: Any) -> Any:
    """A shallow copy that prints nothing and starts no workers for a few rows."""
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise unfitted(model) from None
    model = copy.copy(model)
    vars(model).update(n_jobs=None, verbose=0)
    return model


def schema_of(
    model: Any, dtype: Literal["float32", "float64"] = "float32", *, allows_infinity: bool = False
) -> Schema:
    names = getattr(model, "feature_names_in_", None)
    return Schema(
        model.n_features_in_,
        None if names is None else tuple(map(str, names)),
        dtype,
        _categories(model),
        allows_nan=get_tags(model).input_tags.allow_nan,
        allows_infinity=allows_infinity,
    )


def on_codes(method: Callable[[Any], Any], schema: Schema) -> Predict:
    """The estimator's method, which takes labels, as a function of a matrix of codes."""

    def predict(rows: Array) -> Any:
        if not schema.categories:
            return method(rows)
        frame = pd.DataFrame(rows)
        for feature, categories in schema.categories.items():
            codes = np.nan_to_num(rows[:, feature], nan=-1).astype(int)
            labels = pd.Series([*categories.labels, np.nan], dtype=object).take(codes)
            frame[feature] = (labels.infer_objects() if categories.has_dates else labels).set_axis(
                frame.index
            )
        return method(frame if schema.names is None else frame.set_axis(list(schema.names), axis=1))

    return predict


def _categories(model: Any) -> dict[int, Categories]:
    if getattr(model, "_preprocessor", None) is None:
        return {}
    encoder = model._preprocessor.transformers_[0][1]
    categories = {}
    for feature, seen in zip(
        np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True
    ):
        labels = pd.Series(seen).tolist() if seen.dtype.kind == "M" else seen.tolist()
        if any(label is None for label in labels):
            raise NotAForest(
                f"This {type(model).__name__} learnt None as a category of feature {feature}, but the tree "
                "engine reads None as missing. Train it with NaN for missing labels"
            )
        categories[feature] = Categories(
            tuple(label for label in labels if not pd.isna(label)), arrays_hold_labels=True
        )
    return categories
