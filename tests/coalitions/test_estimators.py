import pickle

import numpy as np
import pytest

import gpushap
from gpushap import (
    ExactExplainer,
    InputError,
    KernelExplainer,
    ModelError,
    PermutationExplainer,
    SamplingExplainer,
)
from gpushap_kernels.cuda import runtime
from tests.coalitions.models import data, entangled, random_forest, three_way
from tests.oracles import assert_close, interaction_values, marginal_worth, shapley_values

SAMPLED = [KernelExplainer, PermutationExplainer, SamplingExplainer]


def brute_force(model, rows, background, **options):
    return shapley_values(marginal_worth(model, rows, background, **options))


def two_outputs(X):
    return np.column_stack([entangled(X), three_way(X)])


@pytest.mark.parametrize("kind", [ExactExplainer, KernelExplainer])
def test_every_coalition_gives_the_exact_values(device, kind):
    (rows, background), weights = data(6), [1, 0, 2, 3, 1, 5]
    explainer = kind(two_outputs, gpushap.Background(background, weights), device=device, precision="float64")
    result = explainer(rows)
    assert_close(result.values, brute_force(two_outputs, rows, background, weights=weights), 1e-12)
    assert_close(result.base_values[0], np.average(two_outputs(background), axis=0, weights=weights), 1e-12)
    assert (explainer.expected_value == result.base_values).all()
    assert (result.error_std, result.device, result.output_names) == (None, device, ["0", "1"])


def test_exact_interactions_match_the_definition(device):
    rows, background = data(5)
    found = ExactExplainer(two_outputs, background, device=device).shap_interaction_values(rows)
    assert found.dtype == np.float32
    assert_close(found, interaction_values(marginal_worth(two_outputs, rows, background)))


@pytest.mark.parametrize("kind", [ExactExplainer, KernelExplainer])
def test_an_ignored_feature_gets_exactly_zero(device, kind):
    rows, background = data(7)
    assert not kind(three_way, background, device=device).shap_values(rows)[:, 5:].any()


def test_triples_make_a_three_way_game_exact_from_a_sample(device):
    def cubic(X):
        return X[:, 0] * X[:, 5] * X[:, 11] + X[:, 2] * X[:, 3] * (X[:, 0] + X[:, 7]) + X[:, 9]

    rows, background = data(12, n_background=2)
    result = KernelExplainer(cubic, background, device=device, precision="float64")(rows, nsamples=900)
    assert_close(result.values, brute_force(cubic, rows, background), 1e-5)
    assert result.error_std.max() < 1e-5


def test_each_row_fits_the_triples_of_its_own_strongest_players(device):
    def model(X):
        return 9 * X[:, :3].prod(axis=1) + 9 * X[:, 30:33].prod(axis=1) + X.sum(axis=1)

    rows = np.full((2, 40), 1e-3)
    rows[0, :3] = rows[1, 30:33] = 1
    values = KernelExplainer(model, np.zeros((1, 40)), device=device).shap_values(rows)
    assert_close(values, rows + 3 * (rows == 1))


@pytest.mark.parametrize("kind", SAMPLED)
def test_estimates_converge_on_the_exact_values_and_sum_to_the_output(device, kind):
    (rows, background), weights = data(13, n_background=3), [1, 2, 6]
    explainer = kind(two_outputs, gpushap.Background(background, weights), device=device, precision="float64")
    result = explainer(rows, nsamples=6000 if kind is KernelExplainer else 40_000)
    exact = brute_force(two_outputs, rows, background, weights=weights)
    assert (np.abs(result.values - exact) <= 4.5 * result.error_std + 1e-6).all()
    assert result.error_std.max() < (0.002 if kind is KernelExplainer else 0.05)
    assert_close(result.values.sum(axis=1) + result.base_values, two_outputs(rows), 1e-9)


@pytest.mark.parametrize(
    ("kind", "nsamples"),
    [(KernelExplainer, n) for n in (44, 120, 400, 2076)]
    + [(PermutationExplainer, 500), (SamplingExplainer, 1500)],
)
def test_nominal_95_percent_intervals_cover_about_that_often(kind, nsamples):
    rows, background = data(14, n_rows=8, n_background=2)
    exact = ExactExplainer(entangled, background).shap_values(rows)
    results = [kind(entangled, background, seed=seed)(rows, nsamples=nsamples) for seed in range(10)]
    assert 0.9 <= np.mean([np.abs(each.values - exact) <= 1.96 * each.error_std for each in results]) <= 0.99


def test_the_errors_of_different_blocks_average_out():
    rows, background = data(14, n_rows=1, n_background=1)
    exact = ExactExplainer(entangled, background).shap_values(rows)
    errors = KernelExplainer(entangled, background).shap_values(rows.repeat(64 * 40, axis=0), 100) - exact
    assert np.linalg.norm(errors.mean(axis=0)) < 0.3 * np.linalg.norm(errors, axis=1).mean()


@pytest.mark.parametrize("kind", SAMPLED)
def test_sampling_goes_on_until_the_tolerance_or_the_budget(device, kind):
    rows, background = data(16, n_rows=4, n_background=1)
    rows = background + (rows - background) * np.array([[0.01], [0.3], [1], [30]])
    explainer = kind(entangled, background, device=device)
    tolerance = 0.6 * float(explainer(rows).error_std[2].max())
    result = explainer(rows, tolerance=tolerance, nsamples=10**5 if kind is SamplingExplainer else 12_000)
    spent = result.diagnostics["nsamples"]
    assert result.converged.tolist() == [True, True, True, False]
    assert (result.converged == (result.error_std.max(axis=1) <= tolerance)).all()
    assert spent[0] < spent[2] <= spent[3]
    assert (
        np.abs(result.values - ExactExplainer(entangled, background).shap_values(rows))[:3].max()
        < 4 * tolerance
    )
    assert explainer(rows).converged is None


def test_a_tight_tolerance_ends_in_enumeration():
    rows, background = data(12, n_background=1)
    result = KernelExplainer(entangled, background, tolerance=1e-12, precision="float64")(rows)
    assert result.converged.all()
    assert_close(result.values, brute_force(entangled, rows, background), 1e-10)


@pytest.mark.parametrize("kind", SAMPLED)
@pytest.mark.parametrize("compiled", [False, True])
def test_one_seed_gives_the_same_bits_however_the_work_is_cut(device, kind, compiled):
    rows, background = data(18, n_rows=9, n_background=3)
    model = random_forest(np.random.default_rng(0), n_features=18) if compiled else three_way

    def explain(X, first_row=60, **options):
        explainer = kind(model, background, device=device, precision="float64", nsamples=300, **options)
        result = pickle.loads(pickle.dumps(explainer))(X, first_row=first_row)
        return np.stack([result.values, result.error_std], axis=1)

    whole = explain(rows, n_jobs=1)
    assert (explain(rows, batch_size=37, n_jobs=2) == whole).all()
    assert (np.concatenate([explain(rows[:1]), explain(rows[1:6], 61), explain(rows[6:], 66)]) == whole).all()
    assert (explain(rows, seed=1) != whole).any()


@pytest.mark.parametrize("kind", [ExactExplainer, *SAMPLED])
def test_a_tiny_feature_with_a_huge_weight_and_a_nan_background_come_out_right(device, kind):
    def model(X):
        return 1e9 * X[:, 0] + np.where(np.isnan(X[:, 1]), 5, X[:, 1]) + np.isnan(X[:, 2])

    background = np.array([[0, np.nan, np.nan]])
    rows = np.array([[1e-9, 2, np.nan], [0, np.nan, 1], [0, np.nan, np.nan]])
    assert_close(
        kind(model, background, device=device).shap_values(rows), [[1, -3, 0], [0, 0, -1], [0, 0, 0]]
    )


def test_only_players_that_differ_from_the_background_use_the_budget():
    rows = np.zeros((2, 3000))
    rows[0, :5], rows[1, 2:9] = 1, 2
    result = KernelExplainer(three_way, np.zeros((1, 3000)))(rows, nsamples=200)
    assert_close(result.values[:, :9], brute_force(three_way, rows[:, :9], np.zeros((1, 9))))
    assert not result.values[:, 9:].any() and not result.error_std.any()


@pytest.mark.parametrize("kind", [ExactExplainer, KernelExplainer, PermutationExplainer])
def test_the_logit_link_acts_on_each_coalitions_mean(device, kind):
    def probability(X):
        return 1 / (1 + np.exp(-three_way(X)))

    rows, background = data(5)
    worth = marginal_worth(probability, rows, background)
    explainer = kind(probability, background, link="logit", device=device)
    log_odds = np.log(worth / (1 - worth))
    assert_close(
        explainer.shap_values(rows), shapley_values(log_odds), 0.05 if kind is PermutationExplainer else 1e-6
    )
    assert explainer.expected_value == pytest.approx(log_odds[0, 0])


@pytest.mark.parametrize("l1_reg", ["num_features(3)", "aic", "bic", 0.05])
def test_l1_keeps_the_strong_players_and_the_total(device, l1_reg):
    def model(X):
        return 5 * X[:, 2] - 4 * X[:, 7] + 3 * X[:, 11] + 0.02 * X[:, :3].prod(axis=1) + 1e-5 * X.sum(axis=1)

    rows, background = np.ones((2, 20)), np.zeros((1, 20))
    explainer = KernelExplainer(model, background, device=device)
    values = explainer.shap_values(rows, l1_reg=l1_reg)
    assert_close(values[:, [2, 7, 11]], [[5, -4, 3]] * 2, 0.01)
    assert (np.count_nonzero(values, axis=1) <= (10 if l1_reg in ("aic", "bic") else 3)).all()
    assert_close(values.sum(axis=1), model(rows))
    assert explainer.shap_values(rows).all()


@pytest.mark.parametrize("kind", [ExactExplainer, *SAMPLED])
def test_groups_play_as_one(kind):
    rows, background = data(5)
    result = kind(three_way, background, feature_names=list("abcde"), groups={"pair": ["b", "e"]})(rows)
    assert result.feature_names == ["a", "pair", "c", "d"]
    exact = brute_force(three_way, rows, background, player_of_column=[0, 1, 2, 3, 1])
    assert_close(result.values, exact, 1e-6 if result.error_std is None else 0.1)


@pytest.mark.parametrize("kind", [ExactExplainer, *SAMPLED])
def test_one_row_no_rows_and_device_rows_keep_their_form(cuda, kind):
    rows, background = data(5)
    explainer = kind(three_way, background, device=cuda)
    assert explainer.shap_values(rows[:0]).shape == (0, 5)
    assert (explainer.shap_values(rows[0]) == explainer.shap_values(rows)[0]).all()
    result = explainer(runtime.to_device(rows))
    assert runtime.is_device_array(result.base_values)
    assert (result.values.get() == explainer.shap_values(rows)).all()


def test_what_cannot_be_done_is_refused_before_any_sample():
    calls = []

    def model(X):
        calls.append(len(X))
        return X.sum(axis=1)

    rows, background = data(21)
    with pytest.raises(InputError, match="at most 20 players, but there are 21"):
        ExactExplainer(model, background)
    for kind, least in zip(SAMPLED, (58, 84, 88), strict=True):
        with pytest.raises(InputError, match=f"nsamples=40 is too small .* at least {least}"):
            kind(model, background).shap_values(rows, nsamples=40)
    with pytest.raises(InputError, match="lower nsamples"):
        PermutationExplainer(model, background).shap_values(rows, nsamples=10**13)
    assert set(calls) == {len(background)}


@pytest.mark.parametrize(
    "option",
    [
        {"nsamples": 2.5},
        {"nsamples": "all"},
        {"tolerance": 0},
        {"tolerance": np.nan},
        {"seed": -1},
        {"seed": None},
        {"batch_size": 0},
        {"l1_reg": "auto"},
        {"l1_reg": True},
        {"link": "probit"},
        {"link": "logit"},
        {"feature_names": ["a"]},
        {"model_output": "raw"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        KernelExplainer(lambda X: 9 + three_way(X), data(5)[1], **option)


@pytest.mark.parametrize("n_players", [1, 2, 3])
@pytest.mark.parametrize("kind", SAMPLED)
def test_the_fewest_players_work(kind, n_players):
    slopes, options = np.arange(1, n_players + 1), {"l1_reg": "aic"} if kind is KernelExplainer else {}
    explainer = kind(lambda X: X @ slopes, np.zeros((1, n_players)), **options)
    assert_close(explainer.shap_values(np.ones(n_players)), slopes)


@pytest.mark.parametrize("kind", [ExactExplainer, KernelExplainer])
def test_clip_lets_the_logit_link_take_a_certain_prediction(kind, device):
    def certain(X):
        return np.clip(X[:, 0] + X[:, 1] * X[:, 2], 0, 1)

    rows, background = np.array([[5.0, 1, 1], [0.5, 0, 1]]), np.array([[0.0, 0, 0], [0.2, 0.5, 1]])
    with pytest.raises(ModelError, match="clip="):
        kind(certain, background, link="logit", device=device)(rows)
    worth = marginal_worth(certain, rows, background).clip(1e-3, 1 - 1e-3)
    e = kind(certain, background, link="logit", clip=1e-3, device=device)(rows, check_additivity=True)
    assert_close(e.values, shapley_values(np.log(worth / (1 - worth))))
    assert kind(certain, background[:1], link="logit", clip=0.1).expected_value == pytest.approx(
        np.log(1 / 9)
    )
    for options in ({"clip": 0.1}, {"clip": 0.6, "link": "logit"}):
        with pytest.raises(InputError, match="clip"):
            kind(certain, background, **options)
