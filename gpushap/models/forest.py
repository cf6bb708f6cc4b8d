"""The one immutable, validated form that every tree model is imported into."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpushap.data.schema import Schema
from gpushap.errors import ModelError
from gpushap.models.link import Function, Link
from gpushap.models.trees import Tree, flatten
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.routing import encode, predict
from gpushap_kernels.ensemble import Ensemble
from gpushap_kernels.plans.routing import Routing, plan_routing


@dataclass(frozen=True, eq=False)
class Forest:
    """A model whose raw output is `intercept` plus the sum of its trees. Make one with `build_forest`."""

    trees: Ensemble
    schema: Schema
    intercept: Array  # (outputs,) float64
    link: Function | None  # None: the prediction is not a function of the raw output that gpushap knows
    classes: tuple[Hashable, ...] | None  # a classifier's labels; two of them where one output is log-odds
    output_names: tuple[str, ...] | None  # None for a model with one, unnamed, output
    offset_replaces_intercept: bool  # as with XGBoost's base_margin; otherwise a per-row offset adds to it
    source: str  # names the model in messages

    def __getstate__(self) -> dict[str, Any]:
        """Without the model that vouches for it (`witness.py`), so that a worker needs no model library."""
        return {name: value for name, value in vars(self).items() if name != "witness"}

    @property
    def n_outputs(self) -> int:
        return self.trees.n_outputs

    @functools.cached_property
    def routing(self) -> Routing:
        return plan_routing(self.trees)

    def raw_output(self, matrix: Array) -> Array:
        """The raw output, (rows, outputs), for a host matrix that is already in the schema's terms."""
        return predict(self.trees, self.routing, encode(self.routing.columns, matrix)) + self.intercept


class CoverlessForest(Forest):
    """Of a format that does not record how many training rows took each branch. It needs a background."""


def build_forest(
    trees: Sequence[Tree],
    schema: Schema,
    intercept: ArrayLike,
    *,
    source: str,
    link: Link | None = Link(),  # noqa: B008 (frozen)
    classes: Sequence[Hashable] | None = None,
    output_names: Sequence[str] | None = None,
    offset_replaces_intercept: bool = False,
    blank: tuple[float, float] = (np.nan, np.nan),
    truncates_categories: bool = False,
    n_looked_up: int = 0,
) -> Forest:
    """Validates and flattens trees. `intercept` has one entry for each output.

    `blank` and `truncates_categories` are those of `Ensemble`. Several outputs are named after `classes`
    or numbered, unless `output_names` is given. `n_looked_up` further features follow the schema's.
    """
    constant = np.array(intercept, np.float64, ndmin=1)
    if constant.ndim != 1 or not len(constant) or not np.isfinite(constant).all():
        raise ModelError(f"{source} is malformed: its intercept must be one finite number for each output")
    constant.flags.writeable = False
    if output_names is None and len(constant) > 1:
        labels = classes if classes is not None and len(classes) == len(constant) else range(len(constant))
        output_names = [str(label) for label in labels]
    if output_names is not None and len(output_names) != len(constant):
        raise ModelError(f"{source} has {len(constant)} outputs but {len(output_names)} output names")
    try:
        flat = flatten(trees, schema.n_features + n_looked_up, len(constant), blank, truncates_categories)
    except (TypeError, ValueError) as error:  # NumPy's complaints about odd arrays, and our own
        raise ModelError(f"{source} is malformed: {error}") from None
    return Forest(
        flat,
        schema,
        constant,
        link,
        None if classes is None else tuple(classes),
        None if output_names is None else tuple(output_names),
        offset_replaces_intercept,
        source,
    )
