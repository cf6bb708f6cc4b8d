"""What `PartitionExplainer` explains: each kind of rows has its games, and its form of result."""

import abc
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpushap.coalitions.adapters import owner_of
from gpushap.coalitions.calling import Caller
from gpushap.coalitions.engine import Game
from gpushap.coalitions.hierarchies import Dendrogram, TableGames, linkage_of_segments, read_linkage
from gpushap.coalitions.images import Superpixels
from gpushap.coalitions.owen import Refinement
from gpushap.coalitions.pictures import Image, ImageGames, Pictures
from gpushap.coalitions.texts import Text, TextGames, read_texts
from gpushap.data.feature_map import Players
from gpushap.data.shapes import Layout
from gpushap.errors import InputError
from gpushap.explainers.chosen_outputs import OutputChoice, labels_of
from gpushap.models.outputs import output_function, scale_of
from gpushap.models.tensors import TensorFunction, is_module, require_device
from gpushap.models.text_pipelines import LabelScores, is_hub_pipeline
from gpushap.results.building import make_explanation
from gpushap.results.explanation import Explanation
from gpushap.results.shaped import shaped
from gpushap.results.texts import TextExplanation, distinct_names
from gpushap.runtime.arrays import is_tensor, placed
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime

Names = Sequence[str] | None
_CAVEAT = "These are Owen values, which depend on the hierarchy"
# What one call of a model takes. A network's activations are many times its input.
_TOKENS, _IMAGE_BYTES = {"cpu": 2**11, "cuda": 2**15}, {"cpu": 2**22, "cuda": 2**26}


class Solved(NamedTuple):
    values: Array  # (the result's features, chosen outputs)
    base: Array
    outputs: Array
    diagnostics: dict[str, Any]
    tokens: Any = None


@dataclass(frozen=True)
class Called:
    """A model of texts or images."""

    function: Callable[..., Any]
    owner: Any
    device: str  # as it was asked for
    dtype: np.dtype[Any]
    batch_size: int | None
    scale: str | None = None

    @classmethod
    def of(cls, model: Any, device: str, dtype: np.dtype[Any], model_output: str, batch_size: Any) -> Self:
        model = LabelScores(model) if is_hub_pipeline(model) else model
        owner, is_function = owner_of(model, model_output)
        function = model if is_function else output_function(model, model_output)
        size = None if batch_size is None else whole_number("batch_size", batch_size)
        return cls(function, owner, device, dtype, size, scale_of(function, owner))


class Rows(abc.ABC):
    count: int
    width: int  # the features of a row's result
    together: int  # rows that share their rounds, at the usual budget
    first_row: int
    scale: str | None

    @property
    @abc.abstractmethod
    def output_names(self) -> Names:
        """The model's own, once it has been called."""

    @abc.abstractmethod
    def games(self, run: slice) -> Any: ...

    @abc.abstractmethod
    def _values(self, row: Refinement) -> Array: ...

    @abc.abstractmethod
    def result(self, solved: list[Solved], choice: OutputChoice, names: Names, scale: str | None) -> Any: ...

    def solved(self, row: Refinement) -> Solved:
        found = {"nsamples": row.spent, "exact": row.is_exact, "unresolved": row.unresolved()}
        return Solved(self._values(row), row.base, row.outputs, found)


class TableRows(Rows):
    together = 256

    def __init__(self, game: Game, dendrogram: Dendrogram, layout: Layout | None = None) -> None:
        self._game, self._dendrogram, self._layout = game, dendrogram, layout
        self.count, self.width, self.first_row = len(game.rows), dendrogram.size, game.first_row
        self.scale = game.evaluator.scale

    @classmethod
    def of_segments(cls, game: Game, superpixels: Superpixels) -> Self:
        return cls(game, read_linkage(linkage_of_segments(superpixels.segments), superpixels.n_segments))

    @property
    def output_names(self) -> Names:
        return self._game.engine.output_names

    def games(self, run: slice) -> TableGames:
        return TableGames(self._game, run, self._dendrogram)

    def _values(self, row: Any) -> Array:
        values = np.zeros((self.width, len(row.outputs)))
        values[row.hierarchy.order] = row.values()
        return values

    def result(self, solved: list[Solved], choice: OutputChoice, names: Names, scale: str | None) -> Any:
        base = self._game.engine.base
        none = Solved(np.zeros((self.width, 0)), base, choice.positions(base[None], names)[0], {})
        values, bases, positions, diagnostics = _stacked(solved, none)
        e = self._game.explanation(values, bases, "partition", None, diagnostics)
        e = choice.described(replace(e, scale=scale, caveat=_CAVEAT), positions, names)
        return shaped(e, self._layout, labels_of(names) if choice.varies else None)


class _CalledRows(Rows):
    def __init__(self, called: Called, function: Callable[..., Any], device: str, first_row: int) -> None:
        require_device(called.device, device)
        self._called, self._call, self._device = called, Caller(function, called.owner), device
        self.first_row, self.scale = first_row, called.scale

    @property
    def output_names(self) -> Names:
        return self._call.output_names

    def _explanation(
        self, solved: list[Solved], features: Sequence[str], inputs: Array, start: int, scale: str | None
    ) -> Explanation:
        values, bases, _, diagnostics = _stacked(solved, solved[0])
        players = Players(tuple(features), np.arange(len(features), dtype=np.int32))
        described: dict[str, Any] = {
            "method": "partition",
            "device": self._device,
            "scale": scale,
            "caveat": _CAVEAT,
        }
        return make_explanation(
            values, bases, inputs, players, None, self.first_row + start, diagnostics=diagnostics, **described
        )


class TextRows(_CalledRows):
    together = 64

    def __init__(self, X: Any, masker: Text, called: Called, first_row: int) -> None:
        is_there = str(getattr(called.owner, "device", "cpu")).startswith("cuda")
        super().__init__(called, called.function, "cuda" if is_there else "cpu", first_row)
        self._texts, self._masker, self._is_single = read_texts(X), masker, isinstance(X, str)
        self.count = len(self._texts)
        self.width = sum(map(len, self._texts)) // max(4 * self.count, 1)  # an estimate

    def games(self, run: slice) -> TextGames:
        return TextGames(self._texts[run], self._masker, self._call, self.first_row + run.start, self._fits)

    def _fits(self, texts: int, tokens: int) -> bool:
        most = self._called.batch_size
        return texts * (tokens + 2) <= _TOKENS[self._device] if most is None else texts <= most

    def _values(self, row: Refinement) -> Array:
        return row.values().astype(self._called.dtype)

    def solved(self, row: Refinement) -> Solved:
        return super().solved(row)._replace(tokens=row.hierarchy)

    def result(self, solved: list[Solved], choice: OutputChoice, names: Names, scale: str | None) -> Any:
        def explanation(row: int, each: Solved) -> Explanation:
            pieces = np.array([each.tokens.pieces], object)
            e = self._explanation([each], distinct_names(each.tokens.tokens), pieces, row, scale)
            return choice.described(e[0], each.outputs[None], names)

        texts = tuple(explanation(*each) for each in enumerate(solved))
        if self._is_single:
            return texts[0]
        return TextExplanation(texts, choice.names(solved[0].outputs[None], names) if solved else None)


class ImageRows(_CalledRows):
    def __init__(self, X: Any, masker: Image, called: Called, first_row: int) -> None:
        self._pictures, function = Pictures(X, masker), called.function
        is_there = runtime.is_device_array(X)
        self._place: Callable[..., Any] = lambda array, is_mask=False: placed(array, is_there)
        if is_module(called.owner) or is_tensor(X):
            function = tensors = TensorFunction(function, called.owner, X)
            self._place, is_there = partial(_as_tensor, tensors), tensors.device.type == "cuda"
        super().__init__(called, function, "cuda" if is_there else "cpu", first_row)
        self.count, self.width = len(self._pictures.images), math.prod(self._pictures.shape)
        if not self.count:
            raise InputError("there is no image to explain")
        self.together = int(np.clip(2**21 // self.width, 1, 64))

    def games(self, run: slice) -> ImageGames:
        size = self._called.batch_size or max(_IMAGE_BYTES[self._device] // (4 * self.width), 1)
        return ImageGames(self._pictures, run, self._call, self._place, self.first_row, size)

    def _values(self, row: Any) -> Array:
        """A pixel's channels share its value evenly."""
        pixels = (row.values() * (row.hierarchy.size / self.width)).astype(self._called.dtype)
        spread = self._pictures.over_channels(pixels[None, row.hierarchy.place_of])[0]
        return np.broadcast_to(spread, (*self._pictures.shape, len(row.outputs))).reshape(self.width, -1)

    def result(self, solved: list[Solved], choice: OutputChoice, names: Names, scale: str | None) -> Any:
        pictures, layout = self._pictures, Layout((self._pictures.shape,))
        e = self._explanation(solved, layout.names, pictures.images.reshape(self.count, -1), 0, scale)
        positions = np.array([each.outputs for each in solved])
        e = choice.described(e[0] if pictures.is_single else e, positions, names)
        return shaped(e, layout, labels_of(names) if choice.varies else None, pictures.axis)


def _as_tensor(function: TensorFunction, array: Array, is_mask: bool = False) -> Any:
    import torch

    return torch.from_numpy(array).to(function.device) if is_mask else function.place(array)[0]


def _stacked(solved: list[Solved], like: Solved) -> tuple[Array, Array, Array, dict[str, Array]]:
    """Values, base values, the outputs' positions and diagnostics. `like` has a row's sizes."""
    count, chosen = len(solved), len(like.outputs)
    kinds = {"nsamples": np.int64, "exact": np.bool_, "unresolved": np.float64}
    return (
        np.array([each.values for each in solved]).reshape(count, len(like.values), chosen),
        np.array([each.base for each in solved]).reshape(count, chosen),
        np.array([each.outputs for each in solved] or [like.outputs]),
        {name: np.array([each.diagnostics[name] for each in solved], kind) for name, kind in kinds.items()},
    )
