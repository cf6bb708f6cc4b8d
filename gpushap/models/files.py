"""Loads a model file, first in a process of its own, since a damaged one can crash its library."""

import contextlib
import errno
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpushap.errors import ModelError
from gpushap.models.file_formats import ONNX, PICKLE, SKOPS, TRUST, Format, identify
from gpushap.models.onnx_graph import is_onnx
from gpushap.models.witness import with_witness
from gpushap.runtime.storage import locate

ANSWER = b"\n\0gpushap answers:"  # what follows is the trial's; a library may have printed what comes before
_SECONDS, _SECONDS_A_BYTE = 120, 1e-6  # a damaged file can also send its library round a loop


def load_model(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """The checked forest of a tree model, or else the library's own object.

    `allow_pickle` admits pickles, and skops files with untrusted types. Loading those runs their code.
    """
    place = locate(path)
    try:
        with place.as_local_file() as file:
            return _load(file, allow_pickle)
    except (ModelError, OSError) as error:
        if _is_full_disk(error):
            raise
        raise ModelError(f"Cannot load the model {place}: {error}") from error.__cause__


def _load(path: Path, allow_pickle: bool) -> Any:
    if not path.is_file():
        raise ModelError("it is not a file" if path.exists() else "there is no such file")
    kind = identify(path)
    if kind == PICKLE and not allow_pickle:
        raise ModelError(f"it is a pickle, which can run any code when it is loaded. {TRUST}")
    outcome = _trial(path, kind, allow_pickle)
    if isinstance(outcome, Exception):
        raise outcome
    # Real rows can show only what probes cannot: a subclass's own steps, and how labels are matched.
    if outcome is not None and kind != PICKLE and (kind in (SKOPS, ONNX) or not outcome.schema.categories):
        return outcome
    with failures_explained(kind):
        model = kind.read(path)
    if outcome is not None:
        return with_witness(outcome, model)
    if not (callable(model) or hasattr(model, "predict") or is_onnx(model)):
        raise ModelError(f"it holds a {type(model).__name__}, which is not a model")
    return model


def _is_full_disk(error: Exception) -> bool:
    """A library may pass on just the words."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


@contextlib.contextmanager
def failures_explained(kind: Format) -> Iterator[None]:
    """Puts whatever a library raises about a file into one line."""
    try:
        yield
    except ModelError:
        raise
    except ImportError as error:
        is_ours = error.name in (kind.extra, "skops", "skops.io", "joblib", "onnxruntime")
        advice = f": install gpushap[{kind.extra}]" if is_ours else ""
        raise ModelError(f"reading it needs a package that is missing ({error}){advice}") from error
    except Exception as error:
        if _is_full_disk(error):
            raise OSError(f"reading a model needs room for temporary files and kernels: {error}") from None
        # XGBoost and CatBoost start with a place in their source, and XGBoost ends with a stack trace.
        detail = re.sub(r"^.*?\.(cc|cpp|h):\d+: ", "", str(error).strip().partition("\n")[0])[:200]
        raise ModelError(
            f"this {kind.name} file is damaged, cut short, or from a release that is not installed "
            f"({type(error).__name__}: {detail})"
        ) from error


def _trial(path: Path, kind: Format, trusted: bool) -> Any:
    """What `file_trial` found: a forest, an error, or None if the file is safe to read in this process."""
    limit = _SECONDS + _SECONDS_A_BYTE * path.stat().st_size
    try:
        finished = subprocess.run(
            [sys.executable, "-P", "-m", "gpushap.models.file_trial"],
            input=pickle.dumps((path, kind, trusted)),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise ModelError(f"this {kind.name} file was not read in {limit:.0f} s, and may be damaged") from None
    if finished.returncode == 0 and ANSWER in finished.stdout:
        return pickle.loads(finished.stdout.partition(ANSWER)[2])
    last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    raise ModelError(
        f"this {kind.name} file is probably damaged: the process that read it crashed "
        f"({last_words or f'exit status {finished.returncode}'})"
    )
