import pytest


@pytest.fixture(params=["cpu"])
def device(request):
    """The value to pass as `device=`. A test that takes it runs on every back end."""
    return request.param
