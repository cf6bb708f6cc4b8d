"""Answers for modules that a release had and that have since moved, since its pickles name them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module or package, with those that now hold its names.
_MOVED = {
    "explainers.catboost": ["released"],
    "explainers.local": ["released"],
    "explainers.pipeline": ["released"],
    "players": ["tables.feature_map"],
}


class _Finder:
    """It comes last in `sys.meta_path`, so it is asked only for what does not exist."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if package == "gpushap" and old in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for new in _MOVED[module.__name__.partition(".")[2]]:
            names = vars(importlib.import_module(f"gpushap.{new}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Finder())
