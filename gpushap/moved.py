"""Answers for modules that a release had and that have since moved, since its pickles name them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module or package that has gone, with the one that holds its classes now.
_MOVED = {
    **{
        f"analysis.{name}": f"inspection.{name}"
        for name in ("ale", "h_statistic", "partial_dependence", "permutation_importance", "surrogate")
    },
    **{f"batch.{name}": f"results.{name}" for name in ("layout", "loading", "manifest")},
    **{f"explainers.{name}": "released" for name in ("local", "pipeline")},
    **{f"explainers.tree_{name}": f"treeshap.{name}" for name in ("baseline", "scales")},
    "analysis.effects": "inspection",
    "anchors": "results.anchors",
    "background": "data.background",
    "explanation": "results.explanation",
    "players": "data.feature_map",
    "settings": "runtime.settings",
    "tables": "data",
}


def _successor(name: str) -> str | None:
    for old, new in _MOVED.items():
        if f"{name}.".startswith(f"gpushap.{old}."):
            return name.replace(old, new, 1)
    return None


class _Finder:
    """It comes last in `sys.meta_path`, so it is asked only for what does not exist."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if _successor(name) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(importlib.import_module(str(_successor(module.__name__))))
        vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Finder())
