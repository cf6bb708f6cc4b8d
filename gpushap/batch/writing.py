"""Fills a result folder with the parts that it lacks."""

import contextlib
import logging
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, TypeAlias

from gpushap.batch.meter import meter
from gpushap.batch.pipeline import read_ahead, write_behind
from gpushap.batch.resuming import blank_receipt, sound_parts
from gpushap.errors import InputError
from gpushap.readers.stream import Part, Stream
from gpushap.results.explanation import Explanation
from gpushap.results.folder import Folder, Receipt
from gpushap.results.manifest import Manifest, read_manifest

Explained: TypeAlias = tuple[Part, Explanation]
Compute: TypeAlias = Callable[[Iterable[Part]], Generator[Explained, None, None]]  # keeps the parts' order

_log = logging.getLogger("gpushap")


class Written(NamedTuple):
    number: int
    receipt: Receipt | None
    rows: int


@dataclass(frozen=True)
class Writer:
    folder: Folder
    manifest: Manifest
    is_locked: bool  # by this process

    def __call__(self, part: Part, e: Explanation) -> Written:
        self.require_alone()
        number = part.first_row // self.manifest.part_rows
        origin = blank_receipt(self.manifest)._replace(rows=part.checksum)
        return Written(
            number, self.folder.write_part(number, e, self.manifest.layout, part.kept, origin), len(e)
        )

    def require_alone(self, are_receipts_same: bool = True) -> None:
        """Where there is no lock. A second run of the same job writes the same bytes, and so does no harm."""
        path, ours = self.folder.path, self.manifest.fingerprints
        if not self.is_locked and (not are_receipts_same or read_manifest(path).fingerprints != ours):
            raise InputError(f"another job is writing to {path}: give each job a folder of its own")


class Crew(Protocol):
    """Who reads and writes a job's files."""

    @property
    def is_elsewhere(self) -> bool: ...

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]: ...

    def check(self, stream: Stream, rows: int) -> None: ...

    def make(
        self, writer: Writer, stream: Stream, finished: set[int], record: Callable[[Written], None]
    ) -> None:
        """Makes the parts that are not finished."""


@dataclass(frozen=True)
class ThisProcess:
    compute: Compute
    is_elsewhere = False

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    def check(self, stream: Stream, rows: int) -> None:
        stream.check(rows)

    def make(
        self, writer: Writer, stream: Stream, finished: set[int], record: Callable[[Written], None]
    ) -> None:
        size = writer.manifest.part_rows
        every = stream.parts(size, writer.folder.leading_parts() * size)
        missing = (part for part in every if part.first_row // size not in finished)
        with (
            contextlib.closing(read_ahead(missing)) as parts,
            contextlib.closing(self.compute(parts)) as results,
        ):
            write_behind(results, lambda result: record(writer(*result)))


def fill(folder: Folder, manifest: Manifest, stream: Stream, crew: Crew, total: int, progress: bool) -> int:
    """The number of rows in the complete result. `total` is an estimate of it, for the progress bar."""
    run, receipts = manifest.run | {"started": _now()}, dict[int, Receipt | None]()
    if folder.holds_values():
        stored = read_manifest(folder.path)
        receipts = sound_parts(folder, stored, manifest, stream, crew.map)
        if stored.complete and receipts.keys() >= set(range(stored.n_parts)):
            _log.info(f"{folder.path} is already complete, with {stored.rows:,} rows")
            return stored.rows or 0
        run["started"] = stored.run["started"]
        folder.keep_only(receipts)
    folder.write_manifest(replace(manifest, run=run))
    finished = set(receipts)
    before = _rows_in(folder, finished, manifest)
    if finished:
        _log.info(f"Resuming {folder.path}, which has {before:,} rows")
    started, written = time.monotonic(), list[int]()
    writer = Writer(folder, manifest, folder.path.is_local and not crew.is_elsewhere)
    for labels in stream.unseen:
        labels.restart()

    with meter(before, total, progress) as advance:

        def record(part: Written) -> None:
            receipts[part.number] = part.receipt
            written.append(part.rows)
            advance(part.rows)

        try:
            crew.make(writer, stream, finished, record)
        except (KeyboardInterrupt, OSError) as stop:
            stop.add_note(f"The finished parts are safe in {folder.path}: run the same job again to resume.")
            raise
    rows, seconds = before + sum(written), max(time.monotonic() - started, 1e-6)
    writer.require_alone(writer.is_locked or list(crew.map(folder.receipt, receipts)) == [*receipts.values()])
    folder.sweep()
    for labels in stream.unseen:
        labels.report()
    folder.write_manifest(replace(manifest, complete=True, rows=rows, run=run | {"finished": _now()}))
    _log.info(
        f"Wrote {rows:,} rows to {folder.path} (method {manifest.layout.method}, "
        f"on {manifest.layout.device}, {sum(written) / seconds:,.0f} rows/s)"
    )
    return rows


def _rows_in(folder: Folder, parts: set[int], manifest: Manifest) -> int:
    """Only the last part can be short."""
    if not parts:
        return 0
    return (len(parts) - 1) * manifest.part_rows + len(folder.read_part(max(parts), [])[1])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
