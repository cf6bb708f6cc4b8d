"""Absent numeric features, drawn given the present ones under a Gaussian model of the background."""

import numpy as np

from gpushap.coalitions.engine import Engine, Game
from gpushap.coalitions.intervals import Features, categorical_columns
from gpushap.errors import InputError
from gpushap.runtime.arrays import beside, module_of
from gpushap.runtime.threads import serial_blas
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime

_RIDGE = 1e-9  # on the correlations, so that one column may be a copy or a sum of others


class GaussianImputer:
    """Moves each background row b to the conditional law of the absent columns A, given the present ones S:

        b[A] + cov[A, S] @ inverse(cov[S, S]) @ (x[S] - b[S])

    This is Matheron's rule. The draws have just the Gaussian's conditional mean and covariance, with no
    randomness, and with nothing present they are the background itself. Categories stay as in b,
    and so do columns of one or two values, such as flags.
    """

    def __init__(self, engine: Engine, categorical_features: Features | None) -> None:
        self.weights, self._background = engine.weights, engine.background
        is_graded = [len(np.unique(cells[~np.isnan(cells)])) > 2 for cells in engine.background.T]
        self._columns = np.flatnonzero(~categorical_columns(engine, categorical_features) & is_graded)
        _require_finite(engine.background, self._columns, engine, "the background")
        if len(self.weights) <= max(len(self._columns), 2):
            raise InputError(
                f"conditional sampling cannot estimate a covariance from {len(self.weights)} background "
                "row(s): pass several times as many rows as there are numeric features"
            )
        cells = engine.background[:, self._columns].astype(np.float64)
        with serial_blas():
            self._mean = self.weights @ cells
            self._scale = np.sqrt(self.weights @ (cells - self._mean) ** 2)
            self._standard = (cells - self._mean) / self._scale
            self._correlation = (self._standard.T * self.weights) @ self._standard

    def check(self, game: Game) -> None:
        """Refuses rows that cannot be conditioned on."""
        _require_finite(game.rows, self._columns, game.engine, "row {:,} (counting from 0)", game.first_row)

    def __call__(self, rows: AnyArray, present: AnyArray) -> AnyArray:
        """A term from the row plus one from the background row. Each column is contiguous, for forests."""
        xp, columns, present = module_of(rows), self._columns, beside(rows, present)
        own = xp.where(present, rows[:, None], 0).astype(np.float64)  # (rows, coalitions, columns)
        others = xp.where(present[:, :, None], 0, beside(rows, self._background.T, np.float64))
        if len(columns):
            standard = (rows[:, columns] - beside(rows, self._mean)) / beside(rows, self._scale)
            with serial_blas():
                slopes = self._slopes(present[:, columns])
                own[..., columns] += (beside(rows, standard)[:, None, None] @ slopes)[:, :, 0]
                others[:, columns] -= slopes.transpose(0, 2, 1) @ beside(rows, self._standard.T)
        samples = beside(rows, own.transpose(2, 0, 1))[..., None].repeat(len(self.weights), axis=3)
        samples += beside(rows, others.transpose(1, 0, 2))[:, None]
        return samples.astype(rows.dtype, copy=False).transpose(1, 2, 3, 0)

    def _slopes(self, present: AnyArray) -> AnyArray:
        """(coalitions, given, drawn): how far one standard deviation in a given column moves another."""
        xp, correlation = module_of(present), beside(present, self._correlation)
        given, identity = present[:, :, None], xp.eye(len(correlation))
        among = xp.where(given & present[:, None], correlation + _RIDGE * identity, identity)
        across = xp.where(given & ~present[:, None], correlation, 0)
        return xp.linalg.solve(among, across) * beside(present, self._scale)


def _require_finite(matrix: AnyArray, columns: Array, engine: Engine, place: str, first_row: int = 0) -> None:
    finite = module_of(matrix).isfinite(matrix[:, columns])
    if not finite.all():
        row, at = np.argwhere(~runtime.to_host(finite))[0]
        raise InputError(
            f"conditional sampling needs finite numbers, but {engine.names[columns[at]]!r} is missing or "
            f"infinite in {place.format(first_row + row)}: fill it in, or list the feature in "
            "categorical_features to leave it out of the Gaussian"
        )
