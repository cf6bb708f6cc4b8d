"""Fills a result folder with the parts that it lacks."""

import contextlib
import logging
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeAlias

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


def fill(
    folder: Folder, manifest: Manifest, stream: Stream, compute: Compute, total: int, progress: bool
) -> int:
    """The number of rows in the complete result. `total` is an estimate of it, for the progress bar."""
    size, run, blank = manifest.part_rows, manifest.run | {"started": _now()}, blank_receipt(manifest)
    receipts: dict[int, Receipt | None] = {}
    if folder.holds_values():
        stored = read_manifest(folder.path)
        receipts = sound_parts(folder, stored, manifest, stream)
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
    started, start = time.monotonic(), folder.leading_parts() * size
    missing = (part for part in stream.parts(size, start) if part.first_row // size not in finished)
    written: list[int] = []
    for labels in stream.unseen:
        labels.restart()

    with (
        contextlib.closing(read_ahead(missing)) as parts,
        contextlib.closing(compute(parts)) as results,
        meter(before, total, progress) as advance,
    ):

        def write(result: Explained) -> None:
            part, e = result
            _require_alone(folder, manifest, {})
            number, origin = part.first_row // size, blank._replace(rows=part.checksum)
            receipts[number] = folder.write_part(number, e, manifest.layout, part.kept, origin)
            written.append(len(e))
            advance(len(e))

        try:
            write_behind(results, write)
        except (KeyboardInterrupt, OSError) as stop:
            stop.add_note(f"The finished parts are safe in {folder.path}: run the same job again to resume.")
            raise
    rows, seconds = before + sum(written), max(time.monotonic() - started, 1e-6)
    _require_alone(folder, manifest, receipts)
    for labels in stream.unseen:
        labels.report()
    folder.write_manifest(replace(manifest, complete=True, rows=rows, run=run | {"finished": _now()}))
    _log.info(
        f"Wrote {rows:,} rows to {folder.path} (method {manifest.layout.method}, "
        f"on {manifest.layout.device}, {sum(written) / seconds:,.0f} rows/s)"
    )
    return rows


def _require_alone(folder: Folder, manifest: Manifest, receipts: dict[int, Receipt | None]) -> None:
    """Where there is no lock. A second run of the same job writes the same bytes, and so does no harm."""
    if not folder.path.is_local and (
        read_manifest(folder.path).fingerprints != manifest.fingerprints
        or any(folder.receipt(number) != receipt for number, receipt in receipts.items())
    ):
        raise InputError(f"another job is writing to {folder.path}: give each job a folder of its own")


def _rows_in(folder: Folder, parts: set[int], manifest: Manifest) -> int:
    """Only the last part can be short."""
    if not parts:
        return 0
    return (len(parts) - 1) * manifest.part_rows + len(folder.read_part(max(parts), [])[1])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
