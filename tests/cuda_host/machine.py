"""The double of the `cupy` module: a small GPU with memory, streams and a compiler."""

import functools
import importlib
import math
import threading
from types import SimpleNamespace

import numpy as np

from gpushap_kernels.cuda import runtime
from tests.cuda_host import build
from tests.cuda_host.arrays import DeviceArray, Memory, lookup, poison, unwrap

SHARED_LIMIT = 64 * 1024  # as on sm_75


def registration(file):
    """The module that says how to check a shipped .cu file. See the package's docstring."""
    return importlib.import_module(f"tests.cuda.sources.{file.removesuffix('.cu')}")


@functools.cache
def _shipped():
    return {runtime.read_source(path.name): path.name for path in runtime.SOURCES.glob("*.cu")}


class Namespace(SimpleNamespace):
    """Its own attributes, and then those of the same NumPy module that CuPy has too."""

    def __getattr__(self, name):
        return lookup(self.prefix + name)


class Pinned(bytearray):
    pass


def _is_pinned(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, Pinned)


class Stream:
    """Work is done at once, but the host sees an asynchronous copy complete only when it waits."""

    def __init__(self, machine, non_blocking=False):
        self._machine, self.pending = machine, []

    def __enter__(self):
        self._machine.streams.entered = [*self._machine.streams.entered, self]
        return self

    def __exit__(self, *error):
        self._machine.streams.entered = self._machine.streams.entered[:-1]

    def synchronize(self):
        self._machine.waits += 1
        while self.pending:
            self.pending.pop(0)()


class Device:
    def __init__(self, machine, number=None):
        self._current, self.id = machine.current, machine.current.device if number is None else number
        self.attributes = {"MaxSharedMemoryPerBlockOptin": SHARED_LIMIT}
        assert self.id < machine.n_devices

    def __enter__(self):
        self._before, self._current.device = self._current.device, self.id

    def __exit__(self, *error):
        self._current.device = self._before


class Function:
    shared_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, machine, source, options, name):
        self._machine, self._key = machine, (source, options, name)

    def __call__(self, grid, block, arguments, shared_mem=0):
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        limits = (2**31 - 1, 65535, 65535, 1024, 1024, 64)
        if math.prod(block) > 1024 or not all(
            0 < n <= most for n, most in zip(grid + block, limits, strict=True)
        ):
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: grid {grid}, block {block}")
        if not 0 <= shared_mem <= self.max_dynamic_shared_size_bytes <= SHARED_LIMIT:
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: {shared_mem} bytes of shared memory")
        if any(x.device.id != self._machine.current.device for x in arguments if isinstance(x, DeviceArray)):
            raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS: an argument is on another GPU")
        launch = build.Launch(*self._key, (*grid, *block, shared_mem), unwrap(arguments))
        _, options, name = self._key
        stream = self._machine.streams.entered[-1]
        self._machine.launches.append(
            SimpleNamespace(
                name=name,
                options=options,
                grid=grid,
                block=block,
                stream=stream,
                device=self._machine.current.device,
            )
        )
        if self._machine.records is not None:
            self._machine.records.setdefault(self._key[:2], []).append(launch.record())
        launch.run()


class Machine:
    def __init__(self):
        DeviceArray.machine = self
        self.memory = Memory(2**30)  # set `.total` to make the GPU smaller; read `.peak`
        self.n_devices = 1  # which share that memory
        self.current = type("Current", (threading.local,), {"device": 0})()
        self.launches = []
        self.operations = 0  # of array maths, each of which CuPy does by a launch or a few
        self.waits = 0  # of the host, for the GPU
        self.records = None  # a dict, to keep each launch for `build.replay`
        self.streams = type("Streams", (threading.local,), {"entered": [Stream(self)]})()
        self.cupy = Namespace(
            prefix="",
            linalg=Namespace(prefix="linalg."),
            cuda=self._cuda(),
            ndarray=DeviceArray,
            array=functools.partial(self._asarray, copy=True),
            asarray=self._asarray,
            asnumpy=lambda x: x.get() if isinstance(x, DeviceArray) else np.asarray(x),
            from_dlpack=self._view,
            RawModule=self._module,
            get_array_module=lambda *xs: self.cupy if any(isinstance(x, DeviceArray) for x in xs) else np,
            get_default_memory_pool=lambda: self.pool,
        )
        self.pool = SimpleNamespace(
            free_bytes=lambda: 0, get_limit=lambda: 0, used_bytes=lambda: self.memory.used
        )

    def _cuda(self):
        api = SimpleNamespace(
            driverGetVersion=lambda: 12090,
            getDeviceCount=lambda: self.n_devices,
            getDevice=lambda: self.current.device,
            getDeviceProperties=lambda _: {"name": b"host build", "totalGlobalMem": self.memory.total},
            memGetInfo=lambda: (self.memory.total - self.memory.used, self.memory.total),
        )
        return SimpleNamespace(
            runtime=api,
            nvrtc=SimpleNamespace(getVersion=lambda: (12, 9)),
            Device=functools.partial(Device, self),
            Stream=functools.partial(Stream, self),
            get_current_stream=lambda: self.streams.entered[-1],
            alloc_pinned_memory=lambda size: Pinned(b"\xff" * size),
        )

    def _view(self, x):
        memory = SimpleNamespace(__array_interface__=x.__cuda_array_interface__, owner=x)
        return DeviceArray(np.asarray(memory))

    def _asarray(self, x, dtype=None, order=None, *, copy=None, blocking=False):
        if not hasattr(x, "__cuda_array_interface__"):
            self.waits += blocking
            return DeviceArray(np.array(unwrap(x, host_allowed=True), dtype, order=order))
        x = x if isinstance(x, DeviceArray) else self._view(x)
        converted = np.array(x.host, dtype, order=order, copy=copy)
        return x if converted is x.host else DeviceArray(converted)

    def _module(self, *, code, options):
        if file := _shipped().get(code):
            listed = map(runtime.compiler_options, registration(file).SPECIALISATIONS)
            assert options in listed, f"{options} is not among the SPECIALISATIONS of {file}"
        return SimpleNamespace(get_function=functools.partial(Function, self, code, options))

    def upload(self, target, source, stream):
        if not isinstance(source, np.ndarray) or (source.shape, source.dtype) != (target.shape, target.dtype):
            raise TypeError("set needs a NumPy array of the same shape and dtype")
        if not target.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        target[...] = source
        if _is_pinned(source):
            sent = source.tobytes()

            def check():
                assert source.tobytes() == sent, "a pinned buffer was changed while it was being copied"

            (stream or self.streams.entered[-1]).pending.append(check)

    def download(self, source, stream, order, out, blocking):
        stream, values = stream or self.streams.entered[-1], source.copy(order)
        out = np.empty_like(values) if out is None else out
        if (out.shape, out.dtype) != (source.shape, source.dtype) or not out.flags.forc:
            raise TypeError("get needs a contiguous `out` of the same shape and dtype")
        stream.pending.append(functools.partial(np.copyto, poison(out), values))
        if blocking:
            stream.synchronize()
        return out
