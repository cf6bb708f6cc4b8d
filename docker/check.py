"""Runs an image's install command, its entry point and the compose file's commands, without Docker.

    python docker/check.py cpu|cuda

They run in a new virtual environment, on a copy of the files that the image copies, with every service on
loopback. This needs PyYAML, and says nothing of the base image or its system packages.
"""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
MAKE_INPUTS = """
import sklearn.datasets, xgboost
X, y = sklearn.datasets.load_diabetes(return_X_y=True, as_frame=True)
xgboost.XGBRegressor(n_estimators=20).fit(X, y).save_model("model.json")
X.to_parquet("data.parquet")
"""
COMPARE = """
import numpy, pandas, xgboost
rows = xgboost.DMatrix(pandas.read_parquet("data.parquet"))
expected = xgboost.Booster(model_file="model.json").predict(rows, pred_contribs=True)[:, :-1]
for folder in ("alone", "result"):
    numpy.testing.assert_allclose(pandas.read_parquet(folder).filter(like="shap_"), expected, atol=1e-3)
"""


def instructions(target: str) -> list[tuple[str, str]]:
    """Those of the base stage and of the target's."""
    found, stage = [], ""
    for line in (ROOT / "docker/Dockerfile").read_text().replace("\\\n", " ").splitlines():
        word, _, rest = line.partition(" ")
        stage = rest.split()[-1] if word == "FROM" else stage
        if word.isupper() and stage in ("base", target):
            found.append((word, rest))
    return found


class Image:
    """A folder that stands in for an image's root."""

    def __init__(self, root: Path, target: str) -> None:
        self.root, self.entry_point = root, [""]
        self.environment = os.environ | {
            "PATH": f"{root / 'venv/bin'}:{os.environ['PATH']}",
            "PYTHONPATH": "",
        }
        venv.create(root / "venv", with_pip=True)
        (root / "data").mkdir()
        (root / "src").mkdir()
        for word, rest in instructions(target):
            self._apply(word, rest.replace("/src", f"{root}/src").replace("/cache", f"{root}/cache"))

    def _apply(self, word: str, rest: str) -> None:
        words = shlex.split(rest)
        if word == "COPY":
            for source in (ROOT / name for name in words[:-1]):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, words[-1])
        elif word == "ENV":
            self.environment |= dict(pair.split("=", 1) for pair in words)
        elif word == "ENTRYPOINT":
            self.entry_point = json.loads(rest)
        elif word == "RUN" and words[0] == "pip":
            self.run(*words, "--quiet")

    def start(self, *command: str) -> subprocess.Popen[bytes]:
        print("+", shlex.join(command).partition("\n")[0], flush=True)
        return subprocess.Popen(command, cwd=self.root / "data", env=self.environment)

    def run(self, *command: str) -> None:
        if code := self.start(*command).wait():
            sys.exit(f"that command failed, with the exit code {code}")


def run_services(image: Image) -> None:
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])

    def command(name: str) -> list[str]:
        words = [word.replace("8786", port) for word in services[name]["command"]]
        words = [word if word.startswith("-") else word.replace("scheduler", "127.0.0.1") for word in words]
        return [*services[name].get("entrypoint", image.entry_point), *words]

    with contextlib.ExitStack() as running:
        for name in ("scheduler", "worker", "worker"):
            running.callback(running.enter_context(image.start(*command(name))).terminate)
        image.run(*command("job"))


def main(target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        image = Image(Path(folder), target)
        image.run("python", "-c", MAKE_INPUTS)
        image.run(*image.entry_point, "--help")
        image.run(*image.entry_point, "info")
        image.run(*image.entry_point, "explain", "model.json", "data.parquet", "-o", "alone")
        image.run(*image.entry_point, "report", "alone")
        run_services(image)
        image.run("python", "-c", COMPARE)
    print(f"The {target} image's commands work, and give XGBoost's own values.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] in (["cpu"], ["cuda"]) else sys.exit(__doc__))
