"""The files of a result folder, and the one job that may change them."""

import json
import math
import os
import re
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import filelock
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileType

from gpushap.errors import InputError, listed
from gpushap.results.details import details_to_arrow
from gpushap.results.explanation import Explanation, all_on_host, with_all_axes
from gpushap.results.layout import Layout, to_arrow
from gpushap.results.manifest import MANIFEST, Manifest
from gpushap.runtime.storage import PENDING, PathLike, Place, locate

# Readers of Parquet folders pass over names that start with "_" or ".".
_DETAILS, _LOCK = "_details", "_lock"
_PART, _NUMBER = re.compile(r"part-(\d{8})\.parquet"), re.compile(r"\d{8}")
_PENDING = re.compile(PENDING + "(-[0-9a-f]{32})?")
_MOST_PART_ROWS, _MOST_PART_CELLS = 1 << 17, 1 << 24


def rows_in_a_part(e: Explanation) -> int:
    """For results shaped like `e`: a power of two, which bounds a part's memory however wide it is."""
    arrays = [array for array in (e.values, e.error_std, e.pair_values) if array is not None]
    cells = sum(math.prod(array.shape[1:]) for array in arrays)
    return min(1 << max(_MOST_PART_CELLS // max(cells, 1), 1).bit_length() - 1, _MOST_PART_ROWS)


class Receipt(NamedTuple):
    """What a part was made from, and the CRC-32 of its two files. Saved and older results have none."""

    recipe: str  # a digest of the model, the background and the options
    data: str  # and one of all the data
    rows: int  # the CRC-32 of its own input
    files: list[int]


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = locate(path)

    def part_path(self, number: int) -> Place:
        return self.path / f"part-{number:08d}.parquet"

    def details_path(self, number: int) -> Place:
        return self.path / _DETAILS / f"part-{number:08d}.arrow"

    def _receipt_path(self, number: int) -> Place:
        return self.path / _DETAILS / f"receipt-{number:08d}.json"

    def _written_parts(self) -> list[int]:
        return [int(match[1]) for entry in self.path.entries() if (match := _PART.fullmatch(entry.base_name))]

    def holds_values(self) -> bool:
        return bool(self._written_parts())

    def finished_parts(self) -> set[int]:
        details = {entry.base_name for entry in (self.path / _DETAILS).entries()}
        return {number for number in self._written_parts() if self.details_path(number).name in details}

    def leading_parts(self) -> int:
        """How many parts are finished before the first that is not."""
        finished = self.finished_parts()
        return min(set(range(len(finished) + 1)) - finished)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder if need be. The operating system frees the lock if the process dies.

        Object storage has no locks, so there a job watches the manifest and the receipts instead.
        """
        self.refuse_other_files()
        if not self.path.is_local:
            yield
            return
        os.makedirs(self.path.path, exist_ok=True)
        try:
            held = filelock.FileLock((self.path / _LOCK).path).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another job is writing to {self.path}: wait for it, or stop it") from None
        with held:
            self.sweep()
            yield

    def sweep(self) -> None:
        """Deletes what a killed writer had begun."""
        for folder in (self.path, self.path / _DETAILS):
            for entry in folder.entries():
                if _PENDING.fullmatch(entry.base_name):
                    (folder / entry.base_name).delete()

    def refuse_other_files(self) -> None:
        if self.path.info().type not in (FileType.NotFound, FileType.Directory):
            raise InputError(f"{self.path} is a file, but a result needs a folder")
        names = {entry.base_name for entry in self.path.entries()} - {_LOCK, ".DS_Store"}
        others = {name for name in names if not _PENDING.fullmatch(name)}
        if MANIFEST in others:
            others = {name for name in others - {MANIFEST, _DETAILS} if not _PART.fullmatch(name)}
        if others:
            raise InputError(
                f"{self.path} holds other files ({listed(sorted(others), 3)}): "
                "move them, or choose a new or empty folder"
            )

    def read_part(self, number: int, columns: list[str] | None) -> tuple[pa.Table, pa.Table]:
        """Those columns of the results, and the details."""
        try:
            with self.part_path(number).open() as source, pq.ParquetFile(source) as file:
                results = file.read(columns)
            return results, pa.ipc.open_file(self.details_path(number).read()).read_all()
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(number, error) from None

    def damaged(self, number: int, cause: object) -> InputError:
        return InputError(
            f"{self.part_path(number)} is damaged ({cause}): "
            "run the job again, which remakes only the parts that are missing or damaged"
        )

    def receipt(self, number: int) -> Receipt | None:
        """One that cannot be read vouches for nothing."""
        if not (path := self._receipt_path(number)).info().is_file:
            return None
        try:
            return Receipt(**json.loads(path.read().to_pybytes()))
        except (ValueError, TypeError):
            return Receipt("", "", 0, [])

    def is_whole(self, number: int, receipt: Receipt | None) -> bool:
        if receipt is not None:
            files = self.part_path(number), self.details_path(number)
            return receipt.files == [zlib.crc32(file.read()) for file in files]
        try:
            self.read_part(number, None)[1].validate(full=True)
        except (InputError, pa.ArrowException):
            return False
        return True

    def write_manifest(self, manifest: Manifest) -> None:
        (self.path / MANIFEST).write(manifest.to_json().encode())

    def write_receipt(self, number: int, receipt: Receipt) -> None:
        self._receipt_path(number).write(json.dumps(receipt._asdict()).encode(), durable=False)

    def write_part(
        self,
        number: int,
        e: Explanation,
        layout: Layout,
        kept: pa.Table | None = None,
        origin: Receipt | None = None,
    ) -> Receipt | None:
        """The results come last, so that a part is whole if they are there."""
        e = with_all_axes(all_on_host(e))

        def write_details() -> int:
            self.details_path(number).write(details := _details_file(details_to_arrow(e, layout)))
            return zlib.crc32(details)

        with ThreadPoolExecutor(1, thread_name_prefix="gpushap-write") as pool:  # while it waits for the disk
            writing = pool.submit(write_details)
            results = _results_file(to_arrow(e, layout, kept), layout)
            files = [zlib.crc32(results), writing.result()]
        if origin is not None:
            origin = origin._replace(files=files)
            self.write_receipt(number, origin)
        self.part_path(number).write(results)
        return origin

    def keep_only(self, numbers: Collection[int]) -> None:
        details = (_NUMBER.search(entry.base_name) for entry in (self.path / _DETAILS).entries())
        for number in {*self._written_parts(), *(int(match[0]) for match in details if match)}.difference(
            numbers
        ):
            for file in (self.part_path(number), self.details_path(number), self._receipt_path(number)):
                file.delete()


def _results_file(table: pa.Table, layout: Layout) -> pa.Buffer:
    """Attributions hardly compress, so they are written plain, which costs little more than a copy."""
    labels = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    file = pa.BufferOutputStream()
    pq.write_table(
        table,
        file,
        compression=dict.fromkeys(table.column_names, "none") | dict.fromkeys(layout.keep, "snappy"),
        use_dictionary=[*labels, "base_value"],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        write_statistics=["row", *layout.keep],
        write_batch_size=1 << 14,
    )
    return file.getvalue()


def _details_file(table: pa.Table) -> pa.Buffer:
    """It is measured first, since a buffer that grows is copied again and again."""

    def write(file: pa.NativeFile) -> pa.NativeFile:
        with pa.ipc.new_file(
            file, table.schema, options=pa.ipc.IpcWriteOptions(unify_dictionaries=True)
        ) as out:
            out.write_table(table)
        return file

    write(pa.FixedSizeBufferWriter(buffer := pa.allocate_buffer(write(pa.MockOutputStream()).size())))
    return buffer
