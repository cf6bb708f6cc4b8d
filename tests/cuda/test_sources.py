"""Every shipped .cu file under NVIDIA's compiler and the sanitizers. See tests/cuda_host to add one."""

import sys
from pathlib import Path

import pytest

from gpushap_kernels.cuda import runtime
from tests.cuda_host import build, nvrtc
from tests.cuda_host.machine import registration

SHIPPED = sorted(path.name for path in runtime.SOURCES.glob("*.cu"))
REGISTERED = sorted(f"{path.stem}.cu" for path in Path(__file__).with_name("sources").glob("*.py"))
SPECIALISATIONS = [
    pytest.param(file, options, id=" ".join([file, *options[1:]]))
    for file in REGISTERED
    for options in map(runtime.compiler_options, registration(file).SPECIALISATIONS)
]


def test_every_shipped_file_is_registered():
    assert SHIPPED == REGISTERED
    assert all(registration(file).SPECIALISATIONS for file in SHIPPED)


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed only on Linux")
@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
@pytest.mark.parametrize(("file", "options"), SPECIALISATIONS)
def test_kernels_compile_with_no_spill_and_no_stray_float64(file, options, architecture):
    source = runtime.read_source(file)
    kernels = nvrtc.compile_kernels(source, options, architecture)
    assert sorted(kernels) == sorted(build.kernel_names(source))
    meant = getattr(registration(file), "FLOAT64", {})
    for name, kernel in kernels.items():
        assert kernel.spilled == 0, name
        if not any(option.endswith("=double") for option in options):
            assert kernel.float64_operations - {"ld", "st", "mov"} <= set(meant.get(name, ())), name


@pytest.mark.parametrize("file", REGISTERED)
def test_kernels_stay_in_bounds_and_do_not_race(file, host_gpu):
    source = runtime.read_source(file)
    host_gpu.records = {}
    registration(file).exercise()
    assert {launch.name for launch in host_gpu.launches} >= set(build.kernel_names(source))
    own = {options: records for (code, options), records in host_gpu.records.items() if code == source}
    for options, records in own.items():
        for sanitizer in build.sanitizers(source):
            assert not (report := build.replay(source, options, sanitizer, records)), report
