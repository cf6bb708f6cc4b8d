"""Expected gradients of a PyTorch model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from gpushap.coalitions.adapters import owner_of
from gpushap.coalitions.engine import Engine, Game, RowError
from gpushap.coalitions.subgame import BLOCK_ROWS, random_stream
from gpushap.coalitions.uncertainty import small_sample_factor
from gpushap.data.background import Background, as_background
from gpushap.data.shapes import Layout, layout_of
from gpushap.errors import FROM_SHAP, InputError, ModelError
from gpushap.explainers.chosen_outputs import OutputChoice, given_names, labels_of
from gpushap.explainers.habits import with_masker, with_shaps_keywords
from gpushap.gradients.draws import draw, group_count
from gpushap.gradients.paths import Paths
from gpushap.models.tensors import TensorFunction, is_module, require_device
from gpushap.results.building import expected_value
from gpushap.results.shaped import shaped
from gpushap.runtime.arrays import is_tensor, on_host
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.settings import resolve_settings
from gpushap.validation import Groups, require_choice, warn, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices

_CAVEAT = "These are expected gradients, which are Aumann-Shapley values"
_CHANCE_ERRORS, _ROUNDING, _ALARMING_SHARE = 6, 1e-3, 0.05  # a gap is suspect beyond the first two


class GradientExplainer:
    """Integrates a PyTorch model's gradient from background rows to each row, on the model's device.

    `model` is a module or a function of tensors. `data` is a background of any shape, or a list with one for
    each input. `nsamples` counts a row's gradients, and `batch_size` those of one pass. `outputs` lists those
    to explain, and `ranked_outputs` takes so many of each row's largest. The result has `error_std`, and the
    diagnostic "additivity_gap": the prediction less the base value and the values.
    """

    @with_masker
    def __init__(
        self,
        model: Any,
        data: Any,
        session: None = None,
        batch_size: int | None = None,
        local_smoothing: float = 0,
        *,
        nsamples: int = 200,
        seed: int = 0,
        outputs: Any = None,
        ranked_outputs: int | None = None,
        feature_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        groups: Groups | None = None,
        device: str = "auto",
        precision: str = "float32",
        progress: bool | None = None,
    ) -> None:
        if session is not None or local_smoothing or isinstance(model, tuple):
            raise InputError(f"gpushap takes no session, local_smoothing or (model, layer) pair: {FROM_SHAP}")
        random_stream(seed)
        self._nsamples, self._seed = whole_number("nsamples", nsamples, 2), int(seed)
        self._choice, self.settings = (
            OutputChoice(outputs, ranked_outputs),
            resolve_settings("cpu", precision, 1, progress),
        )
        background, owner = as_background(data), owner_of(model, "auto")[0]
        rows, layout = background.data, layout_of(background.data)
        like = rows if layout is None else layout.tensor
        if rows is None or not callable(model) or not (is_module(owner) or is_tensor(like)):
            raise InputError(
                "GradientExplainer needs a PyTorch module and a background, or a function and a "
                "background of tensors"
            )
        function = TensorFunction(model, owner, like)
        self._device, self._layout = function.device.type, layout
        require_device(device, self._device)
        # The engine reads and labels the rows on the host, so a model on a GPU needs nothing but PyTorch.
        self._engine = engine = Engine(
            partial(_answers, function),
            Background(self._flat(rows, "the background"), background.weights),
            self.settings,
            feature_names=layout.names if layout and feature_names is None else feature_names,
            groups=groups,
            batch_size=batch_size,
            layout=layout and replace(layout, tensor=None),
        )
        self._names = given_names(None if output_names is None else list(output_names), engine.output_names)
        shapes = layout or Layout((engine.background.shape[1:],), (np.asarray(on_host(rows[:1])).dtype,))
        self._paths = Paths(function, owner, shapes, engine.background, engine.weights, batch_size)

    @property
    def expected_value(self) -> float | Array:
        """The mean output on the background."""
        return expected_value(self._engine.base)

    def shap_values(
        self,
        X: Any,
        nsamples: int | None = None,
        ranked_outputs: int | None = None,
        output_rank_order: str = "max",
        rseed: int | None = None,
        return_variances: bool = False,
    ) -> Any:
        """The values, then any ranked outputs' positions, then the variances if they are asked for."""
        e = self(
            X,
            nsamples=nsamples,
            ranked_outputs=ranked_outputs,
            output_rank_order=output_rank_order,
            seed=rseed,
        )
        extras = [] if ranked_outputs is None else [e.diagnostics["output_index"]]
        if return_variances:
            errors = e.error_std
            extras.append([part**2 for part in errors] if isinstance(errors, list) else errors**2)
        return (e.values, *extras) if extras else e.values

    @with_shaps_keywords
    def __call__(
        self,
        X: Any,
        nsamples: int | None = None,
        *,
        outputs: Any = None,
        ranked_outputs: int | None = None,
        output_rank_order: str = "max",
        seed: int | None = None,
        first_row: int = 0,
        check_additivity: bool = False,
    ) -> Any:
        """An `Explanation` of a table, or else a `ShapedExplanation`. The options replace the explainer's.

        Gaps that sampling cannot account for give a warning, or with `check_additivity` an error.
        """
        require_choice("check_additivity", check_additivity, (False, True))
        budget = self._nsamples if nsamples is None else whole_number("nsamples", nsamples, 2)
        is_chosen = outputs is not None or ranked_outputs is not None
        choice = OutputChoice(outputs, ranked_outputs) if is_chosen else self._choice
        choice = replace(choice, order=output_rank_order)
        game, groups = self._engine.game(self._flat(X), first_row), group_count(budget)
        count = len(game.rows)
        predictions = game.predict(game.rows, np.arange(count))
        positions = choice.positions(predictions if count else self._engine.base[None], self._names)
        chosen, size = positions[:count], budget // groups
        values, errors, sum_errors = self._estimate(
            game, chosen, groups, size, self._seed if seed is None else seed
        )
        base, predictions = self._engine.base[chosen], np.take_along_axis(predictions, chosen, 1)
        gaps = predictions - base - values.sum(axis=1, dtype=np.float64)
        allowed = _CHANCE_ERRORS * sum_errors + _ROUNDING * (abs(values).sum(axis=1) + _ROUNDING * abs(base))
        _judge(gaps, allowed, first_row, check_additivity)
        diagnostics = {"nsamples": np.full(count, groups * size), "additivity_gap": gaps}
        e = game.explanation(values, base, "gradient", errors, diagnostics)
        e = choice.described(replace(e, device=self._device, caveat=_CAVEAT), positions, self._names)
        return shaped(e, self._layout, labels_of(self._names) if choice.varies else None)

    def _flat(self, X: Any, what: str = "X") -> Any:
        if self._layout is None:
            return on_host(X)
        is_list = self._layout.is_list and isinstance(X, list | tuple)
        return self._layout.flat(list(map(on_host, X)) if is_list else on_host(X), what)

    def _estimate(self, game: Game, chosen: Array, groups: int, size: int, seed: int) -> tuple[Array, ...]:
        """Values and their standard errors, and the standard errors of the rows' sums."""
        engine, (count, width), advice = (
            self._engine,
            game.rows.shape,
            "pass fewer rows, or outputs= or ranked_outputs=",
        )
        require_memory((2 * count + 6 * groups, width, chosen.shape[1]), self.settings.dtype, advice)
        require_memory((4, groups * size), np.dtype(np.float64), "lower nsamples")
        values, errors = np.empty((2, count, len(engine.players.names), chosen.shape[1]), self.settings.dtype)
        sum_errors, factor = np.empty(chosen.shape), small_sample_factor(groups - 1) / math.sqrt(groups)
        draws: dict[int, tuple[Array, Array]] = {}
        with progress_bar(count, self.settings.progress) as advance:
            for run in row_slices(
                count, max(self._paths.batch_size // (groups * max(size, chosen.shape[1])), 1)
            ):
                blocks = ((game.first_row + np.arange(count)[run]) // BLOCK_ROWS).tolist()
                draws = {
                    block: draws.get(block) or draw(random_stream(seed, block), engine.weights, groups, size)
                    for block in set(blocks)
                }
                drawn, fractions = map(np.array, zip(*map(draws.get, blocks), strict=True))
                found = self._by_player(self._paths.estimates(game.rows[run], drawn, fractions, chosen[run]))
                mean = found.mean(1, keepdim=True)
                spread = (found - mean).square_().sum(1).div_(groups - 1).sqrt_()
                values[run], errors[run] = on_host(mean[:, 0]), factor * on_host(spread)
                sum_errors[run] = factor * on_host(found.sum(2).std(1))
                for row in np.flatnonzero(~np.isfinite(sum_errors[run]).all(axis=1))[:1]:
                    raise RowError(game.first_row + run.start + row, "has a gradient that is not finite")
                advance(len(blocks))
        return values, errors, sum_errors

    def _by_player(self, found: Any) -> Any:
        players = self._engine.players
        if len(players.names) == len(players.of_column):
            return found
        sums = found.new_zeros((*found.shape[:2], len(players.names), found.shape[3]))
        return sums.index_add_(2, found.new_tensor(players.of_column).long(), found)


def DeepExplainer(*arguments: Any, **options: Any) -> NoReturn:
    """Raises an error that points to `GradientExplainer`."""
    raise InputError(
        "gpushap has no DeepExplainer, whose rule for each kind of layer goes wrong on the others. "
        "GradientExplainer takes the same model and background, and gives standard errors"
    )


def _answers(function: TensorFunction, *inputs: Any) -> Any:
    return on_host(function(*inputs))


def _judge(gaps: Array, allowed: Array, first_row: int, is_strict: bool) -> None:
    suspect = np.flatnonzero((abs(gaps) > allowed).any(axis=1))
    if len(suspect) > _ALARMING_SHARE * len(gaps):
        message = (
            f"in {len(suspect):,} of {len(gaps):,} rows, the values miss the prediction by more than "
            f"their errors "
            f"allow: row {first_row + suspect[0]:,} (counting from 0) by {abs(gaps[suspect[0]]).max():.3g}. "
            "The model has jumps or steep steps that the gradients do not see: raise nsamples, or use "
            "KernelExplainer or PartitionExplainer"
        )
        if is_strict:
            raise ModelError(message)
        warn(message)
