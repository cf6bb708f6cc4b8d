"""What shap finds in the entry-point group `shap.tree_backends`, and offers as `shap.GPUTreeExplainer`."""

import inspect
from typing import Any

import shap

from gpushap.integrations.handover import Arguments, Method, after, instead_of
from gpushap.integrations.shap_trees import refuse_if_fatal, stand_in_for


def _shaps_own(name: str) -> Method:
    return inspect.unwrap(getattr(shap.TreeExplainer, name))  # `patch_shap` may be in force


def _prepare(explainer: Any, call: Arguments) -> None:
    explainer._stand_in = stand_in_for(explainer, call["model"], {})


class GPUTreeExplainer(shap.TreeExplainer):
    """`shap.TreeExplainer` on gpushap's tree engine: on a GPU if one works, and otherwise on the CPU."""

    __init__ = after(_shaps_own("__init__"), _prepare, refuse_if_fatal)
    shap_values = instead_of(
        _shaps_own("shap_values"), lambda self, call: self._stand_in.shap_values(self, call)
    )
    shap_interaction_values = instead_of(
        _shaps_own("shap_interaction_values"),
        lambda self, call: self._stand_in.shap_interaction_values(self, call),
    )
