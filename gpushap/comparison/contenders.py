"""How each library is asked for tree values. Each call builds its explainer, and answers in shap's layout."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpushap.explainers.tree import TreeExplainer
from gpushap_kernels.arrays import Array


@dataclass(frozen=True)
class Task:
    model: Any
    X: pd.DataFrame
    n_outputs: int
    threads: int
    device: str = "cpu"
    background: pd.DataFrame | None = None
    interactions: bool = False


class Contender(NamedTuple):
    name: str
    package: str  # its distribution, whose version is reported
    explain: Callable[[Task, pd.DataFrame], Array]
    device: str = "cpu"
    is_linear: bool = True  # in the rows, so that its time on a sample can be scaled up


def explain_with_gpushap(task: Task, X: Any) -> Array:
    explainer = TreeExplainer(
        task.model, task.background, device=task.device, n_jobs=task.threads, progress=False
    )
    return explainer(X, interactions=task.interactions).values


def peers_for(task: Task) -> list[Contender]:
    """Those that are installed and offer this task. On a GPU, the CPU's peers are left out."""
    library, device = type(task.model).__module__.partition(".")[0], task.device
    own = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}.get(library)
    peers = []
    if (
        own
        and task.background is None
        and (library == "xgboost" or (device == "cpu" and not task.interactions))
    ):
        peers.append(Contender(library, library, own, device))
    if device == "cuda":
        peers.append(Contender("shap-cuda", "shap-cuda", _shap, device))
    elif not (task.interactions and task.background is not None):  # shap gives zeros for those
        peers.append(Contender("shap", "shap", _shap))
    if device == "cpu" and not task.interactions:
        peers.append(Contender("shapiq", "shapiq", _shapiq))
    peers.append(Contender("woodelf", "woodelf-explainer", _woodelf, device, is_linear=False))
    return [peer for peer in peers if version_of(peer)]


def version_of(contender: Contender) -> str | None:
    for package in (contender.package, f"{contender.package}-cpu"):
        try:
            return importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None


def _xgboost(task: Task, X: pd.DataFrame) -> Array:
    import xgboost

    booster = task.model.get_booster() if isinstance(task.model, xgboost.XGBModel) else task.model
    booster.set_param({"nthread": task.threads, "device": task.device})
    rows = xgboost.DMatrix(X, enable_categorical=True, nthread=task.threads)
    values = booster.predict(rows, pred_contribs=not task.interactions, pred_interactions=task.interactions)
    values = values[..., :-1, :-1] if task.interactions else values[..., :-1]
    return np.moveaxis(values, 1, -1) if task.n_outputs > 1 else values


def _lightgbm(task: Task, X: pd.DataFrame) -> Array:
    return _without_bias(task, X, task.model.predict(X, pred_contrib=True, num_threads=task.threads))


def _catboost(task: Task, X: pd.DataFrame) -> Array:
    import catboost

    rows = catboost.Pool(X, cat_features=task.model.get_cat_feature_indices(), thread_count=task.threads)
    return _without_bias(
        task, X, task.model.get_feature_importance(rows, "ShapValues", thread_count=task.threads)
    )


def _without_bias(task: Task, X: pd.DataFrame, values: Array) -> Array:
    values = values.reshape(len(X), task.n_outputs, -1)[..., :-1]
    return values.swapaxes(1, 2) if task.n_outputs > 1 else values[:, 0]


def _shap(task: Task, X: pd.DataFrame) -> Array:
    import shap

    data = task.background
    masker = None if data is None else shap.maskers.Independent(data, max_samples=len(data))
    explainer = (shap.GPUTreeExplainer if task.device == "cuda" else shap.TreeExplainer)(task.model, masker)
    if task.interactions:
        return explainer.shap_interaction_values(X)
    return explainer.shap_values(X, check_additivity=False)


def _shapiq(task: Task, X: pd.DataFrame) -> Array:
    import shapiq

    options: dict[str, Any] = {"backend": "shapiq"}  # otherwise it may call woodelf, which is timed apart
    if task.background is not None:
        options |= {"mode": "interventional", "reference_dataset": task.background.to_numpy(float)}
    outputs = []
    for output in range(task.n_outputs) if task.n_outputs > 1 else [None]:
        explainer = shapiq.TreeExplainer(task.model, class_index=output, **options)
        # Its `n_jobs` pickles the explainer for each row, which is many times slower than one thread.
        found = explainer.explain_X(X.to_numpy(float)).values
        outputs.append(np.stack([found.get((j,), np.zeros(len(X))) for j in range(X.shape[1])], axis=1))
    return np.stack(outputs, axis=-1) if task.n_outputs > 1 else outputs[0]


def _woodelf(task: Task, X: pd.DataFrame) -> Array:
    from woodelf.core.trees.parse_models import load_decision_tree_ensemble_model
    from woodelf.explainer import WoodelfExplainer

    def explain(model: Any) -> Array:
        explainer = WoodelfExplainer(model, task.background, GPU=task.device == "cuda")
        compute = explainer.shap_interaction_values if task.interactions else explainer.shap_values
        return compute(X, verbose=False)

    if task.n_outputs == 1:
        return explain(task.model)
    columns = list(X.columns)
    parts = [
        load_decision_tree_ensemble_model(task.model, columns, class_index=k) for k in range(task.n_outputs)
    ]
    return np.stack([explain(part) for part in parts], axis=-1)
