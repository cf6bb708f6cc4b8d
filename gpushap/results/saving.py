"""Writes an explanation that is already in memory as a result folder."""

import os
from dataclasses import replace

import numpy as np

from gpushap.errors import InputError
from gpushap.results.explanation import Explanation, all_on_host, with_all_axes
from gpushap.results.folder import Folder, rows_in_a_part
from gpushap.results.layout import layout_of
from gpushap.results.manifest import Manifest


def save(e: Explanation, path: str | os.PathLike[str]) -> None:
    e, folder, interacting = with_all_axes(all_on_host(e)), Folder(path), None
    if e.axes.count("feature") == 2:
        interacting = np.argwhere(e.values.any(axis=(0, *range(3, e.values.ndim)))).tolist()
    manifest = Manifest(
        part_rows=rows_in_a_part(e), layout=layout_of(e, interacting), omits_features=e.omitted is not None
    )
    done = replace(manifest, complete=True, rows=len(e))
    with folder.locked():
        if folder.holds_values():
            raise InputError(
                f"{folder.path} already holds a result: delete it, or choose a new or empty folder"
            )
        folder.write_manifest(manifest)
        for number in range(done.n_parts):
            start = number * manifest.part_rows
            folder.write_part(number, e[start : start + manifest.part_rows], manifest.layout)
        folder.write_manifest(done)
