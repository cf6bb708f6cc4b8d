"""Predicts through an imported forest, from a table as a user would pass it."""

import numpy as np

from gpushap.data.table import as_table
from gpushap.models.importing import import_forest
from tests.oracles import assert_close


def raw_output(model, X):
    forest = import_forest(model)
    return forest.raw_output(as_table(X, forest.schema).matrix())


def assert_predicts_alike(case, X=None, model=None):
    X = case.X if X is None else X
    raw = raw_output(case.model if model is None else model, X)
    assert_close(raw, np.reshape(case.raw(X), (len(raw), -1)), 1e-6)
