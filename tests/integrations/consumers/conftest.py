"""Real libraries that compute with shap. `make test-consumers` runs these in an environment of their own."""

import os

import pytest

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MPLBACKEND": "agg"}


@pytest.fixture(autouse=True)
def _offline_in_a_folder(tmp_path, monkeypatch):
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise OSError("these tests use no network")

    monkeypatch.chdir(tmp_path)
    for name in "socket.socket.connect", "socket.socket.connect_ex", "socket.getaddrinfo":
        monkeypatch.setattr(name, refuse)
    yield
    assert not attempts
