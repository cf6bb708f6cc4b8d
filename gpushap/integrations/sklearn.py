"""Shapley values as a step of a scikit-learn Pipeline."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags, resample
from sklearn.utils.validation import check_is_fitted, validate_data

from gpushap.explainers.choice import make_explainer
from gpushap.runtime.arrays import on_host
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime

__all__ = ["ShapTransformer"]


class ShapTransformer(MetaEstimatorMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fits a clone of `estimator`, and turns each row into its Shapley values, in float64.

    `background` is a table, a number of training rows to draw, or None for a tree model's path-dependent
    values. `random_state` seeds that draw and any sampling. A model with several outputs gives a column for
    each feature and output. After `fit` it has `estimator_`, `explainer_` and `expected_value_`.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        background: Any = None,
        method: str = "auto",
        model_output: str | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.background = background
        self.method = method
        self.model_output = model_output
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        model = clone(self.estimator).fit(X, y, **fit_params)
        self.estimator_ = model.estimator if isinstance(model, FrozenEstimator) else model
        validate_data(self, X, skip_check_array=True)  # the estimator is the judge of what X may hold
        random = check_random_state(self.random_state)
        options: dict[str, Any] = {"precision": "float64", "n_jobs": self.n_jobs, "progress": False}
        if self.model_output is not None:
            options["model_output"] = self.model_output
        if self.method not in ("tree", "linear", "exact"):
            options["seed"] = int(random.randint(2**31 - 1))
        background = self._background(X, random)
        self.explainer_ = make_explainer(self.estimator_, background, self.method, self.device, **options)
        base = getattr(
            self.explainer_, "expected_value", None
        )  # CatBoost's own values bring theirs with them
        self.expected_value_ = self.explainer_(X[:1]).base_values[0] if base is None else base
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self, "explainer_")
        values = on_host(self.explainer_.shap_values(self._checked(X)))
        return values.reshape(len(values), self.n_features_in_ * np.size(self.expected_value_))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The input's names or, with several outputs, "<feature>_<class or output number>"."""
        names, count = super().get_feature_names_out(input_features), np.size(self.expected_value_)
        if count == 1:
            return names
        classes = getattr(self.estimator_, "classes_", None)
        outputs = classes if isinstance(classes, np.ndarray) and len(classes) == count else range(count)
        return np.array([f"{name}_{output}" for name in names for output in outputs], object)

    def _background(self, X: Any, random: Any) -> Any:
        if not isinstance(self.background, numbers.Number):
            return self.background
        count = whole_number("background, unless it is a table or None,", self.background)
        X = X if hasattr(X, "shape") else np.asarray(X)
        return resample(X, replace=False, n_samples=min(count, X.shape[0]), random_state=random)

    def _checked(self, X: Any) -> Any:
        """The output's columns are named in the order of `fit`, so no other order can be taken."""
        if not hasattr(X, "columns") and not runtime.is_device_array(X):
            return validate_data(
                self, on_host(X), reset=False, accept_sparse=True, dtype=None, ensure_all_finite=False
            )
        return validate_data(self, X, reset=False, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.target_tags.required = inner.input_tags, inner.target_tags.required
        return tags
