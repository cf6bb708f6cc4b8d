"""Owen values over a binary hierarchy of players, refined where they are largest.

The orders that a hierarchy allows keep each group together, and put either half of it first with equal
chance. So a group's step from a coalition parts into four of half the weight: each half's step, with and
without the other half. That takes two more worths. A step that the budget leaves unparted is shared evenly in
its group.

Players are numbered so that each group is a run of them, and a coalition is an integer with a bit for each.
"""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gpushap_kernels.arrays import Array

Request = tuple[int, list[int]]  # a row, and some coalitions
Worth = Callable[[list[Request]], Array]  # (all the coalitions, outputs)
# A round parts this many steps, or adds an eighth to what was spent. It never depends on the other rows.
_FEWEST_STEPS, _GROWTH = 4, 16


class Hierarchy(Protocol):
    @property
    def size(self) -> int: ...

    def split(self, start: int, stop: int) -> int | None:
        """Where that group of two or more players parts, or None if they always play together."""


class _Step(NamedTuple):
    priority: float
    serial: int
    start: int
    stop: int
    weight: float
    before: int  # the coalition that the group joins
    low: Array
    high: Array


class Refinement:
    """One row's steps."""

    def __init__(self, hierarchy: Hierarchy, ends: Array, outputs: Array, budget: int) -> None:
        self.hierarchy, self.outputs, self._budget = hierarchy, outputs, budget
        self.base, full = ends[:, outputs]
        self.spent = 2
        self._open: list[_Step] = []  # a heap
        self._settled: list[_Step] = []
        self._parting: list[tuple[_Step, int]] = []
        self._serial = 0
        self._add(0, 0, hierarchy.size, 1, 0, self.base, full)

    def _add(self, size: float, start: int, stop: int, weight: float, before: int, *ends: Array) -> None:
        self._serial += 1
        step = _Step(-size * weight, self._serial, start, stop, weight, before, *ends)
        if stop - start > 1:
            heapq.heappush(self._open, step)
        elif stop > start:
            self._settled.append(step)

    def ask(self) -> list[int]:
        """The next round's coalitions: none once the budget is spent, or the values are exact."""
        most = min(max(_FEWEST_STEPS, self.spent // _GROWTH), (self._budget - self.spent) // 2)
        self._parting = []
        while self._open:
            step = self._open[0]
            if (middle := self.hierarchy.split(step.start, step.stop)) is None:
                self._settled.append(step)
            elif len(self._parting) < most:
                self._parting.append((step, middle))
            else:
                break
            heapq.heappop(self._open)
        return [
            step.before | half
            for step, middle in self._parting
            for half in (_run(step.start, middle), _run(middle, step.stop))
        ]

    def tell(self, worths: Array) -> None:
        halves = worths[:, self.outputs].reshape(len(self._parting), 2, 1, -1)
        ends = np.array([(step.low, step.high) for step, _ in self._parting])
        sizes = np.abs(halves - ends[:, None]).max(axis=3).tolist()
        for (step, middle), (left, right), size in zip(self._parting, halves[:, :, 0], sizes, strict=True):
            _, _, start, stop, weight, before, low, high = step
            self._add(size[0][0], start, middle, weight / 2, before, low, left)
            self._add(size[1][0], middle, stop, weight / 2, before, low, right)
            self._add(size[1][1], start, middle, weight / 2, before | _run(middle, stop), right, high)
            self._add(size[0][1], middle, stop, weight / 2, before | _run(start, middle), left, high)
        self.spent += len(worths)

    @property
    def is_exact(self) -> bool:
        return not self._open

    def unresolved(self) -> float:
        """The share of all the steps' sizes that the budget left on groups."""
        left, settled = (float(np.abs(_credits(steps)).sum()) for steps in (self._open, self._settled))
        return left / (left + settled) if left else 0.0

    def credits(self) -> dict[tuple[int, int], Array]:
        """What each group has earned, apart from what has been passed on to its halves."""
        found: dict[tuple[int, int], Array] = {}
        steps = self._settled + self._open
        for step, credit in zip(steps, _credits(steps), strict=True):
            found[step.start, step.stop] = found.get((step.start, step.stop), 0) + credit
        return found

    def values(self) -> Array:
        """(players, outputs), in the hierarchy's order."""
        values = np.zeros((self.hierarchy.size, len(self.outputs)))
        for (start, stop), credit in self.credits().items():
            values[start:stop] += credit / (stop - start)
        return values


def refine(
    hierarchies: Sequence[Hierarchy], worth: Worth, budget: int, choose: Callable[[Array], Array]
) -> list[Refinement]:
    """The rows go through their rounds together, so the model gets large batches.

    `budget` counts a row's coalitions. `choose` gives each row's outputs, from the rows' predictions.
    """
    ends = worth([(row, [0, _run(0, each.size)]) for row, each in enumerate(hierarchies)])
    ends = ends.reshape(len(hierarchies), 2, -1)
    rows = [Refinement(*each, budget) for each in zip(hierarchies, ends, choose(ends[:, 1]), strict=True)]
    while requests := [(row, wanted) for row, each in enumerate(rows) if (wanted := each.ask())]:
        worths, start = worth(requests), 0
        for row, wanted in requests:
            rows[row].tell(worths[start : start + len(wanted)])
            start += len(wanted)
    return rows


def members(coalitions: list[int], size: int) -> Array:
    """Booleans (coalitions, players)."""
    width = size // 8 + 1
    packed = np.frombuffer(b"".join(each.to_bytes(width, "little") for each in coalitions), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, bitorder="little")[:, :size].view(bool)


def _run(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


def _credits(steps: list[_Step]) -> Array:
    gains = np.array([step.high for step in steps]) - np.array([step.low for step in steps])
    return (gains.T * [step.weight for step in steps]).T
