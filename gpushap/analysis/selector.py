"""Selection by redundancy, as a step of a scikit-learn Pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from gpushap.analysis.relations import feature_relations
from gpushap.analysis.selection import require_threshold, select_features
from gpushap_kernels.arrays import Array


class RedundancySelector(MetaEstimatorMixin, SelectorMixin, BaseEstimator):
    """Fits a clone of a tree model, and keeps the columns that `select_features` keeps.

    After `fit` it has `estimator_`, `relations_` and `selection_`.
    """

    def __init__(
        self, estimator: Any, *, threshold: float = 0.5, output: int | str = 0, device: str = "auto"
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.output = output
        self.device = device

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        require_threshold(self.threshold)
        [X] = indexable(X)  # any sparse format becomes CSR once, for the fit and the relations
        self.estimator_ = clone(self.estimator).fit(X, y, **fit_params)
        validate_data(self, X, skip_check_array=True)  # the estimator is the judge of what X may hold
        self.relations_ = feature_relations(self.estimator_, X, self.output, device=self.device)
        self.selection_ = select_features(self.relations_, self.threshold)
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "selection_")
        return np.asarray(self.relations_.redundancy.index.isin(self.selection_.kept))

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = inner.target_tags.required
        return tags
