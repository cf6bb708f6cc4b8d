"""A model's interaction values for a table of any length, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gpushap.dispatch import make_explainer
from gpushap.errors import InputError
from gpushap.explainers.tree import TreeExplainer
from gpushap.explanation import Explanation
from gpushap.tables.cells import CellError
from gpushap.tables.table import as_table

_BLOCK_CELLS = 2**23


def interaction_blocks(model: Any, X: Any, background: Any, options: dict[str, Any]) -> Iterator[Explanation]:
    """Pairs that the blocks leave out cannot interact."""
    if not hasattr(model, "shap_interaction_values"):
        model = make_explainer(model, background, **options)
    elif background is not None or options:
        raise InputError("an explainer already has its background and options: pass them to it instead")
    if not hasattr(model, "shap_interaction_values"):
        raise InputError(
            f"relations need interaction values, which {type(model).__name__} does not give: "
            'use a tree model, or method="exact"'
        )
    wanted: Any = True
    if isinstance(model, TreeExplainer):
        X = as_table(X, model.forest.schema).inputs
        wanted = model.interacting_pairs(X).tolist()
    if len(getattr(X, "shape", ())) != 2:
        raise InputError("X must be a two-dimensional array or a data frame")
    step = max(_BLOCK_CELLS // (X.shape[1] ** 2 if wanted is True else X.shape[1] + len(wanted)), 1)
    for start in range(0, X.shape[0], step):
        rows = (X.iloc if isinstance(X, pd.DataFrame) else X)[start : start + step]
        try:
            yield model(rows, interactions=wanted, first_row=start)
        except CellError as error:
            raise CellError(start + error.row, error.column, error.problem) from None
