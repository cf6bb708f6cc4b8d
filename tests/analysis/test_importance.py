import numpy as np
import pytest

import gpushap
from gpushap.analysis import blocks
from gpushap_kernels.cuda import runtime
from tests.analysis.results import mixed, result


def test_features_are_ranked_by_their_mean_magnitude():
    ranking = gpushap.importance(result(np.array([[1.0, -4, 0], [-1, 2, 0]])))
    assert list(ranking.items()) == [("f1", 3), ("f0", 1), ("f2", 0)]


def test_each_output_gets_a_column():
    e = result(np.array([[[1.0, -2], [0, 5]], [[-3, 2], [0, 7]]]), outputs=["no", "yes"])
    assert gpushap.importance(e).to_dict() == {"no": {"f1": 0, "f0": 2}, "yes": {"f1": 6, "f0": 2}}
    assert gpushap.importance(e[..., "no"]).to_dict() == {"f0": 2, "f1": 0}


def test_interactions_are_summed_before_their_magnitude_is_taken():
    assert gpushap.importance(result(np.array([[[3.0, -1], [-1, 1]]]))).to_dict() == {"f0": 2, "f1": 0}


def test_one_row_or_one_feature_will_do():
    e = result(np.array([[1.0, -4], [-3, 2]]))
    assert gpushap.importance(e[0]).to_dict() == {"f0": 1, "f1": 4}
    assert gpushap.importance(e[:, "f1"]).to_dict() == {"f1": 3}


def test_a_folder_read_in_small_blocks_gives_the_same(tmp_path, monkeypatch):
    e = mixed()
    e.save(tmp_path / "result")
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 500)
    ranking = gpushap.importance(tmp_path / "result")
    np.testing.assert_allclose(ranking[e.feature_names], np.abs(e.values.sum(axis=2)).mean(axis=0))


def test_float32_values_are_summed_without_loss():
    ranking = gpushap.importance(result(np.full((1_000_000, 2), 0.1, np.float32)))
    np.testing.assert_allclose(ranking, np.float32(0.1), rtol=1e-9)


def test_values_may_lie_on_the_device(cuda):
    e = result(runtime.to_device(np.array([[1.0, -4], [-3, 2]])))
    assert gpushap.importance(e).to_dict() == {"f1": 3, "f0": 2}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((2, 2)), "not a numpy.ndarray"),
        (result(np.ones((0, 2))), "no rows"),
        (result(np.array([[1, 1], [1, np.nan]])), "'f1' in row 1 is not a finite"),
    ],
)
def test_what_cannot_be_ranked_is_refused(given, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.importance(given)
