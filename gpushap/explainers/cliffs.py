"""Says so when `explain` has to take a route that is orders of magnitude slower than the model's own."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpushap.errors import GpushapError
from gpushap.runtime.arrays import on_host

_log = logging.getLogger("gpushap")
_TRIAL_SHARE, _TRIAL_SECONDS = (
    32,
    0.25,
)  # a trial takes at most one row in this many, and stops after this long
_LONGER = 10  # a cause is told again only for a call that takes this many times as long, and a second
_told: dict[str, float] = {}


class Cliff(NamedTuple):
    cause: str
    remedy: str

    def tell(self, rows: int = 0, seconds_each: float = 0, is_over: bool = False) -> None:
        """A lazy table has no rows to count."""
        seconds = seconds_each * rows
        if self.cause in _told and seconds < max(_LONGER * _told[self.cause], 1):
            return
        _told[self.cause] = seconds
        verb = "took" if is_over else "will take about"
        time_taken = f"{rows:,} row{'s' * (rows != 1)} {verb} {_duration(seconds)}. "
        _log.warning(f"gpushap is taking a slow route. {self.cause}. {time_taken * bool(rows)}{self.remedy}.")

    def call(self, explainer: Any, X: Any, options: dict[str, Any]) -> Any:
        """Explains the rows. Unless they are too few for that to pay, some are timed first."""
        features = getattr(explainer, "_features", None) or explainer._engine.columns.features
        n_rows, is_told = 0, False
        with contextlib.suppress(GpushapError):  # the call itself will name a fault better
            table = features.read(X)
            n_rows, rows = table.n_rows, getattr(table.inputs, "iloc", table.inputs)

            def first_rows(count: int) -> None:
                own = {
                    name: np.asarray(on_host(options[name]))[:count]
                    for name in options.keys() & {"y", "offset"}
                }
                explainer(rows[:count], **options | own | {"silent": True})

            if n_rows >= 2 * _TRIAL_SHARE:
                self.tell(n_rows, seconds_for_a_row(first_rows, n_rows))
                is_told = True
        started, result = time.monotonic(), explainer(X, **options)
        if not is_told:
            n_rows = len(result.row_numbers)
            self.tell(n_rows, (time.monotonic() - started) / max(n_rows, 1), is_over=True)
        return result


def seconds_for_a_row(first_rows: Callable[[int], Any], n_rows: int) -> float:
    first_rows(count := 1)  # which may compile kernels
    while True:
        started = time.monotonic()
        first_rows(count)
        if (seconds := time.monotonic() - started) > _TRIAL_SECONDS or 4 * count * _TRIAL_SHARE > n_rows:
            return seconds / count
        count *= 4


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 2 else f"{seconds:.2g} seconds"
