"""What changed between two results of one model: two periods, say."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Output, Result, blocks, one_output, plain
from gpushap.analysis.shortlist import Shortlist, lottery
from gpushap.errors import InputError
from gpushap.results.arithmetic import alike
from gpushap.results.explanation import Explanation
from gpushap.validation import warn
from gpushap_kernels.arrays import Array

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2**22


def drift(before: Result, after: Result, *, output: Output = None) -> pd.DataFrame:
    """Which features moved the mean prediction, and how their attributions' distributions changed.

    There is a row for each feature, with the largest `mean_change` first. Those add up to the change in the
    mean prediction, less that in the base value. The results are Explanations or folders, on one scale.
    """
    streams = [(one_output(plain(block), output) for block in blocks(result)) for result in (before, after)]
    first, other = map(next, streams)
    alike(first, other)
    if first.output_names != other.output_names:
        raise InputError(
            f"the results are of different outputs: {first.output_names} and {other.output_names}"
        )
    if (first.scale is None) != (other.scale is None):
        warn(f"one result does not record its scale, so it is taken to be {first.scale or other.scale}")
    old, new = _Period(first), _Period(alike(first, other))
    for period, head, rest in zip((old, new), (first, other), streams, strict=True):
        for block in itertools.chain([head], rest):
            period.add(alike(first, block))

    errors = np.sqrt(old.variances / old.n_rows + new.variances / new.n_rows)
    count, columns = len(first.feature_names), dict[str, Array]()
    for name, own in (("mean", slice(count)), ("importance", slice(count, 2 * count))):
        columns |= {f"{name}_before": old.means[own], f"{name}_after": new.means[own]}
        columns |= {f"{name}_change": (new.means - old.means)[own], f"{name}_change_se": errors[own]}
    columns |= {"std_before": np.sqrt(old.variances[:count]), "std_after": np.sqrt(new.variances[:count])}
    columns["distance"], columns["distance_se"] = np.transpose(
        list(map(_distance, old.sample(), new.sample()))
    )
    table = pd.DataFrame(columns, pd.Index(first.feature_names, name="feature"))
    table = table.sort_values("mean_change", key=abs, ascending=False, kind="stable")
    table.attrs = {
        "scale": first.scale or other.scale,
        "output": next(iter(first.output_names or ()), None),
        "rows": (old.n_rows, new.n_rows),
        "prediction": (float(old.means[-1]), float(new.means[-1])),
        "prediction_change_se": float(errors[-1]),
        "base_change": float(new.means[-2] - old.means[-2]),
    }
    return table


class _Period:
    """The moments of each feature's attribution, of its magnitude, the base value and the prediction."""

    def __init__(self, first: Explanation) -> None:
        count = len(first.feature_names)
        self.n_rows, self.means, self._squares = 0, np.zeros(2 * count + 2), np.zeros(2 * count + 2)
        self._sample = Shortlist(min(_SAMPLE_ROWS, _SAMPLE_CELLS // count + 1))

    def add(self, block: Explanation) -> None:
        parts = block.values.T, np.abs(block.values.T), block.base_values, block.base_values + block._total
        lines = np.vstack(parts, dtype=np.float64)
        means, total = lines.mean(axis=1), self.n_rows + len(block)
        lines -= means[:, None]
        self._squares += (
            np.einsum("ij,ij->i", lines, lines) + (means - self.means) ** 2 * self.n_rows * len(block) / total
        )
        self.means += (means - self.means) * len(block) / total
        self._sample.add(replace(block, inputs=None, row_labels=None), lottery(np.arange(self.n_rows, total)))
        self.n_rows = total

    @property
    def variances(self) -> Array:
        return self._squares / (self.n_rows - 1 or np.nan)

    def sample(self) -> Array:
        """(features, rows), each line sorted."""
        return np.sort(self._sample.rows().values.T, axis=1)


def _distance(old: Array, new: Array) -> tuple[float, float]:
    """Kolmogorov and Smirnov's, with the standard error of the two shares at the point where it is found."""
    points = np.concatenate([old, new])
    below, later = (np.searchsorted(each, points, "right") / len(each) for each in (old, new))
    at = np.abs(below - later).argmax()
    variance = below[at] * (1 - below[at]) / len(old) + later[at] * (1 - later[at]) / len(new)
    return float(abs(below[at] - later[at])), float(np.sqrt(variance))


def summary_of(table: pd.DataFrame) -> str:
    facts = table.attrs
    (old, new), (old_rows, new_rows), base = facts["prediction"], facts["rows"], facts["base_change"]
    scale = f" ({facts['scale']})" * (facts["scale"] not in (None, "prediction"))
    text = (
        f"The mean prediction{scale} went from {old:.4g} on {old_rows:,} rows to {new:.4g} on {new_rows:,}: "
        f"a change of {new - old:+.3g}, with a standard error of {facts['prediction_change_se']:.2g}."
    )
    if abs(base) > 1e-6 * max(abs(old), abs(new), table["importance_before"].max()):
        text += (
            f" Of that, {base:+.3g} is in the base value, as when the model or the background has changed."
        )
    return text
