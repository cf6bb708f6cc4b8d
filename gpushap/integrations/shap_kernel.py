"""The coalition engine, with the budgets and shapes of shap's `KernelExplainer` and `SamplingExplainer`."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
import shap
from shap.utils._legacy import IdentityLink, LogitLink

from gpushap.coalitions.sparsity import read_penalty
from gpushap.data.background import Background
from gpushap.errors import listed
from gpushap.explainers.kernel import KernelExplainer
from gpushap.explainers.sampling import SamplingExplainer
from gpushap.integrations.handover import Arguments, Options, decline_if, decline_if_overridden
from gpushap.integrations.shap_inputs import aligned, as_function, next_seed, progress
from gpushap_kernels.arrays import Array

_FEWEST_ORDERS = 4


def kernel_values(explainer: Any, call: Arguments, options: Options) -> Array:
    decline_if_overridden(explainer, shap.KernelExplainer, "explain", "addsample", "run", "solve")
    l1_reg = call.get("l1_reg", "num_features(10)")
    penalty = read_penalty(l1_reg)
    decline_if(isinstance(penalty, float), "a lasso's alpha, whose scale is particular to shap")
    if isinstance(penalty, int) and penalty >= explainer.P:
        l1_reg = False  # it would keep every feature
    method = {"nsamples": call.get("nsamples", "auto"), "l1_reg": l1_reg}
    values = _values(KernelExplainer, explainer, call, options | method)
    return values[..., None] if explainer.vector_out and explainer.D == 1 else values


def sampling_values(explainer: Any, call: Arguments, options: Options) -> Array:
    decline_if_overridden(explainer, shap.SamplingExplainer, "explain", "sampling_estimate")
    decline_if("min_samples_per_feature" in call, "min_samples_per_feature")
    nsamples = call.get("nsamples", "auto")
    if isinstance(nsamples, numbers.Integral):
        # shap counts one feature's differences. An order gives one for each feature.
        nsamples = max(int(nsamples) // explainer.P, _FEWEST_ORDERS) * (explainer.P + 1)
    return _values(SamplingExplainer, explainer, call, options | {"nsamples": nsamples})


def _values(kind: type, explainer: Any, call: Arguments, options: Options) -> Array:
    data = explainer.data
    decline_if(explainer.keep_index, "keep_index=True")
    decline_if(type(explainer.link) not in (IdentityLink, LogitLink), "a custom link")
    decline_if(
        data.groups is not None
        and [list(group) for group in data.groups] != [[j] for j in range(explainer.P)],
        "groups of features",
    )
    if isinstance(X := call["X"], pd.DataFrame):
        _check_columns(X.columns, explainer)
    engine = kind(
        as_function(explainer.model.f),
        Background(data.data, data.weights),
        link=str(explainer.link),
        seed=next_seed(),
        precision="float64",
        progress=progress(call.get("silent")),
        **options,
    )
    rows = aligned(X, data.group_names)
    values = engine.shap_values(rows.cells)
    return values if isinstance(rows.places, slice) else np.take(values, rows.places, axis=1)


def _check_columns(columns: pd.Index, explainer: Any) -> None:
    """Newer releases of shap refuse columns that are not the background's. Older ones go by position."""
    names = [] if explainer.data.group_names is None else list(explainer.data.group_names)
    if set(columns) != set(names) and any(
        own in names and own != name for own, name in zip(columns, names, strict=False)
    ):
        raise ValueError(f"X must have the column names of the background, which are {listed(names)}")
    known = getattr(explainer, "_background_columns", None)
    decline_if(not columns.is_unique, "repeated column names")
    decline_if(known is not None and set(columns) != set(known), "columns that are not the background's")
