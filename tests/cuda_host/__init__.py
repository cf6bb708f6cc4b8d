"""Runs the shipped CUDA code and its launchers with no GPU: a host build behind a strict double of CuPy.

A test takes the `device` fixture (CPU, this build, hardware), `cuda` (the last two) or `host_gpu` (this one).

Array maths
    Write it against `runtime.xp()`. The double offers only the names and keywords in cupy_api.txt. It refuses
    `np.asarray(device_array)`, host arrays as operands, and allocations beyond `host_gpu.memory`. `empty` is
    poisoned, and an asynchronous copy arrives only when its stream is waited for.

A new kernel
    1. Write kernels/gpushap_kernels/cuda/NAME.cu, with `extern "C" __global__` functions and no libraries.
       Barriers and shuffles work, on host threads, which is slow: keep them out of files that need none.
       Dynamic shared memory is one `extern __shared__ TYPE name[];` at file scope, and no static one.
    2. Launch it with `runtime.Kernel("NAME.cu", "function", REAL=np.float32)(grid, block, *arguments)`.
    3. Write tests/cuda/sources/NAME.py, with
           SPECIALISATIONS = [{"REAL": np.float32}, {"REAL": np.float64}]  # the double launches no others
           FLOAT64 = {"function": {"cvt", "add"}}  # optional: float64 operations meant in a float32 build
           def exercise(): ...  # launches each kernel through its launcher, on small and ragged shapes
       tests/cuda/test_sources.py then compiles each specialisation with NVRTC, and replays the launches of
       `exercise` under AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer.
"""

from contextlib import contextmanager
from unittest import mock

from gpushap_kernels.cuda import runtime


@contextmanager
def installed():
    """Makes `runtime` use the double. `import cupy` is untouched, so that no other library sees it."""
    from tests.cuda_host.machine import Machine

    machine = Machine()
    _forget()
    try:
        with mock.patch.object(runtime, "_import_cupy", lambda: machine.cupy):
            yield machine
    finally:
        _forget()


def _forget():
    runtime.probe.cache_clear()
    runtime.lasting_stream.cache_clear()
    runtime._function.cache_clear()
