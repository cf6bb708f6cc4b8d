"""Sets each peer's time and values beside gpushap's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpushap.comparison.contenders import Contender, version_of
from gpushap.comparison.trial import Timing

AGREEMENT = 1e-4  # of the largest value: several peers add up in float32


@dataclass(frozen=True)
class Result:
    name: str
    version: str | None
    seconds: float | None = None
    rows_run: int | None = None
    ratio: float | None = None  # its time over gpushap's
    difference: float | None = None  # from gpushap's values, as a share of the largest of those
    fault: str | None = None  # why it has no time, or that its values differ


def judge(contender: Contender, outcome: Timing | str, ours: Timing) -> Result:
    name, version = contender.name, version_of(contender)
    if isinstance(outcome, str):
        return Result(name, version, fault=outcome)
    rows = min(len(outcome.values), len(ours.values))
    theirs, expected = outcome.values[:rows], ours.values[:rows]
    timed = name, version, outcome.seconds, outcome.rows, outcome.seconds / ours.seconds
    if theirs.shape != expected.shape or not np.isfinite(theirs).all():
        return Result(*timed, fault="its values are of another shape, or not finite")
    difference = float(abs(theirs - expected).max() / max(float(abs(expected).max()), 1e-300))
    return Result(*timed, difference, None if difference <= AGREEMENT else "its values differ")


def as_text(results: Sequence[Result], n_rows: int) -> str:
    lines = [f"{'library':<20}{'rows a second':>14}{'time':>13}{'rows run':>10}{'difference':>12}"]
    for result in results:
        line = f"{f'{result.name} {result.version}':<20}"
        if result.seconds is not None:
            difference = "" if result.difference is None else f"{result.difference:.0e}"
            line += f"{n_rows / result.seconds:>14,.0f}{result.ratio:>12,.1f}x"
            line += f"{result.rows_run:>10,}{difference:>12}"
        lines.append(f"{line}  {result.fault or ''}".rstrip())
    return "\n".join(lines)
