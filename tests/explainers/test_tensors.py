"""A tensor that tracks gradients will do wherever an array will, on either device."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge

import gpushap
from gpushap.runtime.arrays import on_host
from tests.oracles import assert_close, marginal_worth, shapley_values

torch = pytest.importorskip("torch")
X = np.random.default_rng(0).normal(size=(60, 4))
Y, WEIGHTS = X[:, 0] * X[:, 1] + X[:, 2], np.arange(1.0, 11)
TREES = GradientBoostingRegressor(n_estimators=5).fit(X, Y)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tracked(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    return lambda array: torch.tensor(array, device=request.param, requires_grad=True)


@pytest.mark.parametrize(
    ("model", "method"), [(TREES, "tree"), (TREES, "exact"), (Ridge().fit(X, Y), "linear")]
)
def test_as_rows_background_and_weights(tracked, model, method, tmp_path):
    e = gpushap.explain(model, tracked(X[:3]), gpushap.Background(tracked(X[-10:]), tracked(WEIGHTS)), method)
    assert_close(on_host(e.values), shapley_values(marginal_worth(model.predict, X[:3], X[-10:], WEIGHTS)))
    e.save(tmp_path)
    np.testing.assert_array_equal(gpushap.load(tmp_path).data, X[:3])


def test_as_targets_and_offsets(tracked):
    explainer = gpushap.TreeExplainer(TREES, X[-10:], "log_loss")
    e = explainer(X[:3], tracked(Y[:3]), offset=tracked(WEIGHTS[:3]))
    assert_close(e.values.sum(axis=1) + e.base_values, (TREES.predict(X[:3]) + WEIGHTS[:3] - Y[:3]) ** 2)


def test_for_a_module_and_its_effects(tracked):
    rows = tracked(X)
    module = torch.nn.Linear(4, 1).double().to(rows.device)
    slopes = on_host(module.weight)[0]
    assert_close(on_host(gpushap.explain(module, rows[:3], rows).values), (X[:3] - X.mean(axis=0)) * slopes)
    assert_close(np.diff(on_host(gpushap.partial_dependence(module, rows, 2, [0, 1]).average)), slopes[2:3])
    importance = gpushap.permutation_importance(module, rows, module(rows)[:, 0])
    assert importance.baseline < 1e-20 and importance.importance.min() > 0
    assert gpushap.explain(module, rows[:3], gpushap.kmeans(rows, 3)).shape == (3, 4)


def test_as_images(tracked):
    image = np.arange(12.0).reshape(2, 2, 3)
    e = gpushap.explain(
        lambda batch: batch.sum((1, 2, 3)), tracked(image), gpushap.Superpixels([[0, 0], [1, 1]], 0)
    )
    assert_close(on_host(e.values), image.sum(axis=(1, 2)))
