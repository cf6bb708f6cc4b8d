"""Decides which of a folder's parts a job may keep."""

import contextlib
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from gpushap.batch.fingerprints import of_value
from gpushap.batch.origin import require_same_job
from gpushap.readers.stream import Stream
from gpushap.results.folder import Folder, Receipt
from gpushap.results.manifest import Manifest

_log = logging.getLogger("gpushap")


def blank_receipt(manifest: Manifest) -> Receipt:
    prints = manifest.fingerprints
    return Receipt(
        of_value([prints[name] for name in ("model", "background", "options")]), str(prints["data"]), 0, []
    )


def sound_parts(
    folder: Folder, stored: Manifest, new: Manifest, stream: Stream, each: Callable[..., Iterable[Any]]
) -> dict[int, Receipt | None]:
    """Those that are whole, and made from the same rows in the same way. Another job's folder is refused.

    The data of an unfinished job may have been mended, so it counts as the same if some part's rows are.
    """
    require_same_job(stored, new, folder.path, any_data=not stored.complete)
    ours, is_same_data = blank_receipt(new), stored.fingerprints["data"] == new.fingerprints["data"]
    kept, doubtful = dict[int, Receipt | None](), dict[int, Receipt]()
    for number, receipt, is_whole in each(partial(_inspected, folder), sorted(folder.finished_parts())):
        if not is_whole or (receipt and receipt.recipe != ours.recipe):
            _log.warning(f"{folder.part_path(number)} is damaged, and will be made again")
        elif receipt and receipt.data != ours.data:
            doubtful[number] = receipt
        elif receipt or is_same_data:
            kept[number] = receipt
    if doubtful:
        with contextlib.closing(stream.parts(new.part_rows, min(doubtful) * new.part_rows)) as parts:
            for number, part in zip(range(min(doubtful), max(doubtful) + 1), parts, strict=False):
                if number in doubtful and doubtful[number].rows == part.checksum:
                    kept[number] = receipt = doubtful[number]._replace(data=ours.data)
                    folder.write_receipt(number, receipt)
    if not kept:
        require_same_job(stored, new, folder.path)
    return kept


def _inspected(folder: Folder, number: int) -> tuple[int, Receipt | None, bool]:
    return number, (receipt := folder.receipt(number)), folder.is_whole(number, receipt)
