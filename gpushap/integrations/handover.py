"""Runs gpushap in place of one of shap's methods, and hands back what it does not cover."""

import functools
import inspect
import logging
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from gpushap.errors import InputError, ModelError

Method: TypeAlias = Callable[..., Any]
Arguments: TypeAlias = dict[str, Any]  # of a call to shap's method, by name, with shap's own defaults
Options: TypeAlias = dict[str, Any]  # device and n_jobs

_log = logging.getLogger("gpushap")
_logged: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


class Uncovered(Exception):
    """The message says why shap must do this work itself."""


# What gpushap refuses, shap either answers or refuses in the words that its callers expect.
REFUSALS = (Uncovered, InputError, ModelError)


def instead_of(original: Method, ours: Callable[[Any, Arguments], Any]) -> Method:
    """A method that calls `ours(explainer, arguments)`, or `original` if that is refused."""
    signature = inspect.signature(original)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return ours(self, _named(signature, self, args, kwargs))
        except REFUSALS as reason:
            note(self, str(reason))
        return original(self, *args, **kwargs)

    return _disguised(method, original)


def after(
    original: Method, ours: Callable[[Any, Arguments], None], check: Callable[[Arguments], None] | None = None
) -> Method:
    """A constructor that calls `check`, lets shap store its arguments, and then calls `ours`."""
    signature = inspect.signature(original)

    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        call = _named(signature, self, args, kwargs)
        if check is not None:
            check(call)
        original(self, *args, **kwargs)
        ours(self, call)

    return _disguised(method, original)


def note(explainer: Any, reason: str) -> None:
    """Logs each reason once for an explainer, which may be called in a loop."""
    seen = _logged.setdefault(explainer, set())
    if reason not in seen:
        seen.add(reason)
        _log.warning("gpushap leaves this %s to shap: %s", type(explainer).__name__, reason)


def decline_if(condition: Any, reason: str) -> None:
    if condition:
        raise Uncovered(reason)


def decline_if_overridden(explainer: Any, kind: type, *names: str) -> None:
    """For the steps of shap's algorithm that gpushap would skip."""
    for name in names:
        own = getattr(getattr(explainer, name), "__func__", None)
        decline_if(own is not getattr(kind, name), f"it has its own {name} method")


def _named(signature: inspect.Signature, self: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
    bound = signature.bind(self, *args, **kwargs)
    bound.apply_defaults()
    extra = bound.arguments.pop("kwargs", {})
    return {**bound.arguments, **extra}


def _disguised(method: Method, original: Method) -> Method:
    # shap's `load` reads a constructor's parameters with getfullargspec, which does not follow __wrapped__.
    method.__dict__["__signature__"] = inspect.signature(original)
    return functools.wraps(original)(method)
