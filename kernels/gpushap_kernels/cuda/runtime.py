"""The only module that imports CuPy, and only when a GPU is asked for."""

import functools
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.errors import DeviceError

SOURCES = Path(__file__).parent
_INCLUDE = re.compile(r'^#include "(\w+\.cuh)"$', re.MULTILINE)
_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "long long"}
_INSTALL = 'install gpushap with its "cuda12" or "cuda13" extra, whichever matches the driver'
_COMPILING = threading.Lock()  # or each thread of a first call would compile the same kernel
MOST_GRID_HEIGHT = 65535
_DEFAULT_SHARED_BYTES = 48 * 1024  # a kernel must ask for more than this


class Probe(NamedTuple):
    usable: bool
    reason: str  # the device's name, or what is missing


@functools.cache
def _import_cupy() -> Any:
    if "CUPY_CACHE_DIR" not in os.environ and not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ.setdefault("CUPY_CACHE_IN_MEMORY", "1")  # its cache is under the home folder
    import cupy

    return cupy


def xp() -> Any:
    """The CuPy module, for array maths on the device."""
    try:
        return _import_cupy()
    except ImportError as error:
        if error.name == "cupy":
            raise DeviceError(f"CuPy is not installed: {_INSTALL}") from None
        raise DeviceError(f"CuPy is installed but cannot be imported: {error.__cause__ or error}") from error


@functools.cache
def probe() -> Probe:
    """Whether kernels can run here. Checks CuPy, the driver, the device and NVRTC, in that order."""
    try:
        return Probe(True, _describe_working_device())
    except DeviceError as error:
        return Probe(False, str(error))


if hasattr(os, "register_at_fork"):  # a child cannot use its parent's CUDA context
    os.register_at_fork(after_in_child=probe.cache_clear)


def _describe_working_device() -> str:
    cupy = xp()
    api = cupy.cuda.runtime
    driver = _attempt(api.driverGetVersion, "the CUDA runtime cannot be loaded")
    if driver == 0:
        raise DeviceError("no NVIDIA driver was found")
    version = f"CUDA {driver // 1000}.{driver % 1000 // 10}"
    if _attempt(api.getDeviceCount, f"the NVIDIA driver ({version}) offers no usable GPU") == 0:
        raise DeviceError(f"the NVIDIA driver ({version}) finds no GPU")
    _attempt(lambda: cupy.cuda.nvrtc.getVersion(), f"the NVRTC compiler is missing: {_INSTALL}")
    _attempt(lambda: int(cupy.arange(2).sum()), "the GPU cannot compile and run a trial kernel")
    properties = api.getDeviceProperties(current_device())
    return f"{properties['name'].decode()}, {properties['totalGlobalMem'] / 2**30:.0f} GiB, {version}"


def _attempt(step: Callable[[], Any], failure: str) -> Any:
    try:
        return step()
    except Exception as error:  # CuPy's loaders, compiler and bindings share no base class
        raise DeviceError(f"{failure} ({str(error).strip()})") from error


def current_device() -> int:
    return int(xp().cuda.runtime.getDevice())


def device_count() -> int:
    return int(xp().cuda.runtime.getDeviceCount())


def free_memory() -> int:
    """The bytes that CuPy can still allocate, within the limit of its pool if one is set."""
    pool = xp().get_default_memory_pool()
    free = xp().cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def require_room(size: int, purpose: str, advice: str) -> None:
    if size > (free := free_memory()):
        raise DeviceError(
            f"{purpose} needs {size / 1e6:,.1f} MB of GPU memory, but {free / 1e6:,.1f} MB is free: {advice}"
        )


def shared_memory_limit() -> int:
    """The most bytes of shared memory that one block can have."""
    return int(xp().cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


def is_device_array(x: object) -> bool:
    """True of a CuPy array or a CUDA tensor. Imports nothing."""
    # A tensor that tracks gradients raises RuntimeError when asked for the interface.
    return getattr(x, "is_cuda", None) is True or hasattr(x, "__cuda_array_interface__")


def as_device_array(x: Any) -> AnyArray:
    """A CuPy view of a CuPy array or CUDA tensor."""
    cupy = xp()
    if not isinstance(x, cupy.ndarray):
        x = _detached(x)
        # DLPack makes our stream wait for the producer's, which PyTorch's array interface does not.
        x = cupy.from_dlpack(x) if hasattr(x, "__dlpack__") else cupy.asarray(x)
    if x.device.id != current_device():
        raise DeviceError(
            f"the array is on GPU {x.device.id}, but the current one is GPU {current_device()}: "
            f"call gpushap within `with cupy.cuda.Device({x.device.id}):`"
        )
    return x


def to_device(x: Any, dtype: Any = None) -> AnyArray:
    """A C-contiguous CuPy array, ready for any stream if `x` came from the host. Copies only if it must."""
    x = as_device_array(x) if is_device_array(x) else x
    return xp().asarray(x, dtype, order="C", blocking=True)


def send(x: Any, dtype: Any = None) -> AnyArray:
    """As `to_device`, for the current stream alone. The host does not wait for that stream."""
    return xp().asarray(as_device_array(x) if is_device_array(x) else x, dtype, order="C")


def to_host(x: Any) -> Array:
    """A NumPy array, from either side."""
    return as_device_array(x).get() if is_device_array(x) else np.asarray(_detached(x))


def _detached(x: Any) -> Any:
    """PyTorch does not share the memory of a tensor that tracks gradients."""
    return x.detach() if getattr(x, "requires_grad", None) is True else x


def pinned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """A page-locked host array: the only kind that can be copied while a kernel runs."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, buffer=xp().cuda.alloc_pinned_memory(max(size, 1)))


def on_device(number: int) -> Any:
    """A context in which that GPU is the current one. Each thread has a current GPU of its own."""
    return xp().cuda.Device(number)


def new_stream() -> Any:
    """A stream that waits for no other. Within `with stream:`, all copies and launches join it."""
    return xp().cuda.Stream(non_blocking=True)


@functools.cache
def lasting_stream(device: int, number: int) -> Any:
    """Of the current GPU. CuPy pools memory by stream, so new ones would never reuse an allocation."""
    return new_stream()


def synchronize() -> None:
    """Waits for the current stream."""
    xp().cuda.get_current_stream().synchronize()


def blocks(items: int, per_block: int) -> int:
    return -(-items // per_block)


def grid_height(items: int, per_block: int = 1) -> int:
    """Blocks along y, for a kernel that strides over the items that CUDA's limit leaves out."""
    return min(blocks(items, per_block), MOST_GRID_HEIGHT)


class Kernel:
    """A `__global__` function of a shipped .cu file. Each keyword is a macro: a number, or a dtype.

    It is compiled at its first launch, and CuPy keeps the result on disk.
    """

    def __init__(self, file: str, name: str, **defines: Any) -> None:
        self._key = (file, name, compiler_options(defines))

    def __call__(
        self, grid: int | tuple[int, ...], block: int | tuple[int, ...], *arguments: Any, shared: int = 0
    ) -> None:
        """Launches on the current stream, with `shared` bytes of dynamic shared memory.

        Arguments are C-contiguous CuPy arrays, NumPy scalars of the parameter's own type, or Python
        integers for `long long`. An empty grid does nothing.
        """
        grid, block = (tuple(map(int, np.atleast_1d(size))) for size in (grid, block))
        if 0 in grid:
            return
        with _COMPILING:
            function = _function(*self._key, current_device())
        if shared > _DEFAULT_SHARED_BYTES and shared > function.max_dynamic_shared_size_bytes:
            function.max_dynamic_shared_size_bytes = shared_memory_limit() - function.shared_size_bytes
        function(grid, block, tuple(map(_typed, arguments)), shared_mem=shared)


def _typed(argument: Any) -> Any:
    if type(argument) is int:
        return np.int64(argument)
    if isinstance(argument, np.generic) or (is_device_array(argument) and argument.flags.c_contiguous):
        return argument
    raise TypeError(f"a kernel takes NumPy scalars and C-contiguous device arrays, not this {type(argument)}")


def compiler_options(defines: dict[str, Any]) -> tuple[str, ...]:
    def text(value: Any) -> object:
        return (
            int(value) if isinstance(value, int | np.integer | np.bool_) else _C_TYPES[np.dtype(value).name]
        )

    return ("--std=c++17", *(f"-D{name}={text(value)}" for name, value in sorted(defines.items())))


def read_source(file: str) -> str:
    """A shipped file with its own headers pasted in, since CuPy's cache would miss an edit to them."""
    return _INCLUDE.sub(lambda match: read_source(match[1]), (SOURCES / file).read_text(encoding="utf-8"))


@functools.cache
def _function(file: str, name: str, options: tuple[str, ...], device: int) -> Any:
    """`device` only keys the cache: a kernel's attributes are set on each GPU apart."""
    return xp().RawModule(code=read_source(file), options=options).get_function(name)
