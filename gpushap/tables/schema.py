"""What a model expects of its input."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Categories:
    """The labels of one categorical feature. A label's position is its code."""

    labels: tuple[Hashable, ...]
    # What an unlisted label becomes: NaN, the code len(labels), or an error.
    unseen: Literal["missing", "other", "error"] = "missing"
    # Whether a plain numeric array holds this feature's labels (scikit-learn) or already its codes.
    arrays_hold_labels: bool = False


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
