"""Builds an explainer from options, and names any that it does not take."""

import inspect
from typing import Any

from gpushap.validation import require_known


def build(kind: type, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    known = {
        name
        for base in kind.__mro__
        if "__init__" in vars(base)
        for name in options_of(vars(base)["__init__"])
    }
    require_known(options, known, kind.__name__)
    return kind(*arguments, **options)


def options_of(function: Any) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.default is not each.empty}
