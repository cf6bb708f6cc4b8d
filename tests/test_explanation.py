import numpy as np
import pytest

from gpushap import TreeExplainer
from tests.models.zoo import ZOO


@pytest.fixture(scope="module")
def explanation():
    case = ZOO["lightgbm_multiclass"]()
    return TreeExplainer(case.model, feature_names=list("abcd"))(case.rows)


@pytest.mark.parametrize(
    "key",
    [3, -1, slice(2, 7), [5, 1], np.arange(12) % 3 == 0, (slice(None), 2), (..., 1), (4, slice(1, 3), 0), []],
)
def test_indexing_follows_the_values(explanation, key):
    np.testing.assert_array_equal(explanation[key].values, explanation.values[key])


def test_indexing_by_name_keeps_the_parts_together(explanation):
    part = explanation[[5, 1], ["d", "b"], "2"]
    assert (part.feature_names, part.output_names, part.row_numbers.tolist()) == (["d", "b"], ["2"], [5, 1])
    np.testing.assert_array_equal(part.values, explanation.values[[5, 1]][:, [3, 1], 2])
    np.testing.assert_array_equal(part.data, explanation.data[[5, 1]][:, [3, 1]])
    np.testing.assert_array_equal(part.base_values, explanation.base_values[[5, 1], 2])


def test_iteration_gives_each_row(explanation):
    np.testing.assert_array_equal([row.values for row in explanation], explanation.values)


@pytest.mark.parametrize("key", [12, (0, "z"), (0, 0, 3), (0, 0, 0, 0)])
def test_an_index_that_names_nothing_is_refused(explanation, key):
    with pytest.raises(IndexError):
        explanation[key]


def test_shap_gets_the_same_arrays(explanation):
    theirs = explanation.to_shap()
    assert (theirs.feature_names, list(theirs.output_names)) == (list("abcd"), ["0", "1", "2"])
    for name in ("values", "base_values", "data"):
        np.testing.assert_array_equal(getattr(theirs, name), getattr(explanation, name))
