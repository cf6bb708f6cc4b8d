"""Runs an unchanged script with gpushap's engines behind shap: python -m gpushap.patch script.py"""

import argparse
import importlib.util
import runpy
import sys
from pathlib import Path

from gpushap.errors import GpushapError
from gpushap.integrations.patching import patch_shap


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m gpushap.patch", description="Run a script with gpushap's engines behind shap."
    )
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--n-jobs", type=int, help="threads; the default is one on each core")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="script", help="and its own arguments")
    given = parser.parse_args()
    target = given.command[0]
    if not given.is_module and not Path(target).exists():
        parser.error(f"there is no script {target!r}")
    if importlib.util.find_spec("shap") is None:
        parser.error("shap is not installed, so there is nothing to patch")
    try:
        patch_shap(device=given.device, n_jobs=given.n_jobs)
    except GpushapError as error:
        parser.error(str(error))
    sys.argv = given.command
    if given.is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(target).resolve().parent)  # as python does for a script
    runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    main()
