"""Owen values of any model, over a hierarchy of a table's columns, a text's tokens or an image's regions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpushap.coalitions.engine import RowError
from gpushap.coalitions.hierarchies import Clustered, read_linkage
from gpushap.coalitions.images import Superpixels
from gpushap.coalitions.owen import Refinement, Request, Worth, refine
from gpushap.coalitions.pictures import Image
from gpushap.coalitions.subgame import Logit
from gpushap.coalitions.texts import Text
from gpushap.data.background import Masker
from gpushap.errors import FROM_SHAP, InputError
from gpushap.explainers.chosen_outputs import OutputChoice, given_names
from gpushap.explainers.coalition import CoalitionExplainer
from gpushap.explainers.habits import with_masker, with_shaps_keywords
from gpushap.explainers.subjects import Called, ImageRows, Rows, Solved, TableRows, TextRows
from gpushap.models.outputs import library_of
from gpushap.models.text_pipelines import is_hub_pipeline
from gpushap.results.building import require_additive
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.validation import Groups, require_choice, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

_USUAL_BUDGET = 500  # as in shap


class PartitionExplainer(CoalitionExplainer):
    """Owen values: Shapley values over the orders that keep each group of a hierarchy together.

    `data` is a background, a `maskers.Partition`, `Text` or `Image`, `Superpixels`, or a tokenizer. A Hugging
    Face text-classification pipeline needs none. `nsamples`, or `max_evals`, counts a row's coalitions, which
    go to the groups with the largest values. `outputs` lists those to explain, and `ranked_outputs` takes so
    many of each row's largest. The other options are those of `ExactExplainer`, without `groups`.
    """

    @with_masker
    def __init__(
        self,
        model: Any,
        data: Any = None,
        *,
        output_names: Sequence[str] | None = None,
        link: Any = "identity",
        linearize_link: bool = False,
        nsamples: int | str = "auto",
        max_evals: int | str | None = None,
        outputs: Any = None,
        ranked_outputs: int | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        link = getattr(link, "__name__", link)
        if linearize_link and link != "identity":
            raise InputError(f"gpushap does not linearise a link: {FROM_SHAP}")
        if max_evals is not None and nsamples != "auto":
            raise InputError("max_evals is another name for nsamples, so give only one of them")
        self._budget = _budget(nsamples if max_evals is None else max_evals)
        self._choice, self._device = OutputChoice(outputs, ranked_outputs), options.get("device", "auto")
        self._names = None if output_names is None else list(output_names)
        super().__init__(model, _as_masker(model, data, tokenizer), link=link, **options)

    def _prepare(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None,
        groups: Groups | None,
        **options: Any,
    ) -> None:
        self._masker = data
        if groups is not None:
            raise InputError(
                "a hierarchy takes the place of groups: pass maskers.Partition(data, clustering=...)"
            )
        if not isinstance(data, Text | Image):
            super()._prepare(
                model, data.data if isinstance(data, Clustered) else data, feature_names, None, **options
            )
        elif feature_names is not None:
            raise InputError("the tokens or the pixels are the features: leave feature_names out")
        else:
            self._called = Called.of(model, self._device, self.settings.dtype, **options)
        if self._engine is not None:
            self._dendrogram = read_linkage(data.clustering, len(self._engine.players.names))

    @with_shaps_keywords
    def shap_values(
        self, X: Any, nsamples: int | str | None = None, *, check_additivity: bool = False
    ) -> Any:
        """Just the values."""
        return self(X, nsamples=nsamples, check_additivity=check_additivity).values

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        *,
        nsamples: int | str | None = None,
        outputs: Any = None,
        ranked_outputs: int | None = None,
        batch_size: int | str = "auto",
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Any:
        """An `Explanation` of a table, a `TextExplanation` of texts, or a `ShapedExplanation` of images.

        The options replace those that the explainer was made with. `batch_size` is for texts and images.
        """
        require_choice("check_additivity", check_additivity, (False, True))
        budget = self._budget if nsamples is None else _budget(nsamples)
        is_chosen = outputs is not None or ranked_outputs is not None
        choice = OutputChoice(outputs, ranked_outputs) if is_chosen else self._choice
        size = None if batch_size == "auto" else whole_number("batch_size", batch_size)
        rows = self._rows(X, whole_number("first_row", first_row, 0), size)

        def choose(predictions: Array) -> Array:
            positions = choice.positions(predictions, given_names(self._names, rows.output_names))
            shape = (2 * rows.count, rows.width, positions.shape[1])
            require_memory(shape, self.settings.dtype, "pass fewer rows, or outputs= or ranked_outputs=")
            return positions

        solved = list(self._solve(rows, budget, choose, check_additivity))
        scale = "log-odds" if self._logit else rows.scale
        return rows.result(solved, choice, given_names(self._names, rows.output_names), scale)

    def _rows(self, X: Any, first_row: int, batch_size: int | None) -> Rows:
        if isinstance(self._masker, Text | Image):
            called = self._called if batch_size is None else replace(self._called, batch_size=batch_size)
            if isinstance(self._masker, Text):
                return TextRows(X, self._masker, called, first_row)
            return ImageRows(X, self._masker, called, first_row)
        if batch_size is not None:
            raise InputError("for a table, pass batch_size to the explainer, and not to its call")
        game = self._game(X, first_row)
        if self._engine is None:
            return TableRows.of_segments(game, self._masker)
        return TableRows(game, self._dendrogram, self._layout)

    def _solve(
        self, rows: Rows, budget: int, choose: Callable[[Array], Array], checks: bool
    ) -> Iterator[Solved]:
        with progress_bar(rows.count, self.settings.progress) as advance:
            for run in row_slices(
                rows.count, max(rows.together * _USUAL_BUDGET // max(budget, _USUAL_BUDGET), 1)
            ):
                games, first_row = rows.games(run), rows.first_row + run.start
                worth = linked(games.worth, self._logit, first_row)
                refined = refine(games.hierarchies, worth, budget, choose)
                if checks:
                    _check_sums(refined, worth, first_row)
                yield from map(rows.solved, refined)
                advance(len(refined))


def linked(worth: Worth, link: Logit | None, first_row: int) -> Worth:
    if link is None:
        return worth

    def through_link(requests: list[Request]) -> Array:
        means = worth(requests)
        for at in np.flatnonzero(~link.takes(means).all(axis=1))[:1]:
            row = [row for row, wanted in requests for _ in wanted][at]
            raise RowError(first_row + row, f"gave a mean output {link.complaint}")
        return link(means)

    return through_link


def implies_hierarchy(model: Any, data: Any) -> bool:
    return isinstance(data, Masker) or _is_tokenizer(data) or is_hub_pipeline(model)


def _as_masker(model: Any, data: Any, tokenizer: Any) -> Any:
    if tokenizer is not None and data is not None:
        raise InputError("give either a tokenizer, or a background or masker")
    if library_of(type(data)) == "shap":
        raise InputError(f"this {type(data).__name__} is shap's: use gpushap.maskers, or gpushap.patch_shap")
    if tokenizer is not None or _is_tokenizer(data):
        return Text(data if tokenizer is None else tokenizer)
    if data is None and is_hub_pipeline(model):
        return Text(model.tokenizer)
    return data if isinstance(data, Masker | Superpixels) else Clustered(data)


def _is_tokenizer(data: Any) -> bool:
    return callable(data) and library_of(type(data)) != "shap"


def _budget(nsamples: Any) -> int:
    is_usual = isinstance(nsamples, str) and nsamples == "auto"
    return _USUAL_BUDGET if is_usual else whole_number('nsamples, unless it is "auto",', nsamples, 2)


def _check_sums(refined: list[Refinement], worth: Worth, first_row: int) -> None:
    """The steps add up to the first answers, so this asks the model again."""
    outputs = worth([(row, [(1 << each.hierarchy.size) - 1]) for row, each in enumerate(refined)])
    for row, each in enumerate(refined):
        require_additive(
            each.values()[None], each.base[None], outputs[[row]][:, each.outputs], first_row + row
        )
