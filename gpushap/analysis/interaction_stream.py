"""A model's interaction values for a table of any length, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.data.cells import CellError
from gpushap.errors import InputError
from gpushap.explainers.choice import make_explainer
from gpushap.explainers.tree import TreeExplainer
from gpushap.results.building import squeeze_output
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host

_BLOCK_CELLS = 2**23


def interaction_blocks(model: Any, X: Any, background: Any, options: dict[str, Any]) -> Iterator[Explanation]:
    """Pairs that the blocks leave out cannot interact."""
    if not hasattr(model, "shap_values"):
        model = make_explainer(model, background, interactions=True, **options)
    elif background is not None or options:
        raise InputError("an explainer already has its background and options: pass them to it instead")
    if not hasattr(model, "shap_interaction_values"):
        raise InputError(
            f"relations need interaction values, which {type(model).__name__} does not give: "
            'use a tree model, or method="exact"'
        )
    return _tree_blocks(model, X) if isinstance(model, TreeExplainer) else _matrix_blocks(model, X)


def _tree_blocks(explainer: TreeExplainer, X: Any) -> Iterator[Explanation]:
    """The arrays stay on the device that computed them."""
    table, columns = explainer._read(X)
    X, names = table.inputs, columns.players.names
    named = explainer(
        _rows(X, slice(1)), interactions=[(names[i], names[j]) for i, j in explainer.interacting_pairs(X)]
    )
    for span, values, pair_values in explainer._pair_blocks(X, _BLOCK_CELLS):
        yield replace(
            named,
            values=squeeze_output(values),
            pair_values=squeeze_output(pair_values),
            base_values=np.broadcast_to(on_host(named.base_values), (len(values), *named.shape[2:])),
            row_numbers=np.arange(span.start, span.stop),
            inputs=None,
        )


def _matrix_blocks(explainer: Any, X: Any) -> Iterator[Explanation]:
    if len(getattr(X, "shape", ())) != 2:
        raise InputError("X must be a two-dimensional array or a data frame")
    step = max(_BLOCK_CELLS // max(X.shape[1], 1) ** 2, 1)
    for start in range(0, X.shape[0], step):
        try:
            yield explainer(_rows(X, slice(start, start + step)), interactions=True, first_row=start)
        except CellError as error:
            raise CellError(start + error.row, error.column, error.problem) from None


def _rows(X: Any, span: slice) -> Any:
    return X.iloc[span] if isinstance(X, pd.DataFrame) else X[span]
