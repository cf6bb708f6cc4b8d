"""gpushap behind shap's PartitionExplainer. shap's maskers hide the features, and shap packs the result."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import shap

from gpushap.coalitions.calling import Caller
from gpushap.coalitions.engine import Engine
from gpushap.coalitions.hierarchies import Dendrogram, TableGames, read_linkage
from gpushap.coalitions.owen import Refinement, Request, members, refine
from gpushap.coalitions.subgame import Logit
from gpushap.explainers.chosen_outputs import OutputChoice
from gpushap.explainers.partition import linked
from gpushap.integrations.handover import Arguments, Options, decline_if, decline_if_overridden
from gpushap.integrations.shap_inputs import progress
from gpushap.integrations.shap_masked import TableCall, link_of
from gpushap.models.text_pipelines import LabelScores
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.settings import resolve_settings
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

_TOGETHER = {"Partition": 256, "Text": 64, "Image": 4}  # rows that share their rounds
_TEXTS_IN_A_CALL = 64


def partition_call(explainer: Any, call: Arguments, options: Options) -> Any:
    decline_if_overridden(explainer, shap.PartitionExplainer, "explain_row", "owen")
    started, kind = time.time(), type(explainer.masker)
    decline_if(
        kind not in [getattr(shap.maskers, name) for name in _TOGETHER], f"the masker is a {kind.__name__}"
    )
    decline_if(call["fixed_context"] not in (None, "auto"), "a fixed_context")
    decline_if(
        len(call["args"]) != 1 or isinstance(call["args"][0], dict), "the data is not one list or array"
    )
    (X,), budget = call["args"], 500 if call["max_evals"] == "auto" else int(call["max_evals"])
    decline_if(not hasattr(X, "__len__") or not len(X), "the data has no rows, or no length")
    rows = (_Table if kind is shap.maskers.Partition else _Masked)(explainer, call, options)
    link, choice = Logit() if link_of(explainer) == "logit" else None, OutputChoice(call["outputs"])

    def choose(outputs: Array) -> Array:
        return choice.positions(outputs, [f"output {number}" for number in range(outputs.shape[1])])

    def results() -> Iterator[dict[str, Any]]:
        with progress_bar(len(X), progress(call["silent"])) as advance:
            for run in row_slices(len(X), _TOGETHER[kind.__name__]):
                games = rows.games(run)
                refined = refine(games.hierarchies, linked(games.worth, link, run.start), budget, choose)
                for row, each in enumerate(refined):
                    yield _as_shaps(each, *rows.described(games, row), rows.is_scalar, explainer.model)
                advance(len(refined))

    packer, ready = copy.copy(explainer), iter(list(results()))
    packer.explain_row = lambda *row, **_: next(ready)
    result = shap.Explainer.__call__(packer, X, silent=True)
    result.compute_time = time.time() - started
    return result


class _Table:
    def __init__(self, explainer: Any, call: Arguments, options: Options) -> None:
        table = TableCall(explainer, call, shap.maskers.Partition)
        decline_if(not isinstance(table.rows.places, slice), "the columns are not in the background's order")
        settings = resolve_settings(precision="float64", **options)
        self._game = Engine(table.function, table.background, settings).game(table.rows.cells)
        self._linkage, self.is_scalar = explainer.masker.clustering, not table.output_shape
        self._dendrogram = read_linkage(self._linkage, table.background.shape[1])

    def games(self, run: slice) -> TableGames:
        return TableGames(self._game, run, self._dendrogram)

    def described(self, games: Any, row: int) -> tuple[Array, tuple[int, ...]]:
        return self._linkage, (self._dendrogram.size,)


class _Masked:
    """Texts or images."""

    is_scalar = False

    def __init__(self, explainer: Any, call: Arguments, options: Options) -> None:
        masker, model, X = explainer.masker, explainer.model, call["args"][0]
        decline_if(isinstance(X, pd.DataFrame | str), "the data is not a list of texts or images")
        size, self._is_text = call["batch_size"], type(masker) is shap.maskers.Text
        decline_if(self._is_text and masker.output_type != "string", "the masker gives token numbers")
        if type(model) is shap.models.TransformersPipeline and not model.rescale_to_logits:
            model, size = LabelScores(model.inner_model), _TEXTS_IN_A_CALL if size == "auto" else size
        self._rows, self._masker, self._model, self._call = list(X), masker, model, Caller(self._answer)
        self._size = getattr(masker, "default_batch_size", 10) if size == "auto" else size
        self._shared = None if self._is_text else read_linkage(masker.clustering, masker.shape[1])

    def _answer(self, samples: Array) -> Any:
        outputs = np.asarray(self._model(samples))
        self.is_scalar = outputs.ndim == 1
        return outputs

    def games(self, run: slice) -> "_MaskedGames":
        return _MaskedGames(self._rows[run], self._masker, self._shared, self._call, self._size)

    def described(self, games: Any, row: int) -> tuple[Array, tuple[int, ...]]:
        linkage = games.linkages[row]
        return linkage, (len(linkage) + 1,) if self._is_text else tuple(games.rows[row].shape)


class _MaskedGames:
    def __init__(
        self, rows: list[Any], masker: Any, shared: Dendrogram | None, call: Callable[..., Array], size: int
    ) -> None:
        """Each row has its own copy of the masker, which remembers one row's tokens or blur."""
        self.rows, self._call, self._size, self._is_text = rows, call, size, shared is None
        self._maskers = [copy.copy(masker) for _ in rows]
        self.linkages, self.hierarchies = [], []
        for row, own in zip(rows, self._maskers, strict=True):
            self.linkages.append(linkage := own.clustering(row) if shared is None else own.clustering)
            if shared is None:
                self.hierarchies.append(
                    read_linkage(linkage, len(linkage) + 1).among(~own.invariants(row)[0])
                )
            else:
                self.hierarchies.append(shared)
                own.last_xid = None  # the address of an earlier image, which another may have by now

    def worth(self, requests: list[Request]) -> Array:
        samples = [(row, each) for row, wanted in requests for each in wanted]
        order = np.argsort(
            [self.hierarchies[row].size for row, _ in samples], kind="stable"
        )  # less is padded
        outputs = [
            self._outputs([samples[at] for at in order[tile]]) for tile in row_slices(len(order), self._size)
        ]
        return np.concatenate(outputs)[np.argsort(order)]

    def _outputs(self, samples: list[tuple[int, int]]) -> Array:
        def hidden(run: slice) -> Array:
            return np.concatenate([self._hidden(*each) for each in samples[run]])

        return self._call(hidden, len(samples))

    def _hidden(self, row: int, coalition: int) -> Array:
        hierarchy, mask = self.hierarchies[row], np.ones(len(self.linkages[row]) + 1, bool)
        mask[hierarchy.order] = members([coalition], hierarchy.size)[0]
        return self._maskers[row](mask, self.rows[row])[0]


def _as_shaps(
    row: Refinement, linkage: Array, shape: tuple[int, ...], is_scalar: bool, model: Any
) -> dict[str, Any]:
    """What shap's `explain_row` returns."""
    hierarchy: Any = row.hierarchy
    values, earned = (
        np.zeros((count, len(row.outputs))) for count in (len(linkage) + 1, 2 * len(linkage) + 1)
    )
    values[hierarchy.order] = row.values()
    for group, credit in row.credits().items():
        earned[hierarchy.node(*group)] += credit
    outputs, names = 0 if is_scalar else slice(None), getattr(model, "output_names", None)
    return {
        "values": values[:, outputs],
        "expected_values": row.base[outputs],
        "mask_shapes": [shape + values[:, outputs].shape[1:]],
        "hierarchical_values": earned[:, outputs],
        "clustering": linkage,
        "output_indices": None if is_scalar else row.outputs,
        "output_names": names if names is None or is_scalar else [names[output] for output in row.outputs],
    }
