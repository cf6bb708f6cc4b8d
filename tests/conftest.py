import signal

import pytest

from gpushap_kernels.cuda import runtime
from tests import cuda_host

HARDWARE = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, which the tests of it would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not runtime.probe().usable:
        pytest.skip(runtime.probe().reason)


@pytest.fixture
def host_gpu():
    """Stands the host build in for a GPU, and gives its `Machine`, whose memory a test may shrink."""
    with cuda_host.installed() as machine:
        yield machine


def _back_end(request):
    if request.param == "cuda_host":
        request.getfixturevalue("host_gpu")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", "cuda_host", HARDWARE])
def device(request):
    """The value to pass as `device=`. A test that takes it runs on every back end."""
    return _back_end(request)


@pytest.fixture(params=["cuda_host", HARDWARE])
def cuda(request):
    """As `device`, without the CPU."""
    return _back_end(request)
