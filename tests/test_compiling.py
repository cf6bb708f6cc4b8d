"""What a first run says, and the code that other processors get."""

import os
import subprocess
import sys

import pytest

from gpushap_kernels.jit import NOTICE

FIRST_CALL = """
import gc, sys, numpy as np
from gpushap_kernels.plans.runs import pack_runs
pack_runs(np.zeros((1, 8), np.int32), np.zeros(1, int), 1)
assert gc.isenabled()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_compiling_is_announced_once_and_only_on_a_terminal(tmp_path):
    def said(cache, on_terminal):
        reader, writer = os.openpty() if on_terminal else os.pipe()
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        subprocess.run([sys.executable, "-c", FIRST_CALL], env=environment, stderr=writer, check=True)
        os.write(writer, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += os.read(reader, 4096)
        os.close(reader)
        os.close(writer)
        return text.decode().removesuffix("end").strip()

    assert [said("a", True), said("a", True), said("b", False)] == [NOTICE, "", ""]
