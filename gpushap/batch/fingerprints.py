"""Digests of a job's inputs, by which a later run knows whether it may resume."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.background import as_background
from gpushap.runtime.arrays import on_host
from gpushap_kernels.ensemble import Ensemble


def of_value(value: Any) -> str:
    """The same in every process, as a pickle's is not."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:%b" % (len(piece), piece))
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, Ensemble):  # as in the fingerprints that result folders hold
        value = dataclasses.replace(value, set_codes=value.set_codes.astype(np.int64))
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
    rows, weights = on_host(as_background(background).data), on_host(as_background(background).weights)
    if hasattr(rows, "tocsr"):
        cells = [rows.tocsr().indptr, rows.tocsr().indices, rows.tocsr().data]
    else:
        frame = rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)
        cells = [list(frame.columns), pd.util.hash_pandas_object(frame, index=False).to_numpy()]
    return of_value([cells, None if weights is None else np.asarray(weights, np.float64)])
