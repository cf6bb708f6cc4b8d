"""Finds and opens the files that a path, a folder or a glob names."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
from pyarrow.fs import FileType

from gpushap.data.cells import CellError
from gpushap.errors import InputError
from gpushap.readers.csv_file import CsvFile
from gpushap.readers.headers import loosely
from gpushap.readers.parquet_file import ParquetFile
from gpushap.readers.spelling import Spelling
from gpushap.runtime.storage import PathLike, Place, locate

File: TypeAlias = CsvFile | ParquetFile

_PARQUET = (".parquet", ".parq", ".pq")
_OTHER_FORMATS = (".zip", ".xz", ".xls", ".xlsx", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".npy")


def open_files(
    data: PathLike | Sequence[PathLike],
    spelling: Spelling,
    names: Sequence[str],
    count: int | None,
    others: Sequence[str] = (),
) -> list[File]:
    """`names` and `count` are those of the model's features, by which a CSV file's header is known.

    `others` are the further columns that are wanted.
    """
    files: list[File] = []
    wanted = set(map(loosely, [*names, *others]))
    for pattern in _patterns(data):
        with naming_faults(pattern):
            root, found = _find(pattern)
        # A shell lists a partitioned folder's files one by one, so the folders above may hold columns too.
        above = [
            name for name in root.path.split("/") if "=" in name and loosely(name.partition("=")[0]) in wanted
        ]
        for inside in found:
            path, folders = root / inside, [*above, *inside.split("/")[:-1]]
            with naming_faults(path):
                parquet = _is_parquet(path)
                files.append(
                    ParquetFile(path, spelling, folders) if parquet else CsvFile(path, spelling, names, count)
                )
    if odd := [file.path for file in files if type(file) is not type(files[0])]:
        raise InputError(f"the data mixes CSV and Parquet files: {files[0].path} and {odd[0]}")
    return files


def require_outside(folder: Place, data: PathLike | Sequence[PathLike]) -> None:
    for pattern in _patterns(data):
        if folder.lies_in(pattern):
            raise InputError(f"{folder} lies within {pattern}, so a later run would read the result as data")


def _patterns(data: PathLike | Sequence[PathLike]) -> list[Place]:
    patterns = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError(
            f"the data must be the path of a file or folder, or a glob, not this {type(data).__name__}; "
            "gpushap.explain takes a table that is in memory"
        )
    return [locate(pattern) for pattern in patterns]  # type: ignore[arg-type]


def _find(pattern: Place) -> tuple[Place, list[str]]:
    """A folder, and the paths of the files within it, in the order of their names."""
    kind, parts = pattern.info().type, pattern.path.split("/")
    if kind == FileType.File:
        return pattern.above(1), [pattern.name]
    own = parts[-len(Path(pattern.text).parts) :] if pattern.is_local else parts  # not the working folder's
    if kind == FileType.Directory:
        root, inside = pattern, ["**"]
    elif wild := [at for at, part in enumerate(own) if re.search(r"[*?\[]", part)]:
        root, inside = pattern.above(len(own) - wild[0]), own[wild[0] :]
    elif kind == FileType.Unknown:
        raise InputError(
            f"{pattern} is a pipe or a device, but a job reads its data twice: save it as a file"
        )
    else:
        raise InputError(f"there is no file or folder {pattern}")
    inside += ["*"] * (inside[-1] == "**")
    found = _listed(root, math.inf if "**" in inside else len(inside))
    files = sorted("/".join(path) for path in found if _matches(path, inside))
    if not files:
        raise InputError(f"there is no data file in {pattern}")
    return root, files


def _listed(root: Place, depth: float) -> Iterator[list[str]]:
    """The files that are not hidden. Local ones are not left to PyArrow, which passes over broken links."""
    if not root.is_local:
        paths = (
            entry.path[len(root.path) + 1 :].split("/") for entry in root.entries(depth > 1) if entry.is_file
        )
        yield from (path for path in paths if not any(map(_is_hidden, path)))
    elif root.info().type == FileType.Directory:
        for entry in os.scandir(root.path):
            if _is_hidden(entry.name):
                continue
            if not entry.is_dir():
                yield [entry.name]
            elif depth > 1:
                yield from ([entry.name, *path] for path in _listed(root / entry.name, depth - 1))


def _matches(path: list[str], pattern: list[str]) -> bool:
    if not path or not pattern:
        return not path and not pattern
    if pattern[0] == "**":
        return _matches(path, pattern[1:]) or _matches(path[1:], pattern)
    return fnmatchcase(path[0], pattern[0]) and _matches(path[1:], pattern[1:])


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def _is_parquet(path: Place) -> bool:
    if (suffix := Path(path.name).suffix.lower()) in _OTHER_FORMATS:
        raise InputError(
            f"{path} is a {suffix} file, but the data must be Parquet, "
            "or CSV that is plain or compressed as .gz, .bz2, .zst or .lz4"
        )
    if path.is_local and not (info := path.info()).is_file:
        gone = info.type == FileType.NotFound
        raise InputError(f"{path} is {'a link to a file that is gone' if gone else 'a pipe or a device'}")
    with path.open() as file:
        return suffix in _PARQUET or file.read(5) == b"PAR1\x15"


@contextmanager
def naming_faults(path: Place) -> Iterator[None]:
    """Whatever goes wrong in reading the file becomes an error that names it."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{path}, {error}") from None
    except (pa.ArrowException, UnicodeError, OSError) as error:
        undecoded = isinstance(error, UnicodeError) or "invalid UTF8" in str(error)
        advice = "; give the file's encoding, such as --encoding cp1252 or --encoding utf-16" * undecoded
        raise InputError(f"cannot read {path}: {str(error).strip()}{advice}") from None
