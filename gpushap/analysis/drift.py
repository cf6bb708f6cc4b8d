"""What changed between two results of one model: two periods, say."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Output, Result, blocks, one_output, plain
from gpushap.analysis.shortlist import Shortlist, lottery
from gpushap.data.table import is_spark_frame
from gpushap.errors import InputError
from gpushap.results.arithmetic import alike
from gpushap.results.explanation import Explanation
from gpushap.validation import warn
from gpushap_kernels.arrays import Array

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2**22


def drift(before: Result, after: Result, *, output: Output = None) -> pd.DataFrame:
    """Which features moved the mean prediction, and how their attributions' distributions changed.

    There is a row for each feature, with the largest `mean_change` first. Those add up to the change in the
    mean prediction, less that in the base value. The results are Explanations, folders or Spark frames,
    on one scale.
    """
    (first, measure), (other, measure_other) = (_opened(result, output) for result in (before, after))
    alike(first, other)
    if first.output_names != other.output_names:
        raise InputError(
            f"the results are of different outputs: {first.output_names} and {other.output_names}"
        )
    if (first.scale is None) != (other.scale is None):
        warn(f"one result does not record its scale, so it is taken to be {first.scale or other.scale}")
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.feature_names) + 1)
    old, new = (_Period(*each(first, size)) for each in (measure, measure_other))

    errors = np.sqrt(old.variances / old.n_rows + new.variances / new.n_rows)
    count, columns = len(first.feature_names), dict[str, Array]()
    for name, own in (("mean", slice(count)), ("importance", slice(count, 2 * count))):
        columns |= {f"{name}_before": old.means[own], f"{name}_after": new.means[own]}
        columns |= {f"{name}_change": (new.means - old.means)[own], f"{name}_change_se": errors[own]}
    columns |= {"std_before": np.sqrt(old.variances[:count]), "std_after": np.sqrt(new.variances[:count])}
    columns["distance"], columns["distance_se"] = np.transpose(
        list(map(_distance, np.sort(old.sample), np.sort(new.sample)))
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


class _Period(NamedTuple):
    """The moments of each feature's attribution, of its magnitude, the base value and the prediction."""

    n_rows: int
    means: Array
    variances: Array
    sample: Array  # (features, rows)


def _opened(result: Result, output: Output) -> tuple[Explanation, Callable[[Explanation, int], Any]]:
    """Its first rows, and a function of the features' order and the sample's size that measures it."""
    if is_spark_frame(result):
        from gpushap.analysis.spark_results import SparkResult

        return (frame := SparkResult(result)).head(output), frame.moments
    stream = (one_output(plain(block), output) for block in blocks(result))
    return (head := next(stream)), partial(_measured, itertools.chain([head], stream))


def _measured(stream: Iterable[Explanation], like: Explanation, size: int) -> _Period:
    n_rows, sample, (means, squares) = 0, Shortlist(size), np.zeros((2, 2 * len(like.feature_names) + 2))
    for block in (alike(like, block) for block in stream):
        parts = block.values.T, np.abs(block.values.T), block.base_values, block.base_values + block._total
        lines = np.vstack(parts, dtype=np.float64)
        own, total = lines.mean(axis=1), n_rows + len(block)
        lines -= own[:, None]
        squares += np.einsum("ij,ij->i", lines, lines) + (own - means) ** 2 * n_rows * len(block) / total
        means += (own - means) * len(block) / total
        sample.add(replace(block, inputs=None, row_labels=None), lottery(np.arange(n_rows, total)))
        n_rows = total
    return _Period(n_rows, means, squares / (n_rows - 1 or np.nan), sample.rows().values.T)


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
