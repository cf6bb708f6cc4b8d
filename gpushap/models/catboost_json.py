"""To and from CatBoost's JSON format, which it writes and reads only as a file."""

import json
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import catboost

Json: TypeAlias = dict[str, Any]


def exported(model: Any, pool: Any = None) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def restored(document: Json) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
        return catboost.CatBoost().load_model(str(path), format="json")
