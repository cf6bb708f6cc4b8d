"""Runs the benchmarks: `python -m benchmarks [--device cuda] [--smoke] [-k PATTERN] [--out FOLDER]`.

On a GPU the hardware tests run first, and only the benchmarks that are marked `gpu` follow.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from gpushap.runtime.device import choose_device

parser = argparse.ArgumentParser(add_help=False)
parser.add_argument("--device", default="auto")
parser.add_argument("--host-build", action="store_true")
options, _ = parser.parse_known_args()
root, pytest = Path(__file__).parents[1], [sys.executable, "-m", "pytest", "-q"]
on_gpu = options.host_build or choose_device(options.device).kind == "cuda"

failed = 0
if on_gpu and not options.host_build:
    failed = subprocess.call([*pytest, str(root / "tests"), "-m", "gpu", "-n", "auto", "--maxprocesses", "8"])
chosen = ["-m", "gpu" if on_gpu else "not gpu_only", "--benchmark-quiet"]
sys.exit(subprocess.call([*pytest, str(root / "benchmarks"), *chosen, *sys.argv[1:]]) or failed)
