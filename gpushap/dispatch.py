"""The one call that explains any model, on a table in memory or a lazy one."""

from typing import Any

from gpushap.explainers.choice import make_explainer, without_none
from gpushap.explainers.direct import cliff_of
from gpushap.explainers.options import options_of
from gpushap.models.outputs import library_of
from gpushap.validation import read_interactions, require_known

_CALL_OPTIONS = ("y", "interactions", "offset", "first_row", "check_additivity")


def explain(
    model: Any, X: Any, background: Any = None, method: str = "auto", device: str = "auto", **options: Any
) -> Any:
    """Explains the rows of `X`, and records the method that was used in the result's `method`.

    `method` is "auto", "tree", "linear", "exact", "kernel", "permutation", "sampling", "partition" or
    "gradient". Only tree models and text pipelines need no background, which may also be a masker or a
    tokenizer. `options` go to the explainer or to its call. A Dask or Spark frame gives a lazy one. With
    Spark's, `keep`, `top_k`, `direction` and `features` are as in `explain_file`.
    """
    if library_of(type(X)) == "pyspark":
        from gpushap.batch.spark import explain_spark

        return explain_spark(model, X, background, method, device, **without_none(options))
    call_options = without_none({name: options.pop(name, None) for name in _CALL_OPTIONS})
    if (interactions := read_interactions(call_options.pop("interactions", False))) is not False:
        call_options["interactions"] = interactions
    explainer = make_explainer(
        model, background, method, device, interactions="interactions" in call_options, **options
    )
    require_known(call_options, options_of(explainer.__call__), type(explainer).__name__)
    cliff = cliff_of(explainer, "offset" in call_options, X)
    if library_of(type(X)).startswith("dask"):
        from gpushap.batch.lazy import explain_dask

        if cliff is not None:
            cliff.tell()
        return explain_dask(explainer, X, **call_options)
    return explainer(X, **call_options) if cliff is None else cliff.call(explainer, X, call_options)
