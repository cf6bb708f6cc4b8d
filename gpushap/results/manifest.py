"""The file that says what a result folder holds, what made it, and whether it is complete."""

import importlib.metadata
import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from pyarrow.fs import FileType

from gpushap.errors import InputError
from gpushap.results.layout import Layout
from gpushap.runtime.storage import PathLike, Place, locate

MANIFEST = "_manifest.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    gpushap_version: str = field(default_factory=lambda: importlib.metadata.version("gpushap"))
    complete: bool = False
    rows: int | None = None  # known once it is complete
    part_rows: int
    fingerprints: dict[str, str | None] = field(default_factory=dict)  # model, data, background, options
    run: dict[str, Any] = field(default_factory=dict)  # file names, options and times; empty after `save`
    layout: Layout
    omits_features: bool = False  # `prediction` counts the attributions of features that have no column

    @property
    def n_parts(self) -> int:
        """Of a complete result. One of no rows still has a part, which names the columns."""
        return max(-(-(self.rows or 0) // self.part_rows), 1)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"


def read_manifest(folder: PathLike | Place) -> Manifest:
    folder = locate(folder)
    if not (path := folder / MANIFEST).info().is_file:
        cause = (
            f"it has no {MANIFEST}" if folder.info().type == FileType.Directory else "there is no such folder"
        )
        raise InputError(f"{folder} is not a gpushap result: {cause}")
    try:
        stored = json.loads(path.read().to_pybytes())
        if stored["format_version"] <= FORMAT_VERSION:
            return _build(Manifest, stored | {"layout": _build(Layout, stored["layout"])})
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged, or not a manifest of gpushap's: {error!r}") from None
    raise InputError(
        f"{folder} has the format version {stored['format_version']}, "
        f"and this release reads up to {FORMAT_VERSION}: upgrade gpushap"
    )


def _build(kind: Any, stored: dict[str, Any]) -> Any:
    """Unknown keys are left out, so a later release may add some without a new format version."""
    return kind(**{each.name: stored[each.name] for each in fields(kind) if each.name in stored})
