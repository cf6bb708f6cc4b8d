"""A container's limits, and an install that cannot be written to."""

import os
import subprocess
import sys

import numpy as np
import pytest

from gpushap import InputError
from gpushap.runtime import limits
from gpushap.runtime.memory import require_memory
from gpushap.runtime.settings import resolve_settings

GROUPS = {
    "version 2, limited above its own group": {
        "own": "0::/job/step",
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
        "job/cpu.max": "50000 100000",
        "job/memory.max": "900000000",
        "job/memory.current": "800000000",
        "job/memory.stat": "anon 1\ninactive_file 400000000",
    },
    "version 1, in a container that sees only its own group": {
        "own": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc",
        "cpu/cpu.cfs_quota_us": "100000",
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "600000000",
        "memory/memory.usage_in_bytes": "100000000",
    },
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_containers_limits_are_kept_to(name, tmp_path, monkeypatch):
    for path, text in GROUPS[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(limits, "ROOT", tmp_path)
    monkeypatch.setattr(limits, "OWN", tmp_path / "own")
    monkeypatch.setattr("gpushap.runtime.settings.cpu_limit", limits.cpu_limit.__wrapped__)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert (resolve_settings("cpu").threads, resolve_settings("cpu", n_jobs=3).threads) == (1, 3)
    require_memory((400_000_000,), np.dtype(np.uint8), "")
    with pytest.raises(InputError, match=r"0\.5 GB of memory is free"):
        require_memory((600_000_000,), np.dtype(np.uint8), "")


def test_it_runs_where_no_folder_can_be_written_to():
    """Numba tries each folder for its cache by making a temporary file there."""
    script = """
import tempfile
def refuse(*arguments, **options):
    raise OSError(30, "Read-only file system")
tempfile.TemporaryFile = refuse
import gpushap
tree = gpushap.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0, 2, 4], [2, 1, 1])
print(gpushap.explain(gpushap.forest_from_trees([tree], 1), [1.0], device="cpu").values)
"""
    assert subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"HOME": os.devnull}
    ).split() == [b"[1.]"]
