"""What a model expects of its input."""

import dataclasses
import datetime
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gpushap.errors import InputError
from gpushap_kernels.arrays import AnyArray


@dataclass(frozen=True)
class Categories:
    """The labels of one categorical feature. A label's position is its code."""

    labels: tuple[Hashable, ...]
    # What an unlisted label becomes: NaN, the code len(labels), an error, or its hash as its code.
    unseen: Literal["missing", "other", "error", "hashed"] = "missing"
    # Whether a plain numeric array holds this feature's labels (scikit-learn) or already its codes.
    arrays_hold_labels: bool = False
    # For a model that keeps only hashes (CatBoost): `labels` holds those, and this gives them for a list of
    # cells, with None for a cell that cannot be a label. Such a feature takes no missing value.
    hashes: Callable[[Sequence[Hashable]], list[int | None]] | None = None

    @functools.cached_property
    def codes(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @functools.cached_property
    def has_dates(self) -> bool:
        return any(isinstance(label, datetime.date) for label in self.labels)

    @functools.cached_property
    def has_long_integers(self) -> bool:
        return any(isinstance(label, int) and abs(label) >= 2**53 for label in self.labels)


@dataclass(frozen=True)
class Schema:
    n_features: int
    names: tuple[str, ...] | None = None  # None: columns are matched by position
    dtype: Literal["float32", "float64"] = "float64"  # values are rounded to this before any comparison
    categories: Mapping[int, Categories] = field(default_factory=dict)  # by feature number
    absent_is_missing: bool = False  # an entry that a sparse matrix leaves out is NaN, not 0
    allows_nan: bool = True
    allows_infinity: bool = True
    underscores_for_spaces: bool = False  # the library stored the column "a b" under the name "a_b"
    rounds_integer_arrays: bool = False  # the library reads an array of integers as float32
    reads_category_codes: bool = False  # the library reads a categorical column's codes, never its labels
    # The labels of the training frame's categorical columns, in order, where the library does not record
    # which columns those were (LightGBM). `categories` then holds the placement, if the model implies one.
    categories_in_order: tuple[Categories, ...] = ()

    def rounded(self, matrix: AnyArray) -> AnyArray:
        """As the model's library would see it."""
        with np.errstate(over="ignore"):
            return matrix.astype(np.float32, copy=False) if self.dtype == "float32" else matrix

    def for_frame(self, dtypes: Sequence[Any], names: Sequence[str]) -> "Schema":
        """The schema for a frame with these pandas dtypes and column names, both in the model's order."""
        if not self.reads_category_codes:
            return self
        categorical = [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]
        schema = self._placed(categorical, dtypes) if self.categories_in_order else self
        if unlabelled := [j for j in categorical if j not in schema.categories]:
            raise InputError(
                f"column {names[unlabelled[0]]!r} is categorical, but the model has no labels for it: "
                "pass the numbers or codes that it was trained on"
            )
        return schema

    def _placed(self, categorical: list[int], dtypes: Sequence[Any]) -> "Schema":
        not_numbers = [j for j, dtype in enumerate(dtypes) if dtype.kind not in "fiub"]
        for features in (categorical, not_numbers, sorted(self.categories)):
            if len(features) == len(self.categories_in_order):
                placement = dict(zip(features, self.categories_in_order, strict=True))
                return dataclasses.replace(self, categories=placement)
        raise InputError(
            f"the model was trained on {len(self.categories_in_order)} categorical column(s) and does not "
            f"record which, but the data has {len(categorical)}: give those columns the dtype 'category'"
        )


def loose_schema(count: int, names: tuple[str, ...] | None) -> Schema:
    """Of a model that reads the cells itself, so that only the columns are checked."""
    return Schema(count, names, categories=dict.fromkeys(range(count), Categories(())))
