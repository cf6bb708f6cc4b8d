"""Fast, exact Shapley attributions and the analyses built on them, on a GPU or the CPU."""

import importlib
from typing import Any

_HOMES = {
    "explain": "dispatch",
    "Explanation": "explanation",
    "Background": "background",
    "GpushapError": "errors",
    "InputError": "errors",
    "ModelError": "errors",
    "DeviceError": "errors",
    "TreeExplainer": "explainers.tree",
    "KernelExplainer": "explainers.kernel",
    "ExactExplainer": "explainers.exact",
    "PermutationExplainer": "explainers.permutation",
    "SamplingExplainer": "explainers.sampling",
    "LinearExplainer": "explainers.linear",
    "LimeExplainer": "explainers.lime",
    "BreakDownExplainer": "explainers.breakdown",
    "AnchorExplainer": "explainers.anchor",
    "kmeans": "coalitions.summary",
    "Superpixels": "coalitions.images",
    "explain_file": "batch.job",
    "load": "batch.loading",
    "importance": "analysis.importance",
    "cluster": "analysis.clustering",
    "feature_relations": "analysis.relations",
    "select_features": "analysis.selection",
    "RedundancySelector": "analysis.selector",
    "write_report": "report.page",
    "partial_dependence": "analysis.partial_dependence",
    "ale": "analysis.ale",
    "h_statistic": "analysis.h_statistic",
    "permutation_importance": "analysis.permutation_importance",
    "surrogate_tree": "analysis.surrogate",
    "patch_shap": "integrations.patching",
    "Tree": "models.trees",
    "forest_from_trees": "models.custom",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("gpushap.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpushap' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gpushap.{_HOMES[name]}"), name)
