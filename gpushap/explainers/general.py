"""shap's general explainer, which chooses a method as `gpushap.explain` does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpushap.errors import FROM_SHAP, InputError
from gpushap.explainers.choice import make_explainer
from gpushap.explainers.direct import cliff_of
from gpushap.explainers.gradient import DeepExplainer
from gpushap.explainers.partition import implies_hierarchy
from gpushap.results.shaped import ShapedExplanation


class Explainer:
    """Chooses the best method for a model and a background (`masker`), and then acts as that explainer.

    `algorithm` and `options` are `method` and `options` of `gpushap.explain`.
    """

    def __init__(
        self,
        model: Any,
        masker: Any = None,
        link: Any = "identity",
        algorithm: str = "auto",
        output_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
        linearize_link: bool | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        link = getattr(link, "__name__", link)
        if algorithm == "deep":
            DeepExplainer()
        if algorithm == "additive":
            raise InputError(f"gpushap has no {algorithm} algorithm: {FROM_SHAP}")
        if linearize_link and link != "identity":
            raise InputError(f"gpushap does not linearise a link: {FROM_SHAP}")
        if masker is None:
            masker = options.pop("data", None)
        options |= {"feature_names": feature_names, "link": None if link == "identity" else link}
        options["seed"] = None if algorithm in ("tree", "linear", "exact", "partition") else seed
        if (
            algorithm in ("partition", "gradient")
            or implies_hierarchy(model, masker)
            or "tokenizer" in options
        ):
            options["output_names"], output_names = output_names, None  # these choose among the outputs
        self._chosen = make_explainer(model, masker, algorithm, **options)
        self._output_names = None if output_names is None else [str(name) for name in output_names]

    def __call__(self, X: Any, *arguments: Any, **options: Any) -> Any:
        """With the options of the chosen explainer's call. `max_evals` is a sampled method's `nsamples`."""
        cliff = None if arguments else cliff_of(self._chosen, "offset" in options, X)
        e = self._chosen(X, *arguments, **options) if cliff is None else cliff.call(self._chosen, X, options)
        if self._output_names is None:
            return e
        if (given := len(self._output_names)) != (count := len(e.output_names or [0])):
            raise InputError(f"the model has {count} outputs, but there are {given} output_names")
        if isinstance(e, ShapedExplanation):
            return replace(e, flat=replace(e.flat, output_names=self._output_names))
        return replace(e, output_names=self._output_names)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._chosen, name)
