"""Holds a few rows of the GPU's result to the CPU's, so that a kernel cannot be silently wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cpu import trees as cpu
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.transfer import Done
from gpushap_kernels.errors import DeviceError
from gpushap_kernels.plans.readout import Readout
from gpushap_kernels.plans.schedule import Rescale, Schedule

_FEWEST_ROWS, _MOST_ROWS = 2, 16
_CYCLES = 5e8  # the check takes fewer rows rather than more than these
_TOLERANCE = {4: 1e-4, 8: 1e-9}  # by item size: ten times what either back end promises


@dataclass
class _Sample:
    """Scattered rows of a job, as a job of their own."""

    rows: Array
    numbers: Array
    whole: Rescale | None
    gain: float = 1.0  # the most by which rescaling has multiplied a leaf

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def matrix(self, start: int, stop: int) -> Array:
        return self.rows[start:stop]

    def rescale(self, own: slice, raw: AnyArray, others: slice | int, xp: Any) -> Array:
        assert self.whole is not None
        each = zip(self.numbers[own].tolist(), raw, strict=True)
        mixing = np.concatenate([self.whole(slice(i, i + 1), row[None], others, xp) for i, row in each])
        self.gain = np.abs(mixing).max(initial=self.gain, where=np.isfinite(mixing))
        return mixing


def cross_check(schedule: Schedule, readout: Readout, rescale: Rescale | None, done: Done) -> None:
    """Raises `DeviceError` unless the CPU gives what the GPU did, on rows spread over a tile."""
    cost = sum(section.cost for section in schedule.sections)
    count = min(max(int(_CYCLES / cost), _FEWEST_ROWS), _MOST_ROWS, len(done.matrix))
    picked = np.linspace(0, len(done.matrix) - 1, count).astype(np.int64)
    sample = _Sample(runtime.to_host(done.matrix[picked]), done.span.start + picked, rescale)
    expected = cpu.explain(schedule, readout, sample, 1, lambda _: None, rescale and sample.rescale)
    actual = runtime.to_host(done.result[picked])
    # Rounding errors scale with the leaves even where these few rows' values cancel.
    size = np.abs(expected).max(initial=schedule.game.scale * sample.gain / 16, where=np.isfinite(expected))
    tolerance = _TOLERANCE[schedule.dtype.itemsize] * size
    for row, entry in np.argwhere(~np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True))[:1]:
        raise DeviceError(
            f"the GPU ({runtime.probe().reason}) disagrees with the CPU: for row {sample.numbers[row]} "
            f"it gives {actual[row, entry]:.9g}, not {expected[row, entry]:.9g}. "
            'Use device="cpu", and please report this'
        )
