"""Prints pip's constraints for the oldest release of each library that pyproject.toml admits."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = (
    project["optional-dependencies"][name]
    for name in ("plot", "dask", "xgboost", "lightgbm", "catboost", "sklearn")
)
for requirement in [*project["dependencies"], *(each for extra in extras for each in extra)]:
    name, floor = re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups()
    print(f"{name}~={floor}{'.0' * (floor.count('.') < 2)}")
    if name == "xgboost":
        print(f"xgboost-cpu~={floor}{'.0' * (floor.count('.') < 2)}")
