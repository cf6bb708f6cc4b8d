"""Digests of a job's inputs, by which a later run knows whether it may resume."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpushap.background import as_background
from gpushap.batch.manifest import Manifest
from gpushap.errors import InputError


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_value(value: Any) -> str:
    """The same in every process, as a pickle's is not."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:%b" % (len(piece), piece))
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield b"%d" % len(value)
        for each in value:
            yield from _pieces(each)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    else:
        yield (getattr(value, "__qualname__", None) or repr(value)).encode()


def of_background(background: Any) -> str | None:
    if background is None:
        return None
    rows, weights = as_background(background).data, as_background(background).weights
    if hasattr(rows, "tocsr"):
        cells = [rows.tocsr().indptr, rows.tocsr().indices, rows.tocsr().data]
    else:
        frame = rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)
        cells = [list(frame.columns), pd.util.hash_pandas_object(frame, index=False).to_numpy()]
    return of_value([cells, None if weights is None else np.asarray(weights, np.float64)])


def as_json(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as they will be when read back from a manifest."""
    return json.loads(json.dumps(options, default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v)))


def require_same_job(stored: Manifest, new: Manifest, folder: Path) -> None:
    if not stored.fingerprints:
        raise InputError(f"{folder} holds a saved explanation: delete it, or choose a new or empty folder")
    changes = [
        f"the {name} has changed"
        for name in ("model", "data", "background")
        if stored.fingerprints.get(name) != new.fingerprints[name]
    ]
    before, now = stored.run.get("options", {}), new.run["options"]
    changes += [
        f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name)
    ]
    if stored.gpushap_version != new.gpushap_version:
        changes.append(f"gpushap was {stored.gpushap_version} and is now {new.gpushap_version}")
    if not changes and (stored.part_rows, stored.layout) != (new.part_rows, new.layout):
        changes.append("its parts have other columns or another size")
    if changes:
        raise InputError(
            f"{folder} holds {'the' if stored.complete else 'part of the'} result of another job "
            f"({'; '.join(changes)}): restore what changed, or choose a new folder"
        )
