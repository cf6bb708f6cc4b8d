"""Chooses a method for a model: the best exact one, or else KernelSHAP."""

from typing import Any

from gpushap.explainers.tree import TreeExplainer
from gpushap.settings import require_choice

_CALL_OPTIONS = ("y", "interactions", "offset", "first_row")


def make_explainer(
    model: Any, background: Any = None, method: str = "auto", device: str = "auto", **options: Any
) -> Any:
    require_choice("method", method, ("auto", "tree"))
    return TreeExplainer(model, background, device=device, **options)


def explain(
    model: Any, X: Any, background: Any = None, method: str = "auto", device: str = "auto", **options: Any
) -> Any:
    call_options = {name: options.pop(name) for name in _CALL_OPTIONS if name in options}
    explainer = make_explainer(model, background, method, device, **options)
    if type(X).__module__.startswith("dask"):
        from gpushap.batch.lazy import explain_dask

        return explain_dask(explainer, X, **call_options)
    return explainer(X, **call_options)
