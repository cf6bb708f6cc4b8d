"""A linear model behind steps that treat each column by itself, which is a sum of one term for each."""

from typing import Any

import numpy as np
import pandas as pd

from gpushap.errors import InputError
from gpushap.models.errors import NotAForest
from gpushap.models.linear import import_linear
from gpushap.models.outputs import column_names
from gpushap.models.scale_names import raw_scale
from gpushap.models.shells import core_of, stages_of
from gpushap.models.stages import sources_of, through
from gpushap.models.witness import ask
from gpushap_kernels.arrays import Array


class EncodedLinear:
    """As a function of a table, it gives the margin."""

    def __init__(self, model: Any) -> None:
        from scipy import sparse

        self._network, self._stages = import_linear(core_of(model)), stages_of(model)
        self._scale_name = raw_scale(self._network)
        slopes, self.feature_names_in_ = self._network.weights[0], column_names(model, None)
        self._count, (width, k) = self._stages[0].count if self._stages else len(slopes), slopes.shape
        places = (sources_of(self._stages, width)[:, None] * k + np.arange(k)).ravel()
        self._slopes = sparse.csr_array(
            (slopes.ravel(), places, np.arange(width + 1) * k), (width, self._count * k)
        )

    def terms(self, X: Any) -> Array:
        """(rows, columns, outputs)"""
        encoded = through(self._stages, X)
        terms = (encoded if hasattr(encoded, "tocsr") else np.asarray(encoded, np.float64)) @ self._slopes
        terms = (terms.toarray() if hasattr(terms, "tocsr") else terms).reshape(X.shape[0], self._count, -1)
        for _, column, _ in np.argwhere(~np.isfinite(terms))[:1]:
            name = (self.feature_names_in_ or range(self._count))[column]
            raise InputError(f"column {name!r} reaches the linear model with a missing or infinite value")
        return terms

    def __call__(self, X: Any) -> Any:
        return pd.DataFrame(
            self.terms(X).sum(axis=1) + self._network.biases[0], columns=self._network.output_names
        )

    def require_agreement(self, model: Any, rows: Any) -> None:
        ours, link = self(rows).to_numpy(), self._network.link
        if hasattr(model, "decision_function"):
            theirs = ask(model.decision_function, rows)
        else:
            ours, theirs = (ours, None) if link is None else (link(ours), ask(model.predict, rows))
        size = np.abs(self.terms(rows)).sum(axis=1).max() + np.abs(ours).max()
        if theirs is not None and not (
            ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 1e-4 * size)
        ):
            raise NotAForest(f"This {type(model).__name__} does not predict as the linear model in it does")
