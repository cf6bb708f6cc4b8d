"""The engine does no work twice, and a GPU is not kept waiting."""

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

import gpushap
from gpushap import ExactExplainer, KernelExplainer, ModelError
from tests.coalitions.models import data, random_forest, three_way
from tests.oracles import all_coalitions, assert_close, marginal_worth, shapley_values


def test_coalitions_that_differ_only_where_two_rows_agree_are_one_sample():
    rng, seen = np.random.default_rng(0), []
    X = rng.choice([0, 1, np.nan], (9, 7), p=[0.6, 0.3, 0.1])

    def model(X):
        seen.append(len(X))
        return three_way(np.nan_to_num(X, nan=5))

    explainer = ExactExplainer(model, X[1:], device="cpu")
    seen.clear()
    values, count = explainer(X[:1]).values, sum(seen)
    distinct = sum(
        len(np.unique(np.nan_to_num(np.where(all_coalitions(7), X[0], b), nan=5), axis=0)) for b in X[1:]
    )
    assert count <= distinct < 8 * 2**7 / 3
    assert_close(values, shapley_values(marginal_worth(model, X[:1], X[1:])))


@pytest.mark.parametrize("size", [12, 64, 129, 300])
@pytest.mark.parametrize(
    ("link", "outputs"), [("identity", 1), ("identity", 3), ("logistic", 1), ("softmax", 3)]
)
def test_bundled_conditional_samples_match_plain_predictions(size, link, outputs):
    rng = np.random.default_rng(size)
    forest, X = random_forest(rng, link, outputs, n_features=8), rng.normal(size=(size + 2, 8))
    X[:, 4] = rng.choice([-1, 0, 1, np.nan], len(X))
    background = gpushap.Background(X[2:], rng.random(size) if size % 2 == 0 else None)
    trees = forest.trees
    coded = sorted({4, *trees.feature[trees.is_categorical & (trees.left >= 0)].tolist()})
    assert len(coded) < 7
    options = {"feature_perturbation": "conditional", "categorical_features": coded, "precision": "float64"}
    compiled = KernelExplainer(forest, background, model_output="response", device="cpu", **options)
    called = KernelExplainer(lambda X: forest.link(forest.raw_output(X)), background, device="cpu", **options)
    assert_close(compiled(X[:2]).values, called(X[:2]).values, 1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["forest", "MLP"])
def test_the_host_waits_no_more_for_more_rows(kind, host_gpu):
    rows, background = data(5, n_rows=256)
    model = random_forest(np.random.default_rng(0))
    if kind == "MLP":
        model = MLPRegressor(hidden_layer_sizes=(4, 3), max_iter=2).fit(background, three_way(background))
    explainer, waits, launches = KernelExplainer(model, background, nsamples=28, device="cuda"), [], []
    for count in (1, 8, 64, 256):
        explainer(rows[:count])
        waits.append(host_gpu.waits)
        launches.append(len(host_gpu.launches))
    assert np.ptp(np.diff(waits)) == 0
    assert launches[1] - launches[0] == launches[2] - launches[1]


def test_a_check_that_was_put_off_still_names_its_row(cuda):
    rows, background = data(5, n_rows=200)
    rows[150, 0] = 1e3
    explainer = KernelExplainer((np.full(5, 1e-3), 0.5), background, link="logit", device=cuda)
    with pytest.raises(ModelError, match="row 150 "):
        explainer(rows)
