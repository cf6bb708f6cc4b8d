import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import gpushap
from gpushap.analysis import blocks
from tests.analysis.results import result


def test_a_small_result_gets_wards_clusters_exactly():
    values = np.random.default_rng(0).normal(size=(120, 4))
    clusters = gpushap.cluster(result(values), 6)
    assert adjusted_rand_score(clusters.labels, AgglomerativeClustering(6).fit_predict(values)) == 1
    assert sorted(clusters.order) == list(range(120))
    assert (np.diff(clusters.labels[clusters.order]) >= 0).all()


def test_rows_beyond_the_sample_join_their_cluster_and_count_in_its_mean(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 3000)
    values = np.array([[9, 0], [0, 1], [-9, -4]])[truth] + rng.normal(0, 0.3, (3000, 2))
    result(values, base=2.0).save(tmp_path / "result")
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1000)
    clusters = gpushap.cluster(tmp_path / "result", 3, max_rows=100)
    np.testing.assert_array_equal(clusters.labels, truth)  # numbered from the highest prediction down
    np.testing.assert_array_equal(clusters.sizes, np.bincount(truth))
    np.testing.assert_allclose(clusters.typical.values, [values[truth == k].mean(axis=0) for k in range(3)])
    np.testing.assert_allclose(clusters.typical.base_values, 2)
    assert len(clusters.order) == 100


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_identical_rows_are_one_cluster(rows):
    assert gpushap.cluster(result(np.ones((rows, 3)))).sizes.tolist() == [rows]


def test_the_chosen_output_is_clustered():
    values = np.array([[[5.0, 0]], [[5, 9]], [[0, 0]], [[0, 9]]])
    e = result(values, outputs=["a", "b"])
    assert gpushap.cluster(e, 2, output="a").labels.tolist() == [0, 0, 1, 1]
    assert gpushap.cluster(e, 2, output="b").labels.tolist() == [1, 0, 1, 0]
    with pytest.raises(gpushap.InputError, match="choose one with output="):
        gpushap.cluster(e)


@pytest.mark.parametrize("options", [{"n_clusters": 0}, {"n_clusters": 2.5}, {"max_rows": 10**6}])
def test_impossible_options_are_refused(options):
    with pytest.raises(gpushap.InputError, match=next(iter(options))):
        gpushap.cluster(result(np.ones((3, 3))), **options)
