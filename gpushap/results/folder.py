"""The files of a result folder, and the one writer that may change them."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from gpushap.errors import InputError, listed
from gpushap.results.details import details_to_arrow
from gpushap.results.explanation import Explanation, all_on_host, with_all_axes
from gpushap.results.layout import Layout, to_arrow
from gpushap.results.manifest import MANIFEST, Manifest

# Readers of Parquet folders pass over names that start with "_" or ".".
_DETAILS, _LOCK, _PENDING = "_details", "_lock", "_pending"
_PART = re.compile(r"part-(\d{8})\.parquet")
_MOST_PART_ROWS, _MOST_PART_CELLS = 1 << 17, 1 << 24


def rows_in_a_part(e: Explanation) -> int:
    """For results shaped like `e`: a power of two, which bounds a part's memory however wide it is."""
    arrays = [array for array in (e.values, e.error_std, e.pair_values) if array is not None]
    cells = sum(math.prod(array.shape[1:]) for array in arrays)
    return min(1 << max(_MOST_PART_CELLS // max(cells, 1), 1).bit_length() - 1, _MOST_PART_ROWS)


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def part_path(self, number: int) -> Path:
        return self.path / f"part-{number:08d}.parquet"

    def details_path(self, number: int) -> Path:
        return self.path / _DETAILS / f"part-{number:08d}.arrow"

    def _written_parts(self) -> list[int]:
        return [int(match[1]) for name in os.listdir(self.path) if (match := _PART.fullmatch(name))]

    def holds_values(self) -> bool:
        return bool(self._written_parts())

    def finished_parts(self) -> set[int]:
        return {number for number in self._written_parts() if self.details_path(number).exists()}

    def leading_parts(self) -> int:
        """How many parts are finished before the first that is not."""
        finished = self.finished_parts()
        return min(set(range(len(finished) + 1)) - finished)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder if need be. The operating system frees the lock if the process dies."""
        self.refuse_other_files()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another job is writing to {self.path}: wait for it, or stop it") from None
        with held:
            yield

    def refuse_other_files(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but a result needs a folder")
        others = set(os.listdir(self.path)) - {_LOCK, _PENDING, ".DS_Store"}
        if MANIFEST in others:
            others = {name for name in others - {MANIFEST, _DETAILS} if not _PART.fullmatch(name)}
        if others:
            raise InputError(
                f"{self.path} holds other files ({listed(sorted(others), 3)}): "
                "move them, or choose a new or empty folder"
            )

    def read_part(self, number: int, columns: list[str]) -> tuple[pa.Table, pa.Table]:
        """Those columns of the results, and the details."""
        try:
            with pq.ParquetFile(self.part_path(number)) as file:
                results = file.read(columns)
            # Mapped, so that the inputs of rows and features that are not chosen stay on disk.
            return results, pa.ipc.open_file(pa.memory_map(str(self.details_path(number)))).read_all()
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(number, error) from None

    def damaged(self, number: int, cause: object) -> InputError:
        return InputError(
            f"{self.part_path(number)} is damaged ({cause}): "
            "delete it if it is there, and run the job again, which remakes only the missing parts"
        )

    def write_manifest(self, manifest: Manifest) -> None:
        self._write(self.path / MANIFEST, lambda file: file.write(manifest.to_json().encode()))

    def write_part(self, number: int, e: Explanation, layout: Layout, kept: pa.Table | None = None) -> None:
        e = with_all_axes(all_on_host(e))
        results, details = to_arrow(e, layout, kept), details_to_arrow(e, layout)
        self.details_path(number).parent.mkdir(exist_ok=True)
        self._write(self.details_path(number), lambda file: _write_details(details, file))
        self._write(self.part_path(number), lambda file: _write_results(results, layout, file))

    def _write(self, path: Path, write: Callable[[pa.NativeFile], object]) -> None:
        """The file appears whole or not at all, even if the power fails."""
        pending = self.path / _PENDING
        try:
            with pa.OSFile(str(pending), "wb") as file:
                write(file)
                os.fsync(file.fileno())
            pending.replace(path)
        finally:
            pending.unlink(missing_ok=True)


def _write_results(table: pa.Table, layout: Layout, file: pa.NativeFile) -> None:
    """Attributions hardly compress, so they are written plain, which costs little more than a copy."""
    labels = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    pq.write_table(
        table,
        file,
        compression=dict.fromkeys(table.column_names, "none") | dict.fromkeys(layout.keep, "snappy"),
        use_dictionary=[*labels, "base_value"],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        write_statistics=["row", *layout.keep],
        write_batch_size=1 << 14,
    )


def _write_details(table: pa.Table, file: pa.NativeFile) -> None:
    with pa.ipc.new_file(file, table.schema, options=pa.ipc.IpcWriteOptions(unify_dictionaries=True)) as out:
        out.write_table(table)
