"""Explains a table of any size, from files to a result folder."""

import contextlib
import numbers
from collections.abc import Generator, Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from gpushap.batch import fingerprints
from gpushap.batch.folder import Folder, rows_in_a_part
from gpushap.batch.manifest import Manifest
from gpushap.batch.plan import Plan, make_plan
from gpushap.batch.reading.files import PathLike, require_outside
from gpushap.batch.reading.spelling import Spelling
from gpushap.batch.reading.stream import Part, Stream
from gpushap.batch.recipe import Recipe
from gpushap.batch.sources import Sources, is_path, open_model, open_sources
from gpushap.batch.writing import Compute, Explained, fill
from gpushap.device import choose_device
from gpushap.errors import InputError
from gpushap.models.forest import Forest


def explain_file(
    model: Any,
    data: PathLike | Sequence[PathLike],
    folder: PathLike,
    background: Any = None,
    method: str = "auto",
    device: str = "auto",
    *,
    interactions: bool | int | Sequence[tuple[str, str]] = False,
    keep: Sequence[str] = (),
    top_k: int = 0,
    target: str | None = None,
    offset: Sequence[str] = (),
    features: Sequence[str] | None = None,
    text: Sequence[str] = (),
    encoding: str = "utf-8",
    decimal: str | None = None,
    na: Sequence[str] = (),
    part_rows: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    allow_pickle: bool = False,
    progress: bool = True,
    **options: Any,
) -> int:
    """Streams `data` (CSV or Parquet: a file, folder or glob) to `folder`, and returns the number of rows.

    `model` and `background` are objects or paths. The same call resumes a job that was stopped. `options`
    go to the explainer, as in `gpushap.explain`; the others are those of `gpushap explain` (docs/batch.md).
    """
    _require_counts(top_k=(top_k, 0), part_rows=(part_rows, 1), workers=(workers, 1))
    if workers is not None and scheduler is not None:
        raise InputError("workers starts a cluster and scheduler joins one, so give only one of them")
    keep, offset, text, na = map(_names, (keep, offset, text, na))
    extras, spelling = (*offset, *_names(target or ())), Spelling(encoding, decimal, na)
    result = Folder(folder)
    result.refuse_other_files()
    require_outside(result.path, data)
    opened = open_model(model, method, allow_pickle)
    names = None if features is None else _names(features)
    sources = open_sources(opened, data, background, spelling, names, text, (*keep, *extras))
    labels = _names(target or ()) if _has_text_classes(opened) else ()
    stream = Stream(sources.files, sources.features, extras, labels, keep)
    recipe = Recipe(opened, sources.background, method, device, options, interactions, target, offset)
    chosen: dict[str, Any] = {
        "method": method,
        "interactions": interactions,
        "keep": keep,
        "top_k": top_k,
        "target": target,
    }
    chosen |= {"offset": offset, "features": features, "text": text, **asdict(spelling), **options}

    with contextlib.ExitStack() as stack:
        if workers is None and scheduler is None:
            cluster, recipe = None, recipe.on(choose_device(device).kind)
        else:
            from gpushap.batch.cluster import open_cluster

            cluster = stack.enter_context(open_cluster(workers, scheduler, device))
            recipe = recipe.on(cluster.device)
        # The machine that joins a cluster may have no GPU of its own.
        explainer = (recipe if scheduler is None else recipe.on("cpu")).make_explainer()
        plan = make_plan(recipe, explainer, stream, keep, top_k, part_rows)
        compute: Compute = partial(_here, plan.recipe, explainer)
        stack.enter_context(result.locked())
        if plan.is_slow and not result.holds_values():
            stream.check(rows_in_a_part(plan.trial))
        digests, total = stream.survey()
        manifest = _describe(model, background, sources, plan, digests, chosen)
        return fill(
            result,
            manifest,
            stream,
            partial(cluster.compute, plan.recipe) if cluster else compute,
            total,
            progress,
        )


def _here(recipe: Recipe, explainer: Any, parts: Iterable[Part]) -> Generator[Explained, None, None]:
    for part in parts:
        yield part, recipe.explain(explainer, part)


def _describe(
    model: Any, background: Any, sources: Sources, plan: Plan, digests: list[str], chosen: dict[str, Any]
) -> Manifest:
    options = fingerprints.as_json(chosen | {"device": plan.layout.device, "part_rows": plan.part_rows})
    options.pop("n_jobs", None)  # it changes no value
    return Manifest(
        part_rows=plan.part_rows,
        layout=plan.layout,
        fingerprints={
            "model": _model_fingerprint(model, plan),
            "data": fingerprints.of_value(digests),
            "background": fingerprints.of_background(sources.background),
            "options": fingerprints.of_value(options),
        },
        run={
            "model": str(model) if is_path(model) else getattr(model, "__name__", type(model).__name__),
            "data": [str(file.path) for file in sources.files],
            "background": None
            if background is None
            else str(background)
            if is_path(background)
            else "in memory",
            "options": options,
        },
    )


def _model_fingerprint(model: Any, plan: Plan) -> str:
    """A model that is neither a file nor a forest is known by what it gives for the first rows."""
    if is_path(model):
        return fingerprints.of_file(Path(model))
    is_forest = isinstance(plan.recipe.model, Forest)
    return fingerprints.of_value(
        plan.recipe.model if is_forest else [plan.trial.values, plan.trial.base_values]
    )


def _has_text_classes(model: Any) -> bool:
    return isinstance(model, Forest) and any(isinstance(label, str) for label in model.classes or ())


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _require_counts(**counts: tuple[Any, int]) -> None:
    for name, (value, least) in counts.items():
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
