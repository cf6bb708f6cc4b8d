"""Every kind of model predicts through its forest what its own library predicts."""

import pickle

import numpy as np
import pytest

from gpushap.models.importing import import_forest, is_tree_model
from gpushap.tables.table import as_table
from tests.models.zoo import ZOO
from tests.oracles import assert_close


@pytest.mark.parametrize("name", ZOO)
def test_a_forest_predicts_as_its_library(name):
    case = ZOO[name]()
    assert is_tree_model(case.model)
    forest = pickle.loads(pickle.dumps(import_forest(case.model)))
    raw = forest.raw_output(as_table(case.X, forest.schema).matrix())
    assert_close(raw, np.reshape(case.raw(case.X), (len(raw), -1)), 1e-6)
    assert_close(forest.link(raw), np.reshape(case.prediction(case.X), (len(raw), -1)), 1e-6)
