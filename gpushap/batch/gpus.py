"""Computes a job's parts on every visible GPU, from one process."""

import queue
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

from gpushap.batch.recipe import Recipe
from gpushap.batch.writing import Explained
from gpushap.readers.stream import Part
from gpushap.runtime.settings import resolve_settings
from gpushap_kernels.cpu.threads import pooled
from gpushap_kernels.cuda import runtime


def on_every_gpu(recipe: Recipe, parts: Iterable[Part]) -> Generator[Explained, None, None]:
    """Each GPU has an explainer of its own, and takes the next part when it is free."""
    count, idle = runtime.device_count(), queue.SimpleQueue[tuple[int, Any]]()
    threads = resolve_settings("cuda", n_jobs=recipe.options.get("n_jobs")).threads
    shared = replace(recipe, options=recipe.options | {"n_jobs": max(threads // count, 1)})
    for gpu in range(count):
        with runtime.on_device(gpu):
            idle.put((gpu, shared.make_explainer()))

    def explain(part: Part) -> Explained:
        gpu, explainer = idle.get()
        try:
            with runtime.on_device(gpu):
                return part, recipe.explain(explainer, part)
        finally:
            idle.put((gpu, explainer))

    yield from pooled(explain, parts, count)
