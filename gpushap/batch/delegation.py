"""Dask workers that read a job's Parquet files and write its parts, while the client plans and records.

A part's bytes do not depend on who makes it, and each file appears whole or not at all. So a task may run
twice, as when its worker only seemed to be lost, or go on after its client was killed.
"""

import logging
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from gpushap.batch.cluster import Cluster, explain_part
from gpushap.batch.plan import Plan
from gpushap.batch.writing import Writer, Written
from gpushap.errors import InputError
from gpushap.readers.labels import UnseenLabels
from gpushap.readers.stream import Stream
from gpushap.results.folder import Folder
from gpushap.runtime.storage import PENDING

# A task decodes a row group from its start, so it takes several parts, unless that leaves workers idle.
_USUAL_PARTS, _TASKS_IN_A_GROUP, _TASKS_FOR_A_THREAD = 8, 8, 4
_log = logging.getLogger("gpushap")


class _Run(NamedTuple):
    """Neighbouring parts."""

    stream: Stream
    first_row: int
    part_rows: int


@dataclass(frozen=True)
class Delegation:
    cluster: Cluster
    plan: Plan
    is_elsewhere = True

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return self.cluster.map(function, items)

    def check(self, stream: Stream, rows: int) -> None:
        list(self.cluster.map(_check, self._runs(stream, rows, set())))

    def make(
        self, writer: Writer, stream: Stream, finished: set[int], record: Callable[[Written], None]
    ) -> None:
        runs = self._runs(stream, writer.manifest.part_rows, finished)
        with (
            self.cluster.holding(self.plan.recipe) as name,
            closing(self.cluster.map(partial(_make, name, writer), runs)) as results,
        ):
            for parts, unseen in results:
                for part in parts:
                    record(part)
                for labels, counted in zip(stream.unseen, unseen, strict=True):
                    labels.include(counted)

    def _runs(self, stream: Stream, size: int, finished: set[int]) -> Iterator[_Run]:
        count = max(-(-(stream.edges or [0])[-1] // size), 1)
        most = max(_USUAL_PARTS, stream.largest_group // (size * _TASKS_IN_A_GROUP))
        length = min(most, (count - len(finished)) // (self.cluster.slots * _TASKS_FOR_A_THREAD)) or 1
        for (_, is_finished), numbers in groupby(range(count), lambda n: (n // length, n in finished)):
            if not is_finished:
                starts = [number * size for number in numbers]
                yield _Run(stream.between(starts[0], starts[-1] + size), starts[0], size)


def delegated(cluster: Cluster, plan: Plan, stream: Stream, folder: Folder) -> Delegation | None:
    """None, with a word on why, if the workers cannot do their own reading and writing."""
    obstacle = "a CSV file has to be read from its start"
    if stream.edges is not None:
        token, ends = folder.path / f"{PENDING}-{uuid.uuid4().hex}", (0, stream.edges[-1])
        token.write(b"", durable=False)
        try:
            parcel = pickle.dumps(([stream.between(row, row + 1) for row in ends], token))
            obstacle = max(cluster.client.run(_obstacle, parcel).values(), default="")
        finally:
            token.delete()
    if obstacle:
        _log.info(f"All rows pass through this process, because {obstacle}")
    return None if obstacle else Delegation(cluster, plan)


def _obstacle(parcel: bytes) -> str:
    try:
        pieces, token = pickle.loads(parcel)
        if not all(piece.is_unchanged() for piece in pieces):
            return "a worker does not see the data"
        if not token.info().is_file:
            return "a worker does not see the result folder"
        token.write(b"", durable=False)
    except (OSError, pa.ArrowException) as error:
        return f"a worker cannot use the storage ({error})"
    return ""


def _check(run: _Run) -> None:
    run.stream.check(run.part_rows, run.first_row)


def _make(plugin: str, writer: Writer, run: _Run) -> tuple[list[Written], list[UnseenLabels]]:
    if not run.stream.is_unchanged():
        raise InputError("the data has changed while it was being read, or a new worker does not see it")
    for labels in run.stream.unseen:
        labels.restart()
    parts = run.stream.parts(run.part_rows, run.first_row)
    return [writer(part, explain_part(plugin, part)) for part in parts], run.stream.unseen
