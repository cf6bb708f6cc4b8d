"""gpushap behind the explainers of shap that take a masker: Exact, Permutation and Linear."""

import time
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import shap

from gpushap.coalitions.engine import Engine
from gpushap.data.names import numbered
from gpushap.explainers.exact import MOST_PLAYERS, ExactExplainer
from gpushap.explainers.linear import LinearExplainer
from gpushap.explainers.permutation import PermutationExplainer
from gpushap.integrations.handover import Arguments, Options, Uncovered, decline_if, decline_if_overridden
from gpushap.integrations.rounding import without_residue
from gpushap.integrations.shap_inputs import Rows, aligned, as_function, next_seed, progress
from gpushap.integrations.shapley_taylor import taylor_matrices
from gpushap.results.building import squeeze_output
from gpushap.runtime.settings import resolve_settings
from gpushap_kernels.arrays import Array


class _WithoutErrors(PermutationExplainer):
    _fewest_orders = 1


def exact_call(explainer: Any, call: Arguments, options: Options) -> Any:
    decline_if_overridden(explainer, shap.ExactExplainer, "explain_row")
    job, order = TableCall(explainer, call), call["interactions"]
    count, budget = job.background.shape[1], call["max_evals"]
    decline_if(
        count > MOST_PLAYERS or (budget not in (None, "auto") and budget < 2**count),
        f"{count} features have more coalitions than max_evals, or than 2**{MOST_PLAYERS}",
    )
    if order is True or order == 2:
        decline_if(job.link != "identity", "interactions through a link")
        engine = Engine(job.function, job.background, resolve_settings(precision="float64", **options))
        matrices = without_residue(taylor_matrices(engine.game(job.rows.cells)), True)[:, :, job.rows.places]
        # shap folds the outputs into the second feature axis.
        return job.explanation(matrices.reshape(len(matrices), count, -1), engine.base)
    decline_if(order not in (False, 1), "interactions of more than two features")
    return job.explanation(*job.solve(ExactExplainer, options))


def permutation_call(explainer: Any, call: Arguments, options: Options) -> Any:
    decline_if_overridden(explainer, shap.PermutationExplainer, "explain_row")
    decline_if(call["error_bounds"], "error_bounds=True")
    job = TableCall(explainer, call)
    count = job.background.shape[1]
    orders = (20 * count if call["max_evals"] == "auto" else int(call["max_evals"])) // (2 * count + 1)
    decline_if(orders < 1, f"max_evals is too small for one order of {count} features")
    budget = {"nsamples": 2 * count * orders, "seed": next_seed()}
    names = getattr(explainer.model, "output_names", None)
    return job.explanation(
        *job.solve(_WithoutErrors, options | budget), None if names is None else np.array(names)
    )


def linear_values(explainer: Any, call: Arguments, options: Options) -> Array:
    decline_if(explainer.feature_perturbation != "interventional", "correlation-dependent values")
    decline_if(scipy.sparse.issparse(explainer.coef), "sparse coefficients")
    rows = aligned(call["X"], getattr(explainer.masker, "feature_names", None))
    coef, mean = np.asarray(explainer.coef), np.asarray(explainer.mean)
    decline_if(
        {getattr(rows.cells, "dtype", np.dtype(object)).kind, coef.dtype.kind, mean.dtype.kind} - set("fiub"),
        "the data is not an array of numbers",
    )
    engine = LinearExplainer(
        (coef, explainer.intercept), mean[None], precision="float64", progress=False, **options
    )
    values = engine.shap_values(rows.cells).astype(np.result_type(rows.cells.dtype, coef, mean), copy=False)
    values = values[..., None] if coef.shape[:-1] == (1,) else values
    return values if isinstance(rows.places, slice) else values[:, rows.places]


def linear_call(explainer: Any, call: Arguments, options: Options) -> Any:
    decline_if_overridden(explainer, shap.LinearExplainer, "explain_row")
    started, X = time.time(), _only_table(explainer, call)
    values = linear_values(explainer, {"X": X}, options)
    effects = values.reshape(*X.shape, -1)
    return _explanation(
        explainer, X, squeeze_output(effects), explainer.expected_value, started, main_effects=effects.copy()
    )


class TableCall:
    """A call of an explainer that evaluates the model. As in shap, the model is given float64 tables."""

    def __init__(self, explainer: Any, call: Arguments, kind: type = shap.maskers.Independent) -> None:
        self._explainer, self._started, self._silent = explainer, time.time(), call["silent"]
        masker = explainer.masker
        decline_if(type(masker) is not kind, f"the masker is a {type(masker).__name__}")
        decline_if(type(explainer.model) is not shap.models.Model, "the model is one of shap's own")
        decline_if(call["main_effects"], "main_effects=True")
        self._X, self.link = _only_table(explainer, call), link_of(explainer)
        self.function = as_function(explainer.model.inner_model)
        names = masker.feature_names if masker.output_dataframe else None
        cells, places = aligned(self._X, names)
        self.rows, self.background = Rows(_floats(cells), places), _floats(masker.data)
        if names is not None:
            self.background = pd.DataFrame(self.background, columns=names)
        self.output_shape = explainer.model(self.background[:2].copy()).shape[1:]

    def solve(self, kind: type, options: Options) -> tuple[Array, Any]:
        engine = kind(
            self.function,
            self.background,
            link=self.link,
            precision="float64",
            progress=progress(self._silent),
            **options,
        )
        return engine.shap_values(self.rows.cells), engine.expected_value

    def explanation(self, values: Array, base: Any, output_names: Array | None = None) -> Any:
        values, base = values[:, self.rows.places], np.reshape(base, self.output_shape)
        return _explanation(self._explainer, self._X, values, base, self._started, output_names=output_names)


def _only_table(explainer: Any, call: Arguments) -> Any:
    tables = call["args"]
    decline_if(
        len(tables) != 1 or not isinstance(tables[0], pd.DataFrame | np.ndarray) or tables[0].ndim != 2,
        "the data is not one dense table",
    )
    decline_if(not len(tables[0]), "the data has no rows")
    is_packed_here = not isinstance(explainer, shap.PartitionExplainer)
    decline_if(is_packed_here and explainer.output_names is not None, "output_names")
    return tables[0]


def link_of(explainer: Any) -> str:
    if explainer.link is shap.links.identity:
        return "identity"
    decline_if(explainer.link is not shap.links.logit, "a custom link")
    decline_if(explainer.linearize_link, "a linearized link (linearize_link=False is covered)")
    return "logit"


def _floats(cells: Any) -> Array:
    try:
        return np.asarray(cells, np.float64)
    except (TypeError, ValueError):
        raise Uncovered("the data is not a dense table of numbers") from None


def _explanation(explainer: Any, X: Any, values: Array, base: Any, started: float, **fields: Any) -> Any:
    names = explainer.feature_names
    if isinstance(X, pd.DataFrame):
        X, names = X.to_numpy(), list(X.columns)
    elif names is None:
        names = list(numbered(X.shape[1]))
    elif isinstance(names[0], list | tuple):  # a list of names for each of the model's arguments
        names = names[0]
    return shap.Explanation(
        values,
        np.repeat(np.asarray(base)[None], len(X), axis=0),
        X,
        feature_names=list(names),
        compute_time=time.time() - started,
        **fields,
    )
