"""The one way in which this package compiles a function: without the GIL, and cached on disk."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent
_OWN_IMPORT = re.compile(r"^from gpushap_kernels\.([\w.]+) import", re.MULTILINE)


@functools.cache
def _digest(path: Path) -> str:
    """A hash of a module and of all that it imports from this package."""
    source = path.read_text(encoding="utf-8")
    imported = [_ROOT / f"{name.replace('.', '/')}.py" for name in _OWN_IMPORT.findall(source)]
    parts = [source, *(_digest(module) for module in imported if module.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls."""
    # Numba notices edits only to the function's own file. Its cache files are named after the function,
    # so a name that carries the digest makes an edit to a helper count too.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compiles a function that only kernels call. It cannot allocate, and counts no references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
