"""Explains a table of any size, from files to a result folder."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

from gpushap.batch.gpus import on_every_gpu
from gpushap.batch.origin import Origin
from gpushap.batch.plan import continued, make_plan
from gpushap.batch.recipe import Recipe
from gpushap.batch.sources import column_list, is_path, label_columns, open_model, open_sources
from gpushap.batch.writing import Crew, Explained, ThisProcess, fill
from gpushap.errors import InputError
from gpushap.explainers.choice import plain_options
from gpushap.explainers.cliffs import seconds_for_a_row
from gpushap.explainers.direct import cliff_of
from gpushap.readers.files import require_outside
from gpushap.readers.spelling import Spelling
from gpushap.readers.stream import Part, Stream
from gpushap.results.folder import Folder, rows_in_a_part
from gpushap.results.manifest import read_manifest
from gpushap.runtime.device import choose_device
from gpushap.runtime.storage import PathLike, digest_of, locate
from gpushap.validation import Interactions, read_interactions, require_choice, whole_number


def explain_file(
    model: Any,
    data: PathLike | Sequence[PathLike],
    folder: PathLike,
    background: Any = None,
    method: str = "auto",
    device: str = "auto",
    *,
    interactions: Interactions = False,
    keep: Sequence[str] = (),
    top_k: int = 0,
    direction: str = "both",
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
    all_gpus: bool = False,
    allow_pickle: bool = False,
    progress: bool = True,
    **options: Any,
) -> int:
    """Streams `data` (CSV or Parquet: a file, folder or glob) to `folder`, and returns the number of rows.

    `model` and `background` are objects or paths. The same call resumes a job that was stopped. `options`
    go to the explainer, as in `gpushap.explain`; the others are those of `gpushap explain` (docs/batch.md).
    """
    for name, count, least in (("top_k", top_k, 0), ("part_rows", part_rows, 1), ("workers", workers, 1)):
        if count is not None:
            whole_number(name, count, least)
    options, interactions = plain_options(options), read_interactions(interactions)
    if workers is not None and scheduler is not None:
        raise InputError("workers starts a cluster and scheduler joins one, so give only one of them")
    require_choice("all_gpus", all_gpus, (False, True))
    if all_gpus and (workers is not None or scheduler is not None or device == "cpu"):
        raise InputError(
            'all_gpus uses the GPUs of this process, so it goes with no cluster, nor with device="cpu"'
        )
    device = "cuda" if all_gpus and device == "auto" else device
    keep, offset, text, na, targets = map(column_list, (keep, offset, text, na, target or ()))
    features, spelling = None if features is None else column_list(features), Spelling(encoding, decimal, na)
    chosen = options | asdict(spelling) | {"method": method, "interactions": interactions, "top_k": top_k}
    chosen |= {"keep": keep, "target": target, "offset": offset, "features": features, "text": text}
    if direction != "both":  # a job of the first release has no such option
        chosen["direction"] = direction
        if not top_k:
            raise InputError("direction chooses among the reasons, so it needs top_k")
    result = Folder(folder)
    result.refuse_other_files()
    require_outside(result.path, data)

    opened = open_model(model, method, allow_pickle)
    origin = Origin(
        model, background, chosen, digest_of(locate(model)).hexdigest() if is_path(model) else None
    )
    sources = open_sources(opened, data, background, spelling, features, text, (*keep, *offset, *targets))
    labels = label_columns(opened, targets)
    stream = Stream(sources.files, sources.features, (*offset, *targets), labels, keep)

    with _cluster(workers, scheduler, device) as cluster:
        device = cluster.device if cluster else choose_device(device).kind
        earlier = read_manifest(result.path).layout if result.holds_values() else None
        # A job goes on as it began, even where this release has an exact route for it.
        method = "kernel" if method == "auto" and earlier and earlier.method == "kernel" else method
        recipe = Recipe(opened, sources.background, method, device, options, interactions, target, offset)
        # The machine that joins a cluster may have no GPU of its own.
        explainer = (recipe if scheduler is None else recipe.on("cpu")).make_explainer()
        plan = make_plan(recipe, explainer, stream, keep, top_k, direction, part_rows)
        if earlier and earlier.method in ("exact", "catboost") and method == "auto":
            plan = continued(plan, read_manifest(result.path), part_rows)
        elsewhere = cluster.compute if cluster else on_every_gpu if all_gpus else None
        compute = partial(elsewhere, plan.recipe) if elsewhere else partial(_here, plan.recipe, explainer)
        with result.locked():
            crew: Crew = ThisProcess(compute)
            if cluster:
                from gpushap.batch.delegation import delegated

                crew = delegated(cluster, plan, stream, result) or crew
            if plan.is_slow and not result.holds_values():
                crew.check(stream, rows_in_a_part(plan.trial))
            digests, total = stream.survey(crew.map)
            if not earlier and (cliff := cliff_of(explainer, bool(offset))):
                cliff.tell(
                    total, seconds_for_a_row(lambda n: plan.recipe.explain(explainer, stream.head(n)), total)
                )
            manifest = origin.manifest(sources, plan, digests, result)
            return fill(result, manifest, stream, crew, total, progress)


def _cluster(workers: int | None, scheduler: str | None, device: str) -> AbstractContextManager[Any]:
    if workers is None and scheduler is None:
        return nullcontext()
    from gpushap.batch.cluster import open_cluster

    return open_cluster(workers, scheduler, device)


def _here(recipe: Recipe, explainer: Any, parts: Iterable[Part]) -> Generator[Explained, None, None]:
    for part in parts:
        yield part, recipe.explain(explainer, part)
