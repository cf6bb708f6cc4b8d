"""CatBoost's own values, for a model that no forest over its input columns expresses."""

from typing import Any

import numpy as np
import pandas as pd

from gpushap.coalitions.formats import read_loosely
from gpushap.errors import DeviceError, InputError
from gpushap.explainers.base import make_explanation
from gpushap.explanation import Explanation, on_host
from gpushap.models.outputs import column_names
from gpushap.players import find_players
from gpushap.settings import require_choice, resolve_settings
from gpushap.tables.names import by_position
from gpushap.tables.schema import Schema
from gpushap_kernels.arrays import Array


class CatBoostExplainer:
    """Path-dependent values. CatBoost shares a combination's credit evenly among the columns in it."""

    def __init__(
        self,
        model: Any,
        *,
        model_output: str = "raw",
        device: str = "auto",
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        require_choice("model_output, without a background,", model_output, ("raw",))
        require_choice("device", device, ("auto", "cpu", "cuda"))
        if device == "cuda":
            raise DeviceError(
                "CatBoost computes this model's values on the CPU: pass a background to use a GPU"
            )
        self._model, self.settings = model, resolve_settings("cpu", precision, n_jobs, progress)

    def shap_values(self, X: Any) -> Array:
        return self(X).values

    def __call__(self, X: Any, *, first_row: int = 0) -> Explanation:
        stored = tuple(self._model.feature_names_)
        table = read_loosely(X, column_names(self._model, X))
        by_position(len(table.names), Schema(len(stored)))
        frame = pd.DataFrame(on_host(table.inputs)).iloc[:, np.argsort(table.order)].set_axis(stored, axis=1)
        found = self._ask(frame)  # (rows, features + 1, outputs), with the base value last
        n_outputs, classes = found.shape[2], list(getattr(self._model, "classes_", ()))
        names = [str(label) for label in (classes if len(classes) == n_outputs else range(n_outputs))]
        result = make_explanation(
            found[:, table.order].astype(self.settings.dtype),
            found[:, -1],
            table.inputs,
            find_players(table.names, None),
            names if n_outputs > 1 else None,
            first_row,
            method="catboost",
            device="cpu",
        )
        return result[0] if table.single else result

    def _ask(self, frame: pd.DataFrame) -> Array:
        import catboost

        model = self._model
        if frame.empty:
            return np.zeros((0, frame.shape[1] + 1, np.size(model.get_scale_and_bias()[1])))
        try:
            pool = catboost.Pool(
                frame,
                cat_features=model.get_cat_feature_indices(),
                text_features=model.get_text_feature_indices() or None,
                embedding_features=model.get_embedding_feature_indices() or None,
            )
            options = {"thread_count": self.settings.threads, "verbose": bool(self.settings.progress)}
            found = model.get_feature_importance(pool, type="ShapValues", **options)
        except catboost.CatBoostError as error:
            raise InputError(f"CatBoost cannot explain this data: {error}") from error
        return np.asarray(found[:, :, None] if found.ndim == 2 else found.transpose(0, 2, 1))
