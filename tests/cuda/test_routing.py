import numpy as np
import pytest

from gpushap.data.schema import Schema
from gpushap.models.forest import build_forest
from gpushap.models.trees import Tree
from gpushap_kernels.cuda import runtime
from gpushap_kernels.cuda.routing import Router
from tests.cuda import jobs

EDGES = [
    0.0,
    5e-324,
    1e-45,
    1e-40,
    1e-35,
    0.1,
    1.0,
    2.0**24 + 1,
    float(np.finfo(np.float32).max),
    1e300,
    np.inf,
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("blank", [(np.nan, np.nan), (-1e-35, 1e-35), (0.1, 0.1)])
def test_every_float_beside_a_threshold_is_routed_exactly(cuda, dtype, blank):
    cuts = np.array([*EDGES, *np.negative(EDGES)])
    stump = {
        "left": [1, -1, -1],
        "right": [2, -1, -1],
        "feature": [0] * 3,
        "value": [0, 1, 0],
        "cover": [2, 1, 1],
    }
    trees = [
        Tree(**stump, threshold=[cut] * 3, output=k, blank_is_missing=True) for k, cut in enumerate(cuts)
    ]
    forest = build_forest(trees, Schema(1), np.zeros(len(cuts)), source="stumps", blank=blank)
    with np.errstate(over="ignore"):
        near = cuts.astype(dtype)
        x = np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])
    x = np.append(x, dtype([np.nan, -np.nan]))[:, None]
    router = Router(forest.trees, forest.routing)
    went_left = runtime.to_host(router.predict(router.encode(runtime.to_device(x))))
    exact = x.astype(np.float64)
    np.testing.assert_array_equal(went_left, (exact <= cuts) & ~((blank[0] <= exact) & (exact <= blank[1])))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T.copy().T, lambda x: x[::-2], lambda x: x[:1]])
def test_any_layout_gives_the_trees_own_predictions(cuda, view, monkeypatch):
    monkeypatch.setattr(runtime, "MOST_GRID_HEIGHT", 2)
    trees, forest, rows, _ = jobs.random_job(features=19, rows=150)
    router = Router(forest.trees, forest.routing)
    predicted = router.predict(router.encode(view(runtime.to_device(rows))))
    np.testing.assert_allclose(runtime.to_host(predicted), jobs.expectation(trees, 2, view(rows)))
