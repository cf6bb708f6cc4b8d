"""Tells a model file's format from its content, and hands the file to the library that wrote it.

The libraries trust their input, and a damaged file can crash them. `files.load_model` guards against that.
"""

import codecs
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gpushap.errors import ModelError

FORMATS = (
    "gpushap reads the files of XGBoost (JSON or UBJSON), LightGBM (text) and CatBoost (cbm or JSON) "
    "from save_model, ONNX and skops files, and, if allowed, pickles"
)
TRUST = "If you trust its source, pass --allow-pickle (in Python, allow_pickle=True)"

_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_COMPRESSED_STARTS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")


class Format(NamedTuple):
    name: str
    extra: str  # the extra of gpushap that installs its library
    read: Callable[[Path], Any]


def identify(path: Path) -> Format:
    with path.open("rb") as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    if re.match(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", start):  # its version, and then another field
        return ONNX
    if not start:
        raise ModelError("the file is empty")
    if start.startswith(b"CBM1"):
        return Format("CatBoost", "catboost", _catboost_binary)
    if re.match(rb"tree *[\r\n]", start):
        return Format("LightGBM", "lightgbm", _lightgbm)
    if re.match(rb"\{[LlIUi]", start):
        return Format("XGBoost", "xgboost", _xgboost_binary)
    if start.startswith((b"{", b"[")):
        return _json_format(path)
    if start.startswith(b"PK\x03\x04"):
        return SKOPS
    is_packed = start.startswith(_COMPRESSED_STARTS)
    if is_packed and {".json", ".ubj", ".txt", ".cbm", ".csv", ".tar"} & set(map(str.lower, path.suffixes)):
        raise ModelError("the file is compressed: unpack it first")
    if is_packed or start.startswith(_PICKLE_STARTS) or path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        return PICKLE
    if start.startswith(b"version https://git-lfs"):
        raise ModelError("the file is a Git LFS pointer, not the model: run `git lfs pull`")
    if start.startswith(b"binf") or re.search(rb"[\x04\x06\x08]\x00{7}(gbtree|dart|gblinear)", start):
        raise ModelError(
            "the file has XGBoost's old binary format: save it as JSON with XGBoost 3.0 or older"
        )
    raise ModelError(f"this is not a model file. {FORMATS}")


def _json_format(path: Path) -> Format:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"the file is damaged or cut short, as it is not valid JSON: {error}") from None
    keys = document.keys() if isinstance(document, dict) else ()
    if "learner" in keys:
        return Format("XGBoost", "xgboost", _xgboost_json)
    if "features_info" in keys:
        return Format("CatBoost", "catboost", _catboost_json)
    raise ModelError(
        f"this JSON is not a saved model (what dump_model writes is only for reading). {FORMATS}"
    )


def _xgboost_binary(path: Path) -> Any:
    return _xgboost(path.read_bytes())


def _xgboost_json(path: Path) -> Any:
    # Written afresh, because XGBoost reads neither a byte order mark nor \u escapes.
    return _xgboost(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False).encode())


def _xgboost(content: bytes) -> Any:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    best = booster.attr("best_iteration")
    # A wrapper that stopped early predicts with its best round, and so does its file.
    return booster[: int(best) + 1] if best is not None and booster.attr("scikit_learn") else booster


def _lightgbm(path: Path) -> Any:
    import lightgbm

    text = "".join(
        line.rstrip(" ") + "\n" for line in path.read_text(encoding="utf-8-sig").strip().split("\n")
    )
    # Cut short after its trees, the file would load, but without the labels of its categories.
    if not re.search(r"\nend of parameters\s*\Z|\npandas_categorical:.+\n\Z|\nend of parser\s*\Z", text):
        raise ModelError("the file is cut short")
    # With these byte counts, which other line endings upset, LightGBM aborts on a fault; without, it raises.
    sizes = re.search(r"^tree_sizes=(.*)\n", text, re.MULTILINE)
    booster = lightgbm.Booster(model_str=text.replace(sizes[0], "", 1) if sizes else text)
    if sizes and booster.num_trees() != (stated := len(sizes[1].split())):
        raise ModelError(f"the file is damaged: it announces {stated} trees and holds {booster.num_trees()}")
    return booster


def _catboost_binary(path: Path) -> Any:
    import catboost

    return _with_probabilities(catboost.CatBoost().load_model(str(path)))


def _catboost_json(path: Path) -> Any:
    from gpushap.models.catboost_json import restored

    document = json.loads(path.read_bytes())
    parts = [document.get(key) for key in ("oblivious_trees", "trees", "scale_and_bias")]
    if quoted := re.search(r'"-?\d[^"]*"', json.dumps(parts)):
        raise ModelError(f"the number {quoted[0]} is in quotes, and CatBoost would read it as 0")
    return _with_probabilities(restored(document))


def _with_probabilities(model: Any) -> Any:
    """A CatBoost file does not say which class wrote it, and the base class has no `predict_proba`."""
    import catboost

    return catboost.to_classifier(model) if len(model.classes_) else model


def _skops(path: Path) -> Any:
    import skops.io

    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def untrusted_types(path: Path) -> set[str]:
    """The types in a skops file that skops does not vouch for. Finding them runs none of the file's code."""
    import skops.io

    with zipfile.ZipFile(path) as archive:
        if "schema.json" not in archive.namelist():
            raise ModelError(f"this zip archive is not a skops file. {FORMATS}")
    # The state of an MLP's training, which holds only numbers.
    optimizers = {
        f"sklearn.neural_network._stochastic_optimizers.{name}Optimizer" for name in ("Adam", "SGD")
    }
    return set(skops.io.get_untrusted_types(file=path)) - optimizers


def _onnx(path: Path) -> Any:
    import onnx

    model = onnx.load(path, "protobuf")
    if not (model.graph.node and model.opset_import):
        raise ModelError("the file is cut short")
    return model


def _pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


ONNX = Format("ONNX", "onnx", _onnx)
SKOPS = Format("skops", "sklearn", _skops)
PICKLE = Format("pickle", "sklearn", _pickle)
