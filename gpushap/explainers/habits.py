"""The keywords that shap's users add to an explainer and its calls."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gpushap.errors import FROM_SHAP, InputError
from gpushap.runtime.progress import silenced

Method = TypeVar("Method", bound=Callable[..., Any])
# Each asks for something that gpushap does not do, unless it has one of these values.
_ONLY: dict[str, tuple[Any, ...]] = {
    "approximate": (False,),
    "tree_limit": (None, -1),
    "main_effects": (False,),
    "outputs": (None,),
    "batch_size": ("auto",),
    "fixed_context": (None, "auto"),
}
_TAKEN = {*_ONLY, "silent", "max_evals", "error_bounds"}


def with_masker(make: Method) -> Method:
    """In shap, these explainers call their background `masker`."""

    @functools.wraps(make)
    def call(*arguments: Any, **options: Any) -> None:
        renamed = {"data": options.pop("masker")} if "masker" in options else {}
        make(*arguments, **options, **renamed)

    return cast(Method, call)


def with_shaps_keywords(method: Method) -> Method:
    """An exact method more than meets any `max_evals`, and a sampled one always gives its errors."""
    own = inspect.signature(method).parameters.keys()
    is_sampled, taken = "nsamples" in own, _TAKEN - own

    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        if taken.isdisjoint(options):
            return method(*arguments, **options)
        given = {name: options.pop(name) for name in taken & options.keys()}
        for name in given.keys() & _ONLY.keys():
            if not any(given[name] is allowed or given[name] == allowed for allowed in _ONLY[name]):
                raise InputError(f"a call does not take {name}={given[name]!r}: {FROM_SHAP}")
        if is_sampled and given.get("max_evals", "auto") != "auto":
            if "nsamples" in options:
                raise InputError("max_evals is another name for nsamples, so give only one of them")
            options["nsamples"] = given["max_evals"]
        with silenced(bool(given.get("silent"))):
            return method(*arguments, **options)

    return cast(Method, call)
