"""Ways to hide part of a row, under shap's names."""

from typing import Any

from gpushap.coalitions.hierarchies import Clustered
from gpushap.coalitions.pictures import Image
from gpushap.coalitions.texts import Text
from gpushap.data.background import Background
from gpushap.errors import lacking
from gpushap.utils import sample

__all__ = ["Image", "Independent", "Partition", "Text"]
__getattr__ = lacking(__name__)


class Independent(Background):
    """A background. Unlike shap's, it keeps all its rows unless `max_samples` is given."""

    def __init__(self, data: Any, max_samples: int | None = None) -> None:
        super().__init__(data if max_samples is None else sample(data, max_samples))


class Partition(Clustered):
    """A background with a hierarchy of its columns, for `PartitionExplainer`.

    `clustering` is a SciPy linkage matrix, or a metric of SciPy's `pdist` by which the nearest columns are
    joined.
    """

    def __init__(self, data: Any, max_samples: int | None = None, clustering: Any = "correlation") -> None:
        super().__init__(data if max_samples is None else sample(data, max_samples), clustering)
