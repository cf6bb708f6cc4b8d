"""Finds and opens the files that a path, a folder or a glob names."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from gpushap.data.cells import CellError
from gpushap.errors import InputError
from gpushap.readers.csv_file import CsvFile
from gpushap.readers.parquet_file import ParquetFile
from gpushap.readers.spelling import Spelling

PathLike: TypeAlias = str | os.PathLike[str]
File: TypeAlias = CsvFile | ParquetFile

_PARQUET = (".parquet", ".parq", ".pq")
_OTHER_FORMATS = (".zip", ".xz", ".xls", ".xlsx", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".npy")


def open_files(
    data: PathLike | Sequence[PathLike], spelling: Spelling, names: Sequence[str], count: int | None
) -> list[File]:
    """`names` and `count` are those of the model's features, by which a CSV file's header is known."""
    files: list[File] = []
    for pattern in _patterns(data):
        for path, folders in _find(pattern):
            with naming_faults(path):
                parquet = _is_parquet(path)
                files.append(
                    ParquetFile(path, spelling, folders) if parquet else CsvFile(path, spelling, names, count)
                )
    if odd := [file.path for file in files if type(file) is not type(files[0])]:
        raise InputError(f"the data mixes CSV and Parquet files: {files[0].path} and {odd[0]}")
    return files


def require_outside(folder: Path, data: PathLike | Sequence[PathLike]) -> None:
    for pattern in _patterns(data):
        if folder.resolve().is_relative_to(pattern.resolve()):
            raise InputError(f"{folder} lies within {pattern}, so a later run would read the result as data")


def _patterns(data: PathLike | Sequence[PathLike]) -> list[Path]:
    patterns = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError(
            f"the data must be the path of a file or folder, or a glob, not this {type(data).__name__}; "
            "gpushap.explain takes a table that is in memory"
        )
    return [Path(pattern).expanduser() for pattern in patterns]  # type: ignore[arg-type]


def _find(pattern: Path) -> list[tuple[Path, Sequence[str]]]:
    """Each file, in the order of their names, with the folders that lie between it and the pattern's root."""
    if pattern.is_file():
        return [(pattern, ())]
    if pattern.is_dir():
        root, inside = pattern, "**"
    elif wild := [at for at, part in enumerate(pattern.parts) if re.search(r"[*?\[]", part)]:
        root, inside = Path(*pattern.parts[: wild[0]]), str(Path(*pattern.parts[wild[0] :]))
    elif pattern.exists():
        raise InputError(
            f"{pattern} is a pipe or a device, but a job reads its data twice: save it as a file"
        )
    else:
        raise InputError(f"there is no file or folder {pattern}")
    found = map(Path, sorted(glob.glob(inside, root_dir=root, recursive=True)))
    files = [path for path in found if (root / path).is_file() and not any(map(_is_hidden, path.parts))]
    if not files:
        raise InputError(f"there is no data file in {pattern}")
    return [(root / path, path.parent.parts) for path in files]


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"{path} is a {path.suffix} file, but the data must be Parquet, "
            "or CSV that is plain or compressed as .gz, .bz2, .zst or .lz4"
        )
    with path.open("rb") as file:
        return path.suffix.lower() in _PARQUET or file.read(5) == b"PAR1\x15"


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading the file becomes an error that names it."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{path}, {error}") from None
    except (pa.ArrowException, UnicodeError, OSError) as error:
        undecoded = isinstance(error, UnicodeError) or "invalid UTF8" in str(error)
        advice = "; give the file's encoding, such as --encoding cp1252 or --encoding utf-16" * undecoded
        raise InputError(f"cannot read {path}: {str(error).strip()}{advice}") from None
