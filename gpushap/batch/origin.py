"""Records what made a result, and tells whether a later job is the same one."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpushap.batch.fingerprints import of_background, of_value
from gpushap.batch.plan import Plan
from gpushap.batch.sources import Sources, is_path
from gpushap.errors import InputError
from gpushap.models.forest import Forest
from gpushap.results.folder import Folder
from gpushap.results.layout import from_arrow, stored_columns
from gpushap.results.manifest import Manifest, read_manifest
from gpushap.runtime.storage import Place, locate

_ROUNDING = 1e-5  # of the largest value


@dataclass(frozen=True)
class Origin:
    """A job's arguments, as the user gave them."""

    model: Any
    background: Any
    options: dict[str, Any]
    model_digest: str | None  # of its file

    def manifest(self, sources: Sources, plan: Plan, data_digests: list[str], folder: Folder) -> Manifest:
        options = _as_json(self.options | {"device": plan.layout.device, "part_rows": plan.part_rows})
        options.pop("n_jobs", None)  # it changes no value
        return Manifest(
            part_rows=plan.part_rows,
            layout=plan.layout,
            fingerprints={
                "model": self.model_digest or _model_digest(plan, folder),
                "data": of_value(data_digests),
                "background": of_background(sources.background),
                "options": of_value(options),
            },
            run={
                "model": _name(self.model),
                "data": [str(file.path) for file in sources.files],
                "background": None if self.background is None else _name(self.background),
                "options": options,
            },
        )


def _model_digest(plan: Plan, folder: Folder) -> str | None:
    """A model in memory that is not a forest is known by what it gives for the first rows.

    Another release or processor may round those in another way, so a folder that agrees keeps its digest.
    """
    model, trial = plan.recipe.model, plan.trial
    if isinstance(model, Forest):
        return of_value(model)
    whole = (n for n in sorted(folder.finished_parts()) if folder.is_whole(n, folder.receipt(n)))
    if next(whole, None) == 0 and (stored := read_manifest(folder.path)).layout == plan.layout:
        lines = folder.read_part(0, stored_columns(plan.layout))[0][: len(trial) * plan.layout.lines_per_row]
        first, scale = from_arrow(lines, plan.layout), np.abs(trial.values).max(initial=0)
        if first.shape == trial.shape and all(
            np.allclose(old, new, rtol=0, atol=_ROUNDING * scale)
            for old, new in ((first.values, trial.values), (first.base_values, trial.base_values))
        ):
            return stored.fingerprints.get("model")
    return of_value([trial.values, trial.base_values])


def _name(source: Any) -> str:
    return str(locate(source) if is_path(source) else getattr(source, "__qualname__", type(source).__name__))


def _as_json(options: dict[str, Any]) -> dict[str, Any]:
    """As they will be when read back from a manifest."""
    return json.loads(json.dumps(options, default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v)))


def require_same_job(stored: Manifest, new: Manifest, folder: Place, any_data: bool = False) -> None:
    if not stored.fingerprints:
        raise InputError(f"{folder} holds a saved explanation: delete it, or choose a new or empty folder")
    changes = [
        f"the {name} has changed"
        for name in ("model", "data", "background")
        if stored.fingerprints.get(name) != new.fingerprints[name] and not (any_data and name == "data")
    ]
    before, now = stored.run.get("options", {}), new.run["options"]
    changes += [
        f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name)
    ]
    if stored.gpushap_version != new.gpushap_version:
        changes.append(f"gpushap was {stored.gpushap_version} and is now {new.gpushap_version}")
    if not changes and (stored.part_rows, stored.layout) != (new.part_rows, new.layout):
        changes.append("its parts have other columns or another size")
    if changes:
        raise InputError(
            f"{folder} holds {'the' if stored.complete else 'part of the'} result of another job "
            f"({'; '.join(changes)}): restore what changed, or choose a new folder"
        )
