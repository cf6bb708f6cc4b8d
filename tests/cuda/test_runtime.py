"""Choosing a device, and moving arrays to and from it."""

import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gpushap.errors import DeviceError, InputError
from gpushap.runtime.device import choose_device
from gpushap_kernels.cuda import runtime


def test_a_working_gpu_is_chosen_unless_the_cpu_is_asked_for(cuda):
    assert [choose_device(name).kind for name in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="'auto', 'cpu', 'cuda', not 'gpu'"):
        choose_device("gpu")


def assert_unusable(reason):
    assert choose_device("auto").kind == "cpu" and reason in choose_device("auto").reason
    with pytest.raises(DeviceError, match=reason):
        choose_device("cuda")


def test_without_cupy_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(runtime, "probe", runtime.probe.__wrapped__)
    assert_unusable('CuPy is not installed: install gpushap with its "cuda12" or "cuda13" extra')


@pytest.mark.parametrize(
    ("module", "name", "answer", "reason"),
    [
        ("runtime", "driverGetVersion", 0, "no NVIDIA driver"),
        ("runtime", "getDeviceCount", 0, "finds no GPU"),
        ("runtime", "getDeviceCount", RuntimeError("cudaErrorInsufficientDriver"), "InsufficientDriver"),
        ("nvrtc", "getVersion", OSError("libnvrtc.so"), "NVRTC compiler is missing"),
    ],
)
def test_each_missing_piece_is_named(host_gpu, module, name, answer, reason):
    setattr(getattr(host_gpu.cupy.cuda, module), name, mock.Mock(side_effect=[answer]))
    assert_unusable(reason)


def test_another_library_s_device_array_is_viewed_not_copied(cuda):
    x = runtime.to_device(np.arange(3.0))
    foreign = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    assert runtime.to_device(foreign).data.ptr == x.data.ptr
    assert runtime.to_host(foreign).tolist() == [0, 1, 2]


def test_an_array_on_another_gpu_is_refused(host_gpu):
    x = runtime.to_device(np.ones(2))
    x.device = SimpleNamespace(id=1)
    with pytest.raises(DeviceError, match=r"cupy.cuda.Device\(1\)"):
        runtime.to_device(x)


def test_a_limit_on_cupy_s_pool_bounds_the_free_memory(host_gpu):
    host_gpu.pool.get_limit = lambda: 1000
    held = runtime.xp().zeros(100, np.uint8)
    assert runtime.free_memory() == 1000 - held.nbytes
