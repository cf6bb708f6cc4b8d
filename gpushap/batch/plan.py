"""Settles the columns and the size of a job's parts, by explaining its first few rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpushap.batch.recipe import Recipe, stored_pairs
from gpushap.readers.stream import Stream
from gpushap.results.explanation import Explanation
from gpushap.results.folder import rows_in_a_part
from gpushap.results.layout import Layout, layout_of, to_arrow
from gpushap.results.manifest import Manifest
from gpushap.results.reasons import require_reasons
from gpushap.validation import is_whole

_TRIAL_ROWS = 4
_RANKING_ROWS = 10_000
# Methods that call the model many times for each row get small parts, so that a crash loses little work.
_QUICK_METHODS, _SLOW_PART_ROWS = ("tree", "tree_interventional", "linear"), 1024


class Plan(NamedTuple):
    recipe: Recipe
    layout: Layout
    part_rows: int
    trial: Explanation

    @property
    def is_slow(self) -> bool:
        """Whether reading the data once more costs little beside explaining it."""
        return self.trial.method not in _QUICK_METHODS or self.layout.interactions is not None


def make_plan(
    recipe: Recipe,
    explainer: Any,
    stream: Stream,
    keep: Sequence[str],
    top_k: int,
    direction: str,
    part_rows: int | None,
) -> Plan:
    if is_whole(recipe.interactions):
        recipe = replace(recipe, interactions=recipe.explain(explainer, stream.head(_RANKING_ROWS)).pairs)
    head = stream.head(_TRIAL_ROWS)
    trial = recipe.explain(explainer, head)
    require_reasons("top_k", top_k, len(trial.feature_names), direction)
    interacting = stored_pairs(explainer, head.X) if recipe.interactions is True else None
    layout = replace(
        layout_of(trial, interacting), device=recipe.device, keep=list(keep), top_k=top_k, direction=direction
    )
    to_arrow(trial, layout, head.kept)  # so that a clash of names shows before the folder is made
    if part_rows is None:
        part_rows = rows_in_a_part(trial)
        part_rows = part_rows if trial.method in _QUICK_METHODS else min(part_rows, _SLOW_PART_ROWS)
    return Plan(recipe, layout, part_rows, trial)


def continued(plan: Plan, stored: Manifest, part_rows: int | None) -> Plan:
    """For a job that an earlier release began by a slower method, which gives the same values."""
    if plan.layout.method not in _QUICK_METHODS:
        return plan
    layout = replace(plan.layout, method=stored.layout.method, pairs=stored.layout.pairs)
    is_same = layout == stored.layout and (
        layout.interactions == "matrix" or layout.pairs == plan.layout.pairs
    )
    return (
        plan._replace(layout=layout, part_rows=part_rows or min(plan.part_rows, _SLOW_PART_ROWS))
        if is_same
        else plan
    )
