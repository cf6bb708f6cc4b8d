"""Loads a model file, first in a process of its own, since a damaged one can crash its library."""

import contextlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpushap.errors import ModelError
from gpushap.models.file_formats import PICKLE, TRUST, Format, identify

_SECONDS, _SECONDS_A_BYTE = 120, 1e-6  # a damaged file can also send its library round a loop


def load_model(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """The checked forest of a tree model, or else the library's own object.

    `allow_pickle` admits pickles, and skops files with untrusted types. Loading those runs their code.
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise ModelError("it is not a file" if path.exists() else "there is no such file")
        kind = identify(path)
        if kind == PICKLE and not allow_pickle:
            raise ModelError(f"it is a pickle, which can run any code when it is loaded. {TRUST}")
        outcome = _trial(path, kind, allow_pickle)
        if isinstance(outcome, ModelError):
            raise outcome
        if outcome is not None:
            return outcome
        with failures_explained(kind):
            model = kind.read(path)
        if not (callable(model) or hasattr(model, "predict")):
            raise ModelError(f"it holds a {type(model).__name__}, which is not a model")
        return model
    except (ModelError, OSError) as error:
        raise ModelError(f"Cannot load the model {path}: {error}") from error.__cause__


@contextlib.contextmanager
def failures_explained(kind: Format) -> Iterator[None]:
    """Puts whatever a library raises about a file into one line."""
    try:
        yield
    except ModelError:
        raise
    except ImportError as error:
        is_ours = error.name in (kind.extra, "skops", "skops.io", "joblib")
        advice = f": install gpushap[{kind.extra}]" if is_ours else ""
        raise ModelError(f"reading it needs a package that is missing ({error}){advice}") from error
    except Exception as error:
        # XGBoost and CatBoost start with a place in their source, and XGBoost ends with a stack trace.
        detail = re.sub(r"^.*?\.(cc|cpp|h):\d+: ", "", str(error).strip().partition("\n")[0])[:200]
        raise ModelError(
            f"this {kind.name} file is damaged, cut short, or from a release that is not installed "
            f"({type(error).__name__}: {detail})"
        ) from error


def _trial(path: Path, kind: Format, trusted: bool) -> Any:
    """What `file_trial` found: a forest, an error, or None if the file is safe to read in this process."""
    limit = _SECONDS + _SECONDS_A_BYTE * path.stat().st_size
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        try:
            finished = subprocess.run(
                [sys.executable, "-P", "-m", "gpushap.models.file_trial", str(result)],
                input=pickle.dumps((path, kind, trusted)),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                capture_output=True,
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            raise ModelError(
                f"this {kind.name} file was not read in {limit:.0f} s, and may be damaged"
            ) from None
        if finished.returncode == 0 and result.exists():
            return pickle.loads(result.read_bytes())
    last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    raise ModelError(
        f"this {kind.name} file is probably damaged: the process that read it crashed "
        f"({last_words or f'exit status {finished.returncode}'})"
    )
