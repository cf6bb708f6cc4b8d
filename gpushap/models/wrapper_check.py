"""Holds a forest that was put together from a wrapper's members to the wrapper's own predictions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.table import Table, as_table
from gpushap.errors import InputError, ModelError
from gpushap.models.assembly import Unwrapped
from gpushap.models.catboost_values import is_catboost
from gpushap.models.composite import Composite
from gpushap.models.errors import NotAForest
from gpushap.models.labels import encoded_labels
from gpushap.models.link import Function, Link
from gpushap.models.probes import probe_rows
from gpushap.models.shells import core_of
from gpushap.models.stages import Transform, cells_of, with_names
from gpushap.models.witness import Turns, ask, quiet_copy, rounding_of, sample_rows, spread_places
from gpushap.runtime.arrays import on_host
from gpushap_kernels.arrays import Array

_BLEND_ERROR = 1e-4
_STEEP_SHARE = 0.1  # of the rows, which a library's float32 may put on another side of a calibration's step


def vouched(unwrapped: Unwrapped, whole: Composite, model: Any) -> Unwrapped:
    """With a witness for real rows. Raises `NotAForest` if the wrapper disagrees on made-up ones."""
    raw = unwrapped.with_sums_of(whole.raw, model) if whole.raw and whole.decides else unwrapped
    witness, probes = WrapperWitness(model, unwrapped, raw), _probes(unwrapped, model)
    for rows in (probes, probes.dropna()):  # a wrapper may refuse what its members take
        try:
            if len(rows) and witness.has_agreed(rows, None):
                break
        except InputError:
            continue
        except ModelError as error:
            raise NotAForest(str(error)) from None
    return replace(unwrapped, witness=witness)


def require_agreement(unwrapped: Unwrapped, background: Table) -> None:
    """While another method can still be chosen."""
    if unwrapped.witness is not None:
        try:
            unwrapped.witness.check(background)
        except ModelError as error:
            raise NotAForest(str(error)) from None


class WrapperWitness:
    def __init__(self, model: Any, whole: Unwrapped, raw: Unwrapped) -> None:
        self._model, self._whole, self._raw, self._turns = quiet_copy(model), whole, raw, Turns()

    def confirm(self, table: Table) -> None:
        if self._turns.is_due(table.n_rows):
            with self._turns.taken(table.n_rows):
                self.check(table)

    def check(self, table: Table) -> None:
        if not table.n_rows:
            return
        if not self._whole.blocks:
            places, rows = sample_rows(table)
        else:
            places, inputs = spread_places(table.n_rows), table.inputs
            some = inputs.take(places) if isinstance(inputs, pd.DataFrame) else inputs[places]
            rows = cells_of(replace(table, inputs=on_host(some)))
        if len(places):
            self.has_agreed(rows, places)

    def has_agreed(self, rows: Any, places: Array | None) -> bool:
        """False if the wrapper refuses the rows. Raises `ModelError` if it disagrees."""
        answered, names = False, self._whole.schema.names
        is_named = isinstance(rows, pd.DataFrame) and rows.columns.dtype.kind == "O" and names
        for unwrapped, link, name, method in self._questions():
            if (
                theirs := ask(method, rows if is_named or not self._whole.blocks else with_names(rows, names))
            ) is None:
                continue
            answered, forest = True, unwrapped.forest
            matrix = unwrapped.prepared(as_table(rows, replace(unwrapped.schema, names=None))).matrix()
            raw = forest.raw_output(forest.schema.rounded(matrix))
            with np.errstate(all="ignore"):
                ours, step = link(raw), rounding_of(forest, raw)
                allowed = 4 * step * np.abs(link.mixing(raw - step, raw + step, np)).sum(axis=1)
            if link.function == "blend":  # it may be steep, or magnify the rounding of a probability
                allowed = _BLEND_ERROR * np.maximum(np.abs(ours), 1)
            theirs = theirs[:, 1:] if (ours.shape[1], theirs.shape[1]) == (1, 2) else theirs
            fault = f"This {type(self._model).__name__} cannot be explained by its trees"
            if theirs.shape != ours.shape:
                raise ModelError(
                    f"{fault}: they give {ours.shape[1]} outputs, and its {name} {theirs.shape[1]}"
                )
            wrong = np.abs(ours - theirs) > allowed + 2e-6 * np.maximum(np.abs(ours), link != Link())
            if wrong.any(axis=1).sum() > (link.function == "blend") * (1 + _STEEP_SHARE * len(wrong)):
                row, output = np.argwhere(wrong)[0]
                where = "a made-up row" if places is None else f"row {places[row]:,} of a batch"
                raise ModelError(
                    f"{fault}: on {where} they give {ours[row, output]:.9g}, but its own {name} gives "
                    f"{theirs[row, output]:.9g}. To explain it as a black box, pass "
                    f"`lambda X: model.{name}(X)` and a background to gpushap.explain"
                )
        return answered

    def _questions(self) -> Iterator[tuple[Unwrapped, Function, str, Any]]:
        model, link, core = self._model, self._whole.forest.link, core_of(self._model)
        if is_catboost(model):
            yield self._raw, Link(), "predict", partial(model.predict, prediction_type="RawFormulaVal")
        if self._whole.decides and hasattr(model, "decision_function"):
            yield self._raw, Link(), "decision_function", model.decision_function
        if link is not None and hasattr(model, "predict_proba"):
            yield self._whole, link, "predict_proba", model.predict_proba
        elif link is not None and not (is_catboost(model) or hasattr(core, "score_samples")):
            yield self._whole, link, "predict", model.predict


def _probes(unwrapped: Unwrapped, model: Any) -> pd.DataFrame:
    """On and beside the thresholds of the columns that reach some trees unchanged, and else of any size."""
    rng, count, inner = np.random.default_rng(0), unwrapped.schema.n_features, probe_rows(unwrapped.forest)
    numbers, labels = inner, dict[int, Any](encoded_labels(model) if unwrapped.blocks else {})
    categories = {} if unwrapped.blocks else dict(unwrapped.schema.categories)
    if unwrapped.blocks:
        numbers = rng.normal(size=(len(inner), count)) * 10.0 ** rng.integers(-1, 4, (len(inner), count))
    for number, block in enumerate(unwrapped.blocks):
        if not any(isinstance(stage, Transform) for stage in block.stages):
            own, rows = (
                block.first + np.arange(block.schema.n_features),
                slice(number, None, len(unwrapped.blocks)),
            )
            numbers[rows, unwrapped.sources[own]] = inner[rows, own]
            categories |= {
                int(unwrapped.sources[own[j]]): known for j, known in block.schema.categories.items()
            }
    frame = pd.DataFrame(numbers)
    labels |= {j: None if known.hashes else known.labels for j, known in categories.items()}
    for j, known in labels.items():
        listed = pd.Series(known or ("0", "1", "2"))
        codes = rng.integers(len(listed), size=len(frame))
        frame[j] = (
            pd.Categorical.from_codes(codes, listed) if j in categories else listed.take(codes).to_numpy()
        )
    return frame.set_axis(list(unwrapped.schema.names or range(count)), axis=1)
