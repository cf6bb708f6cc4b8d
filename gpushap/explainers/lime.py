"""LIME for tables: a sparse linear model, fitted to the model's outputs near a row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.intervals import Features, find_bins
from gpushap.coalitions.local_fit import Fit, fit
from gpushap.coalitions.neighbourhoods import BinnedNeighbourhood, ShapleyNeighbourhood
from gpushap.coalitions.subgame import Subgame, random_stream, subgames
from gpushap.errors import InputError
from gpushap.explainers.coalition import EngineExplainer, check_sums, table_engine
from gpushap.results.building import expected_value
from gpushap.results.explanation import Explanation
from gpushap.runtime.memory import require_memory, tile_bytes
from gpushap.runtime.progress import progress_bar
from gpushap.runtime.threads import serial_blas
from gpushap.validation import real_number, require_choice, whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import in_threads, row_slices
from gpushap_kernels.cuda import runtime


class LimeExplainer(EngineExplainer):
    """Fits a weighted line to `nsamples` neighbours of each row (Ribeiro, Singh and Guestrin, 2016).

    A feature's value is what lying in the row's bin adds to the output, and the base value is the line's
    intercept. `num_features` keeps that many features, by forward selection. The diagnostics hold the
    fit's "r_squared", the "model_output" that the line approximates, and each bin's "low" and "high" ends.

    With `kernel="shapley"` the neighbours are coalitions, and the values are Shapley values.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        *,
        num_features: int | None = None,
        nsamples: int = 5000,
        kernel: str = "exponential",
        kernel_width: float | None = None,
        bins: int | None = None,
        categorical_features: Features | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        require_choice("kernel", kernel, ("exponential", "shapley"))
        random_stream(seed)
        self._engine = engine = table_engine(model, data, feature_names, options)
        self.settings, self._seed, n_players = engine.settings, seed, len(engine.players.names)
        self._most = n_players if num_features is None else whole_number("num_features", num_features, 1)
        fewest = 16 * (n_players + 1)
        nsamples = whole_number(
            "nsamples", nsamples, min(fewest, 2**n_players) if kernel == "shapley" else fewest
        )
        require_memory((4, engine.n_outputs, len(engine.names), nsamples), np.dtype(float), "lower nsamples")
        self._neighbourhood: BinnedNeighbourhood | ShapleyNeighbourhood
        if kernel == "exponential":
            found = find_bins(
                engine, whole_number("bins", 4 if bins is None else bins, 2), categorical_features
            )
            self._neighbourhood = BinnedNeighbourhood(found, nsamples, _width(kernel_width, n_players))
        elif any(option is not None for option in (kernel_width, bins, categorical_features)):
            raise InputError('kernel="shapley" takes no kernel_width, bins or categorical_features')
        else:
            self._neighbourhood = ShapleyNeighbourhood(nsamples)

    @property
    def expected_value(self) -> float | Array:
        """The mean output on the background. Each row's line has its own intercept, in `base_values`."""
        return expected_value(self._engine.base)

    def __call__(self, X: Any, *, first_row: int = 0, check_additivity: bool = False) -> Explanation:
        """Rows are numbered from `first_row`. Only the values of `kernel="shapley"` add up."""
        engine, game, near = self._engine, self._engine.game(X, first_row), self._neighbourhood
        if check_additivity and isinstance(near, BinnedNeighbourhood):
            raise InputError("check_additivity does not apply: LIME's line only approximates the model")
        xp, n_players = engine.xp, len(engine.players.names)
        shape = (len(game.rows), n_players, engine.n_outputs)
        require_memory((4, *shape), np.dtype(float), "pass fewer rows at a time")
        values, errors = xp.zeros(shape), xp.zeros(shape)
        intercept, r_squared = xp.zeros(shape[::2]) + engine.place(engine.base), xp.ones(shape[::2])
        numbers_per_row = near.nsamples * (n_players // 8 + engine.n_outputs + 2)
        with progress_bar(len(values), self.settings.progress) as advance:
            for subgame in subgames(game, None, False, numbers_per_row):
                if len(subgame.players):
                    found, cells = self._fit(subgame), np.ix_(subgame.rows, subgame.players)
                    values[cells], errors[cells] = found.slopes.swapaxes(1, 2), found.error_std.swapaxes(1, 2)
                    intercept[subgame.rows], r_squared[subgame.rows] = found.intercept, found.r_squared
                advance(len(subgame.rows))
        is_exact = isinstance(near, ShapleyNeighbourhood) and near.is_complete(
            int(engine.used_players().sum())
        )
        check_sums(game, values, intercept, check_additivity)
        outputs = game.predict(game.rows, np.arange(len(values)))
        diagnostics = {"r_squared": r_squared, "model_output": outputs, **self._ends(game)}
        return game.explanation(values, intercept, "lime", None if is_exact else errors, diagnostics)

    def _fit(self, subgame: Subgame) -> Fit:
        present, outputs, weights, pinned = self._neighbourhood.around(
            subgame, random_stream(self._seed, subgame.block)
        )
        on_device = runtime.is_device_array(outputs)
        n_players, n_samples = present.shape[1:]
        numbers_per_row = n_players * n_samples + outputs.shape[1] * (n_samples + n_players**2)
        together = tile_bytes(on_device) // (48 * numbers_per_row)
        with serial_blas():
            parts = list(
                in_threads(
                    lambda rows: fit(present[rows], outputs[rows], weights[rows], self._most, pinned),
                    row_slices(len(outputs), max(together, 1)),
                    1 if on_device else self.settings.threads,
                )
            )
        return Fit(*map(self._engine.xp.concatenate, zip(*parts, strict=True)))

    def _ends(self, game: Game) -> dict[str, Array]:
        """Of each row's bin for each player: NaN for a single value, or a group of columns."""
        if isinstance(self._neighbourhood, ShapleyNeighbourhood):
            return {}
        of_column, rows = self._engine.players.of_column, runtime.to_host(game.rows)
        sizes = np.bincount(of_column)
        ends = np.full((2, len(rows), len(sizes)), np.nan)
        for column in np.flatnonzero(sizes[of_column] == 1):
            ends[:, :, of_column[column]] = self._neighbourhood.bins[column].ends(rows[:, column])
        return {"low": ends[0], "high": ends[1]}


def _width(given: float | None, n_players: int) -> float:
    if given is None:
        return 0.75 * math.sqrt(n_players)  # as in the lime package
    return real_number("kernel_width", given, 1e-100, 1e100)
