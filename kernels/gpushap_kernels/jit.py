"""The one way in which this package compiles a function: without the GIL, and cached on disk.

Compiling is most of a first run's time, so kernels take their scratch arrays as arguments. An allocation, or
a call of `min` or `max`, has Numba compile further functions. A branch on `argument is None` is not compiled
for the calls that do not take it.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.extending import intrinsic

from gpushap_kernels.collector import collector_paused

Function = TypeVar("Function", bound=Callable[..., Any])

NOTICE = "gpushap is compiling kernels for this processor. It takes a few seconds, and is done only once."
_ROOT = Path(__file__).parent
_OWN_IMPORT = re.compile(r"^from gpushap_kernels\.([\w.]+) import", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


@functools.cache
def _digest(path: Path) -> str:
    """A hash of a module and of all that it imports from this package."""
    source = path.read_text(encoding="utf-8")
    imported = [_ROOT / f"{name.replace('.', '/')}.py" for name in _OWN_IMPORT.findall(source)]
    parts = [source, *(_digest(module) for module in imported if module.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:12]


def kernel(function: Function, allocates: bool = False) -> Function:
    """Compiles a function that Python calls."""
    # Numba notices edits only to the function's own file. Its cache files are named after the function,
    # so a name that carries the digest makes an edit to a helper count too.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    compiled = numba.njit(nogil=True, **_OPTIONS | {"_nrt": allocates})(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


def allocating_kernel(function: Function) -> Function:
    return kernel(function, allocates=True)


def helper(function: Function) -> Function:
    """Compiles a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@intrinsic
def compact(_: Any) -> Any:
    """Keeps LLVM from unrolling the calling function's loops, for where that only slows compiling."""
    return types.void(), lambda c, builder, s, args: builder.function.attributes.add("optsize")


class _Compilations(event.Listener):
    """Hears of what Numba's cache lacks, under its compiler's lock, and says once why the call is slow."""

    def __init__(self) -> None:
        self._has_spoken, self._under_way = False, list[ExitStack]()

    def on_start(self, compilation: Any) -> None:
        self._under_way.append(ExitStack())
        if not str(compilation.data["dispatcher"].py_func.__module__).startswith(__package__):
            return
        self._under_way[-1].enter_context(collector_paused())
        if not self._has_spoken and sys.stderr is not None and sys.stderr.isatty():
            self._has_spoken = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compilation: Any) -> None:
        if self._under_way:
            self._under_way.pop().close()


event.register("numba:compile", _Compilations())
