import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

from gpushap.analysis import blocks
from gpushap.analysis.columns import Column, column_of
from gpushap.analysis.partners import strongest_partner
from gpushap.analysis.survey import survey
from tests.analysis.results import mixed, result


@pytest.mark.parametrize("cells", [16 * 7, 16 * 100])
def test_the_sample_and_the_extremes_do_not_depend_on_the_blocks(cells, monkeypatch):
    e = mixed()
    whole = survey(e, None, 40)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", cells)
    found = survey(e, None, 40)
    chosen = found.sample.row_numbers
    assert chosen.tolist() == whole.sample.row_numbers.tolist() == found.places.tolist()
    assert len(set(chosen)) == 40
    np.testing.assert_array_equal(found.sample.values, e.values.sum(axis=2)[chosen])
    pd.testing.assert_frame_equal(
        found.sample.inputs, e.inputs.iloc[chosen].set_axis(found.sample.inputs.index)
    )
    totals = e.values.sum(axis=(1, 2))
    assert (found.highest.row_numbers[0], found.lowest.row_numbers[0]) == (totals.argmax(), totals.argmin())


def test_the_sample_is_uniform_over_position_and_period():
    places = survey(result(np.ones((100_000, 1))), None, 2000).places
    assert scipy.stats.kstest(places / 100_000, "uniform").pvalue > 0.01
    assert scipy.stats.chisquare(np.bincount(places % 24)).pvalue > 0.01


def test_memory_does_not_grow_with_the_rows():
    e = result(np.broadcast_to(np.float32(1), (2_000_000, 20)))
    tracemalloc.start()
    try:
        assert survey(e, None, 1000).n_rows == 2_000_000
        assert tracemalloc.get_traced_memory()[1] < e.values.nbytes / 10
    finally:
        tracemalloc.stop()


def test_sparse_inputs_give_their_values():
    found = survey(result(np.ones((3, 3)), scipy.sparse.csr_matrix(np.diag([1.0, 2, 3]))), None, 3)
    assert column_of(found.sample, 1).numbers[np.argsort(found.places)].tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (pd.array([2, None, 1], "Int64"), None),
        (np.array([2, np.nan, 1], object), None),
        (pd.Categorical([20, None, 10]), ["10", "20"]),
        (["b", None, "a"], ["a", "b"]),
        (pd.array([True, None, False], "boolean"), ["False", "True"]),
    ],
)
def test_a_column_of_any_type_keeps_its_order_labels_and_gaps(cells, labels):
    found = survey(result(np.ones((3, 1)), pd.DataFrame({"x": cells})), None, 3)
    column = column_of(found.sample, 0)
    high, missing, low = column.numbers[np.argsort(found.places)]
    assert column.labels == labels
    assert low < high and np.isnan(missing)


def test_the_rarest_categories_are_merged():
    merged = Column("x", np.array([0, 1, 1, 2, 3, 3, np.nan]), list("abcd")).commonest(3)
    assert merged.labels == ["b", "d", "(2 others)"]
    np.testing.assert_array_equal(merged.numbers, [2, 0, 0, 2, 1, 1, np.nan])


def test_interaction_values_name_the_partner():
    found = survey(mixed(), None, 100, pairs=True)
    assert [strongest_partner(found, j) for j in range(4)] == [2, None, 0, None]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rare", [False, True])
def test_the_estimated_partner_is_the_interacting_feature_not_a_correlated_one(seed, rare):
    X = np.random.default_rng(seed).normal(size=(1500, 8))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    X[:, 5] = X[:, 5] > -1.5 if rare else X[:, 5]
    values = X.copy()
    values[:, 0] = 5 * X[:, 0] + 0.3 * X[:, 0] * X[:, 5]
    assert strongest_partner(survey(result(values, X), None, 1500), 0) == 5


def test_a_feature_with_no_spread_has_no_estimated_partner():
    X = np.random.default_rng(0).integers(0, 4, (500, 3)).astype(float)
    assert strongest_partner(survey(result(X / 3, X), None, 500), 0) is None
