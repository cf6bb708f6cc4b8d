"""One explainer for each method, and the choice among them. They also go by shap's names for them."""

import sys
from typing import Any

from gpushap.errors import lacking

_SHAPS = ("Tree", "Linear", "Exact", "Kernel", "Permutation", "Sampling", "Partition", "Gradient", "Deep")


def __getattr__(name: str) -> Any:
    short = name.removesuffix("Explainer").removeprefix("GPU")
    return (
        getattr(sys.modules["gpushap"], f"{short}Explainer") if short in _SHAPS else lacking(__name__)(name)
    )
