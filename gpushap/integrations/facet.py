"""An explainer factory for FACET's inspectors."""

from typing import Any

from facet.explanation.base import BaseExplainer, ExplainerFactory
from pytools.expression.atomic import Id

from gpushap.explainers.tree import TreeExplainer
from gpushap.integrations.rounding import without_residue
from gpushap_kernels.arrays import Array

__all__ = ["TreeExplainerFactory"]


class TreeExplainerFactory(ExplainerFactory[Any]):
    """Pass it as an inspector's `explainer_factory`. The other options go to `gpushap.TreeExplainer`.

    With `uses_background_dataset`, values are interventional, against the whole of the inspected sample.
    """

    def __init__(self, *, uses_background_dataset: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self._uses_background = uses_background_dataset

    @property
    def explains_raw_output(self) -> bool:
        return self.explainer_kwargs.get("model_output", "raw") == "raw"

    @property
    def supports_shap_interaction_values(self) -> bool:
        return True

    @property
    def uses_background_dataset(self) -> bool:
        return self._uses_background

    def make_explainer(self, model: Any, data: Any = None) -> BaseExplainer:
        self._validate_background_dataset(data)
        background = data if self._uses_background else None
        options = {"precision": "float64", "progress": False, **self.explainer_kwargs}
        return _Explainer(model, TreeExplainer(model, background, **options))

    def to_expression(self) -> Any:
        return Id(type(self))(
            uses_background_dataset=self._uses_background,
            **self.explainer_kwargs,
        )


class _Explainer(BaseExplainer):
    def __init__(self, model: Any, engine: TreeExplainer) -> None:
        super().__init__(model)
        self._engine = engine

    @property
    def supports_interaction(self) -> bool:
        return True

    def __call__(self, X: Any, y: Any = None) -> Any:
        return self._engine(X, y).to_shap()

    def shap_values(self, X: Any, y: Any = None) -> Array:
        return self._engine.shap_values(X, y)

    def shap_interaction_values(self, X: Any, y: Any = None) -> Array:
        values = self._engine.shap_interaction_values(X, y)
        return without_residue(values, values.ndim == 4)
