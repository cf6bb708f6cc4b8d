"""shap's way to give a background."""

from typing import Any

from gpushap.data.background import Background
from gpushap.errors import lacking
from gpushap.utils import sample

__all__ = ["Independent"]
__getattr__ = lacking(__name__)


class Independent(Background):
    """A background. Unlike shap's, it keeps all its rows unless `max_samples` is given."""

    def __init__(self, data: Any, max_samples: int | None = None) -> None:
        super().__init__(data if max_samples is None else sample(data, max_samples))
