"""How to explain one part. It is all that a worker needs, and it travels to each worker once."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from gpushap.data.cells import rows_from
from gpushap.errors import InputError
from gpushap.explainers import choice
from gpushap.explainers.tree import TreeExplainer
from gpushap.readers.stream import Part
from gpushap.results.explanation import Explanation
from gpushap.validation import is_whole


@dataclass(frozen=True)
class Recipe:
    model: Any
    background: Any
    method: str
    device: str
    options: dict[str, Any]
    interactions: Any = False
    target: str | None = None
    offset: tuple[str, ...] = ()

    def on(self, device: str, **options: Any) -> "Recipe":
        return replace(self, device=device, options=options | self.options)

    def make_explainer(self) -> Any:
        options = {name: value for name, value in self.options.items() if name != "check_additivity"}
        options |= {"progress": False, "interactions": self.interactions is not False}
        return choice.make_explainer(self.model, self.background, self.method, self.device, **options)

    def explain(self, explainer: Any, part: Part) -> Explanation:
        given: dict[str, Any] = {"first_row": part.first_row}
        if "check_additivity" in self.options:
            given["check_additivity"] = self.options["check_additivity"]
        if self.interactions is not False:
            given["interactions"] = self.interactions
        if self.target is not None:
            given["y"] = part.extras[self.target].to_numpy()
        if self.offset:
            given["offset"] = part.extras[list(self.offset)].to_numpy()
        if unknown := given.keys() - inspect.signature(explainer).parameters.keys():
            option = "target" if "y" in unknown else unknown.pop()
            raise InputError(f"{option} does not apply to the method of {type(explainer).__name__}")
        with rows_from(part.first_row):
            return explainer(part.X, **given)


def stored_pairs(explainer: Any, X: Any) -> list[list[int]] | None:
    """The entries of an interaction matrix that get a column, or None for all, as a Pipeline's have."""
    is_bare = isinstance(explainer, TreeExplainer) and explainer._features.counts_in == "rows"
    return explainer.interacting_pairs(X).tolist() if is_bare else None


def require_same_pairs(interactions: Any, sample: str) -> None:
    """For a lazy frame. `sample` is the code that takes some of its rows."""
    if is_whole(interactions):
        raise InputError(
            "each partition would choose other strongest pairs: rank them on a sample, with "
            f"gpushap.explain(model, {sample}, interactions=k).pairs, and pass that list"
        )
