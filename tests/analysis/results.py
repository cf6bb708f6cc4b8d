"""Explanations with chosen contents, which need no model."""

import numpy as np
import pandas as pd

from gpushap import Explanation

AWKWARD = ["<script>alert(1)</script>", r"$\frac{$ price $", "_a \"b\" 'c' & {{ 1 }}", "line\nbreak\x01"]


def result(values, inputs=None, *, names=None, outputs=None, base=1.0, **fields):
    names = names or (list(inputs) if isinstance(inputs, pd.DataFrame) else None)
    shape = (len(values), len(outputs)) if outputs else (len(values),)
    return Explanation(
        values=values,
        base_values=np.full(shape, base),
        feature_names=names or [f"f{j}" for j in range(values.shape[1])],
        output_names=outputs,
        method="exact",
        device="cpu",
        row_numbers=np.arange(len(values)),
        axes=("row",) + ("feature",) * (values.ndim - len(shape)) + ("output",) * bool(outputs),
        inputs=inputs,
        **fields,
    )


def mixed(rows=300, names=("size", "kind", "age", "noise")):
    """A full interaction matrix in which only the first and third features interact.

    The second is categorical, and it and the third have missing values.
    """
    rng = np.random.default_rng(0)
    size, age, noise = rng.normal(size=(3, rows))
    kind = rng.integers(-1, 3, rows)
    values = np.zeros((rows, 4, 4))
    values[:, range(4), range(4)] = np.column_stack([3 * size, 1.5 * kind, 0.5 * age, 0.01 * noise])
    values[:, 0, 2] = values[:, 2, 0] = 0.3 * size * age
    age[::10] = np.nan
    columns = [size, pd.Categorical.from_codes(kind, ["$a$", "_b", "<c>"]), age, noise]
    return result(values, pd.DataFrame(dict(zip(names, columns, strict=True))))
