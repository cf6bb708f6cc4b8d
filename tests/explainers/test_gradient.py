"""Expected gradients, against closed forms and quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpushap
from gpushap import GradientExplainer, InputError, ModelError
from tests.oracles import assert_close

torch = pytest.importorskip("torch")
RNG = np.random.default_rng(0)
B, X, WEIGHTS = RNG.normal(size=(30, 4)), RNG.normal(size=(6, 4)), RNG.random(30)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    return request.param


def network(outputs=1):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, outputs)).double()


def by_hand(module, rows):
    """A tanh unit's gradient integrates to its difference quotient: (rows, features, outputs)."""
    W, b, V = (part.detach().numpy() for part in (module[0].weight, module[0].bias, module[2].weight))
    z, z0 = (rows @ W.T + b)[:, None], B @ W.T + b
    return np.einsum(
        "rbi,ui,rbu,ou->rio", rows[:, None] - B, W, (np.tanh(z) - np.tanh(z0)) / (z - z0), V
    ) / len(B)


def test_a_linear_model_is_exact_from_any_samples(place):
    module = torch.nn.Linear(4, 3).double().to(place)
    e = GradientExplainer(module, gpushap.Background(B, WEIGHTS), nsamples=10, precision="float64")(X)
    slopes = module.weight.detach().cpu().numpy().T
    assert_close(e.values, (X - np.average(B, 0, WEIGHTS))[..., None] * slopes, 1e-12)
    assert max(e.error_std.max(), np.abs(e.diagnostics["additivity_gap"]).max()) < 1e-12
    assert (e.method, e.device) == ("gradient", place)


def test_a_product_matches_its_closed_form(place):
    background = gpushap.Background(torch.tensor(B, device=place), WEIGHTS)
    e = GradientExplainer(lambda x: x[:, 0] * x[:, 1], background)(X, 4000)
    own, other = X[:, None, :2] - B[:, :2], (X[:, None, 1::-1] + B[:, 1::-1]) / 2
    error = e.values[:, :2] - np.average(own * other, 1, WEIGHTS)
    assert (np.abs(error) < 4 * e.error_std[:, :2]).all() and e.error_std.max() < 0.03
    assert not e.values[:, 2:].any()
    gaps = X[:, 0] * X[:, 1] - e.base_values - e.values.sum(axis=1)
    np.testing.assert_allclose(e.diagnostics["additivity_gap"], gaps, atol=1e-6)


@pytest.mark.parametrize("nsamples", [20, 200])
def test_the_intervals_cover_the_truth(nsamples):
    explainer, truth = GradientExplainer(network(), B, nsamples=nsamples), by_hand(network(), X)[..., 0]
    results = [explainer(X, seed=seed) for seed in range(100)]
    assert 0.9 < np.mean([np.abs(e.values - truth) <= 1.96 * e.error_std for e in results]) < 0.99
    values = np.array([e.values for e in results])
    assert (np.abs(values.mean(axis=0) - truth) < 4 * values.std(axis=0) / 10).all()


def test_tiles_and_batches_change_only_rounding():
    rows = RNG.normal(size=(70, 4))
    whole = GradientExplainer(network(2), B, nsamples=30)(rows)
    for size in (7, 25, 100):
        part = GradientExplainer(network(2), B, batch_size=size, nsamples=30)(rows[60:], first_row=60)
        assert_close(part.values, whole.values[60:])
        assert_close(part.error_std, whole.error_std[60:])


def test_frames_groups_ranks_and_pickles():
    frame, names = pd.DataFrame(B, columns=list("abcd")), list("dcba")
    plain = GradientExplainer(network(3), B)(X)
    rows = pd.DataFrame(X, columns=list("abcd"))[names]
    e = gpushap.explain(network(3), rows, frame, "gradient")
    assert e.feature_names == names
    assert_close(e.values[:, ::-1], plain.values)
    grouped = GradientExplainer(network(3), frame, groups={"ad": ["a", "d"]})(rows)
    assert_close(grouped[:, "ad"].values, plain.values[:, [0, 3]].sum(axis=1))
    explainer = pickle.loads(pickle.dumps(GradientExplainer(network(3), B)))
    values, order, variances = explainer.shap_values(X, 200, 1, "min", return_variances=True)
    np.testing.assert_array_equal(order[:, 0], network(3)(torch.tensor(X)).argmin(1))
    assert_close(values, np.take_along_axis(plain.values, order[:, None], 2))
    assert_close(variances, np.take_along_axis(plain.error_std, order[:, None], 2) ** 2)
    assert explainer(X[0]).shape == (4, 3) and explainer(X[:0]).shape == (0, 4, 3)


class TwoInputs(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.dense = torch.nn.Conv2d(2, 1, 3, bias=False), torch.nn.Linear(4, 1)

    def forward(self, image, table):
        return self.convolution(image.mul_(2)).view(-1, 1) + self.dense(table)


@pytest.mark.parametrize("method", ["gradient", "permutation"])
def test_several_inputs_of_any_shape(method, place):
    module, images = TwoInputs().to(place), torch.randn(30, 2, 3, 3, device=place)
    table = torch.tensor(B, dtype=torch.float32, device=place)
    with torch.no_grad():
        e = gpushap.explain(module, [images[:2], table[:2]], [images, table], method)
        slopes = 2 * module.convolution.weight, module.dense.weight
        for values, part, slope in zip(e.values, (images, table), slopes, strict=True):
            assert_close(
                gpushap.runtime.arrays.on_host(values), ((part[:2] - part.mean(0)) * slope).cpu(), 1e-3
            )
    assert all(part.grad is None for part in module.parameters())


def test_a_recurrent_network_in_inference_mode(place):
    layer, sequences = torch.nn.GRU(3, 2, batch_first=True).to(place).eval(), RNG.normal(size=(5, 4, 3))

    class Last(torch.nn.Sequential):
        def forward(self, x):
            return self[0](x)[0][:, -1]

    with torch.inference_mode():
        e = GradientExplainer(Last(layer), sequences)(sequences[:2], 1000, check_additivity=True)
    assert e.shape == (2, 4, 3, 2) and np.abs(e.diagnostics["additivity_gap"]).max() < 0.02


def test_a_jump_is_reported():
    explainer = GradientExplainer(lambda x: x[:, 0] + torch.sign(x[:, 1]), torch.tensor(B))
    with pytest.warns(UserWarning, match="in 6 of 6 rows"):
        e = explainer(X)
    assert_close(e.diagnostics["additivity_gap"], np.sign(X[:, 1]) - np.sign(B[:, 1]).mean())
    with pytest.raises(ModelError, match="jumps"):
        explainer(X, check_additivity=True)


def test_a_module_takes_images_by_regions(place):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 1)).to(place)
    images = RNG.random((2, 3, 2, 2))
    e = gpushap.explain(module, images, gpushap.maskers.Image(0, channel_axis=0))
    slopes = module[1].weight.detach().cpu().numpy().reshape(3, 2, 2)
    assert_close(e.values.sum(axis=1), (images * slopes).sum(axis=1), 1e-3)


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (lambda: gpushap.DeepExplainer(network(), B), InputError, "GradientExplainer takes the same"),
        (lambda: gpushap.Explainer(network(), B, algorithm="deep"), InputError, "GradientExplainer"),
        (lambda: GradientExplainer(np.sin, B), InputError, "needs a PyTorch module"),
        (lambda: GradientExplainer(network(), B, local_smoothing=1), InputError, "local_smoothing"),
        (lambda: GradientExplainer(network(), B, device="cuda"), InputError, "where the model is"),
        (lambda: GradientExplainer(network(), B)(X, 1), InputError, "from 2"),
        (lambda: GradientExplainer(network(), B)(X * np.nan), ModelError, "row 0 .* NaN"),
        (lambda: GradientExplainer(lambda x: x.detach()[:, 0], torch.tensor(B)), ModelError, "no gradient"),
        (lambda: GradientExplainer(lambda x: x.numpy()[:, 0], torch.tensor(B)), ModelError, "no gradient"),
        (lambda: GradientExplainer(torch.nn.Dropout(), B), ModelError, "training mode"),
        (
            lambda: GradientExplainer(torch.nn.EmbeddingBag(3, 1), np.eye(3, dtype=int)),
            InputError,
            "integers",
        ),
        (
            lambda: GradientExplainer(lambda x: (0 * x[:, 0]).sqrt(), torch.tensor(B))(X),
            ModelError,
            "not finite",
        ),
    ],
)
def test_refusals(attempt, kind, words):
    with pytest.raises(kind, match=words):
        attempt()
