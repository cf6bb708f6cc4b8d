"""A result that is a Spark frame. Its sums and moments are worked out on the cluster."""

import json
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import functions

from gpushap.errors import InputError, listed
from gpushap.results.cohorts import MOST_COHORTS, require_few
from gpushap.results.explanation import Explanation
from gpushap.validation import find_name
from gpushap_kernels.arrays import Array

LAYOUT_KEY, _PREFIX = "gpushap", "shap_"


def column(name: str) -> Any:
    """Whatever dots or quotes the name holds."""
    return functions.col(f"`{name.replace('`', '``')}`")


class SparkResult:
    """A frame that Spark read from a result folder has no layout, and is known by its columns alone."""

    def __init__(self, frame: Any) -> None:
        notes = frame.schema["base_value"].metadata if "base_value" in frame.columns else {}
        layout = json.loads(notes.get(LAYOUT_KEY, "{}"))
        found = [name.removeprefix(_PREFIX) for name in frame.columns if name.startswith(_PREFIX)]
        self.features = [name for name in found if name in layout.get("feature_names", found)]
        self.has_outputs = layout.get("output_axis", "output" in frame.columns)
        self.scale, self._outputs, self._frame = layout.get("scale"), layout.get("output_names"), frame
        if not self.features:
            raise InputError(f"this Spark frame is not a result: no column's name starts with {_PREFIX!r}")
        self._require("output" if self.has_outputs else _PREFIX + self.features[0])

    def _require(self, *names: str) -> None:
        if lacking := [name for name in names if name not in self._frame.columns]:
            raise InputError(
                f"the Spark frame lacks the column {listed(lacking)}: it has {listed(self._frame.columns)}"
            )

    def _values(self, features: list[str]) -> list[Any]:
        return [column(_PREFIX + name).cast("double") for name in features]

    def _require_finite(self, features: list[str], totals: Array) -> None:
        for at in np.flatnonzero(~np.isfinite(totals).all(axis=0))[:1]:
            raise InputError(f"an attribution of {features[at % len(features)]!r} is not a finite number")

    def absolute_sums(self, by: Any) -> tuple[pd.Series, Array, Array, list[str] | None]:
        """The cohorts, their rows, their sums (cohorts, features[, outputs]), and the outputs' names."""
        if not isinstance(by, str | None):
            raise InputError("with a Spark frame, by takes the name of one of its columns: keep= that one")
        self._require(*[by] if by else [])
        keys = [
            column(by) if by else functions.lit(0),
            column("output") if self.has_outputs else functions.lit(""),
        ]
        sums = [functions.sum(functions.abs(_or_nan(each))) for each in self._values(self.features)]
        grouped = self._frame.groupBy(keys[0].alias("gpushap_by"), keys[1].alias("gpushap_output"))
        most = (MOST_COHORTS + 1) * len(self._outputs or range(1000 if self.has_outputs else 1))
        table = grouped.agg(functions.count("*"), *sums).limit(most).toArrow()
        if not len(table):
            raise InputError("the result has no rows")
        cohort, cohorts = pd.factorize(table[0].to_pandas(), use_na_sentinel=False)
        require_few(len(cohorts))
        present = table[1].to_pylist()
        outputs = [name for name in self._outputs or sorted(set(present)) if name in present] or [""]
        numbers = np.zeros((len(cohorts), len(outputs), 1 + len(self.features)))
        lines = np.column_stack([each.to_numpy() for each in table.columns[2:]])
        self._require_finite(self.features, lines[:, 1:])
        np.add.at(numbers, (cohort, [outputs.index(name) for name in present]), lines)
        if np.ptp(numbers[..., 0], axis=1).any():
            raise InputError("the outputs have different numbers of rows: filter the frame to one output")
        totals = numbers[..., 1:].swapaxes(1, 2)
        counts = numbers[:, 0, 0].astype(np.int64)
        if self.has_outputs:
            return pd.Series(cohorts), counts, totals, outputs
        return pd.Series(cohorts), counts, totals[..., 0], None

    def head(self, output: int | str | None) -> Explanation:
        """No rows, but the names and the scale of that output."""
        names = self._outputs
        if self.has_outputs and names is None:
            names = sorted(name for (name,) in self._frame.select("output").distinct().collect())
        if output is None and len(names or ()) > 1:
            raise InputError(
                f"the result has {len(names)} outputs ({listed(names)}): choose one with output="
            )
        at = find_name(output or 0, names or ["0"], "output")
        return Explanation(
            values=np.empty((0, len(self.features))),
            base_values=np.empty(0),
            feature_names=self.features,
            output_names=names and [names[at]],
            scale=self.scale,
        )

    def moments(self, like: Explanation, size: int) -> tuple[int, Array, Array, Array]:
        """The rows, the means and variances that `drift` lists, and about `size` rows' attributions."""
        self._require("base_value", "prediction")
        frame, values = self._frame, self._values(like.feature_names)
        if self.has_outputs:
            frame = frame.where(column("output") == (like.output_names or [])[0])
        lines = [*values, *map(functions.abs, values), column("base_value"), column("prediction")]
        means = functions.array(*(functions.mean(_or_nan(line)) for line in lines))
        count, *found = frame.agg(
            functions.count("*"), means, functions.array(*map(functions.var_samp, lines))
        ).first()
        if not count:
            raise InputError("the result has no rows")
        moments = np.array(found, np.float64)
        self._require_finite(like.feature_names, moments[:1, : len(values)])
        sample = frame.select(values).sample(min(size / count, 1.0), seed=0).toArrow()
        return count, moments[0], moments[1], np.array([each.to_numpy() for each in sample.columns])


def _or_nan(cells: Any) -> Any:
    """Spark's sums pass over a null, as an outer join leaves."""
    return functions.coalesce(cells, functions.lit(np.nan))
