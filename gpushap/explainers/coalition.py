"""What the explainers on the coalition engine share."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gpushap.coalitions.engine import Engine, Game, Imputer
from gpushap.coalitions.images import Superpixels, as_pixels
from gpushap.coalitions.subgame import Logit, Subgame, subgames
from gpushap.data.background import Background, as_background
from gpushap.data.shapes import Layout, layout_of
from gpushap.errors import InputError
from gpushap.explainers.cliffs import Cliff
from gpushap.explainers.habits import with_masker, with_shaps_keywords
from gpushap.results.building import expected_value, require_additive, require_range
from gpushap.results.explanation import Explanation
from gpushap.results.shaped import shaped
from gpushap.runtime.checks import checked_afterwards
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.settings import resolve_settings
from gpushap.validation import (
    Groups,
    real_number,
    require_choice,
    require_known,
)
from gpushap_kernels.arrays import AnyArray, Array

_SETTINGS = ("device", "precision", "n_jobs", "progress")
_DEVICE_BATCH = 32  # subgames that are launched before the host waits


class Estimate(NamedTuple):
    """For a subgame's rows and players."""

    values: AnyArray
    error_std: AnyArray | None = None
    diagnostics: Mapping[str, Array] = {}


class EngineExplainer(abc.ABC):
    """One whose call gives an Explanation."""

    @abc.abstractmethod
    def __call__(self, X: Any, *, first_row: int = 0, check_additivity: bool = False) -> Explanation: ...

    @with_shaps_keywords
    def shap_values(self, X: Any, *, check_additivity: bool = False) -> AnyArray:
        """Just the values: (rows, features), with a last axis if there are several outputs."""
        return self(X, check_additivity=check_additivity).values


def table_engine(
    model: Any, data: Any, feature_names: Sequence[str] | None, options: dict[str, Any]
) -> Engine:
    """For a method that takes no images."""
    if isinstance(data, Superpixels):
        raise InputError("this method explains tables: for images, use KernelExplainer")
    require_known(options, (*_SETTINGS, "model_output", "groups", "batch_size"), "this method")
    settings = resolve_settings(**{name: options.pop(name) for name in _SETTINGS if name in options})
    return Engine(model, data, settings, feature_names=feature_names, **options)


def check_sums(
    game: Game, values: AnyArray, base: AnyArray, is_wanted: bool, link: Logit | None = None
) -> None:
    require_choice("check_additivity", is_wanted, (False, True))
    if is_wanted:
        outputs = game.predict(game.rows, np.arange(len(game.rows)))
        require_additive(values, base, link(outputs) if link else outputs, game.first_row)


class CoalitionExplainer(EngineExplainer):
    _clip: float | None = None
    _cliff: Cliff | None = None  # why `explain` had to choose this method
    _layout: Layout | None = None  # for inputs that are not a table
    _imputer: Imputer | None = None  # a subclass may set another rule for absent features

    @with_masker
    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        link: str = "identity",
        *,
        model_output: str = "auto",
        device: str = "auto",
        precision: str = "float32",
        n_jobs: int | None = None,
        groups: Groups | None = None,
        progress: bool | None = None,
        batch_size: int | None = None,
        clip: float | None = None,
    ) -> None:
        require_choice("link", link, ("identity", "logit"))
        if clip is not None and link != "logit":
            raise InputError('clip applies only with link="logit"')
        self._clip = None if clip is None else real_number("clip", clip, 1e-16, 0.5)
        self.settings, self._link = resolve_settings(device, precision, n_jobs, progress), link
        self._engine: Engine | None = None
        self._prepare(model, data, feature_names, groups, model_output=model_output, batch_size=batch_size)
        self._check_options()

    def _prepare(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None,
        groups: Groups | None,
        **options: Any,
    ) -> None:
        build: Callable[..., Engine] = partial(Engine, model, settings=self.settings, **options)
        if isinstance(data, Superpixels):
            if groups is not None or feature_names is not None:
                raise InputError(
                    "the segments are the players of an image: leave groups and feature_names out"
                )
            self._superpixels, self._build = data, build  # the images say how many channels there are
            self._n_players = data.n_segments
        else:
            background = as_background(data)
            if layout := layout_of(background.data):
                data = Background(layout.flat(background.data, "the background"), background.weights)
                self._layout, feature_names = layout, layout.names if feature_names is None else feature_names
            self._engine = engine = build(data, feature_names=feature_names, groups=groups, layout=layout)
            self._n_players = int(engine.used_players().sum())
            if self._logit and not self._logit.takes(engine.base).all():
                raise InputError(
                    f'link="logit" needs probabilities, but the background\'s mean output is {engine.base}, '
                    + self._logit.complaint
                )

    def _check_options(self) -> None:
        """Refuses what this method cannot do."""

    @property
    def expected_value(self) -> float | Array:
        """The mean output on the background, through the link."""
        if self._engine is None:
            raise AttributeError("each image or text has its own base value: read explainer(X).base_values")
        return expected_value(self._base(self._engine))

    def _base(self, engine: Engine) -> Array:
        return self._logit(engine.base) if self._logit else engine.base

    @property
    def _logit(self) -> Logit | None:
        return Logit(self._clip) if self._link == "logit" else None

    def _game(self, X: Any, first_row: int) -> Game:
        if self._engine is not None:
            return self._engine.game(self._layout.flat(X) if self._layout else X, first_row, self._imputer)
        pixels = as_pixels(X, self._superpixels)
        engine = self._build(pixels.background, groups=pixels.players, layout=Layout((pixels.shape,)))
        return engine.game(pixels.rows, first_row, pixels.imputer)

    def _explain(
        self,
        game: Game,
        estimate: Callable[[Subgame], Estimate],
        method: str,
        numbers_per_row: int,
        check_additivity: bool,
        *,
        wanted: bool | int | Array = False,
        with_errors: bool = False,
        diagnostics: Mapping[str, Array] = MappingProxyType({}),
    ) -> Explanation:
        """Gathers the subgames' estimates. `diagnostics` holds what a row with no active player reports."""
        engine, n_rows, own_base = game.engine, len(game.rows), self._engine is None
        order = 1 if wanted is False else 2
        shape = (n_rows, *(len(engine.players.names),) * order, engine.n_outputs)
        require_memory(
            (1 + with_errors, *shape), self.settings.dtype, "use gpushap.explain_file, or fewer rows"
        )
        values = engine.xp.zeros(shape, self.settings.dtype)
        errors = engine.xp.zeros(shape, self.settings.dtype) if with_errors else None
        base = engine.xp.zeros((n_rows, engine.n_outputs)) if own_base else self._base(engine)

        def play(batch: list[Subgame]) -> None:
            for subgame in batch:
                if own_base:
                    base[subgame.rows] = subgame.ends()[0]
                if len(subgame.players):
                    found, cells = estimate(subgame), np.ix_(subgame.rows, *(subgame.players,) * order)
                    values[cells] = found.values
                    if errors is not None and found.error_std is not None:
                        errors[cells] = found.error_std
                    for name in found.diagnostics.keys() & diagnostics.keys():
                        diagnostics[name][subgame.rows] = found.diagnostics[name]

        waiting = subgames(game, self._logit, own_base, numbers_per_row * engine.n_outputs)
        with progress_bar(n_rows, self.settings.progress) as advance:
            while batch := list(islice(waiting, _DEVICE_BATCH if game.evaluator.on_device else 1)):
                checked_afterwards(partial(play, batch))
                advance(sum(len(subgame.rows) for subgame in batch))
        if values.dtype == np.float32:
            require_range(values)
        check_sums(game, values, base, check_additivity, self._logit)
        e = game.explanation(values, base, method, errors, diagnostics, wanted)
        return shaped(replace(e, scale="log-odds") if self._logit else e, self._layout)
