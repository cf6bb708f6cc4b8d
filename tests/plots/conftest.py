import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure((8, 5), layout="constrained").subplots()
