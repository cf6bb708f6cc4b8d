"""A small table with every kind of column, and a model of it."""

import numpy as np
import pandas as pd


def customers(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "plan": pd.Categorical(rng.choice(["basic", "$gold$", "trial"], n_rows)),
            "spend": np.where(rng.random(n_rows) < 0.2, np.nan, rng.gamma(2, 50, n_rows)),
            "town": rng.choice(["Ayr", "Ely"], n_rows),
        }
    )


def score(X):
    """Additive, and constant within a category."""
    return (3.0 * (X["plan"] == "$gold$") - 2 * X["spend"].isna() + (X["town"] == "Rye") * 5).to_numpy()
