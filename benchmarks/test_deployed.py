"""Models as they are deployed: whether a flight is late, by 100 trees of depth 6. Building is counted."""

import functools
import timeit

import catboost
import lightgbm
import numpy as np
import pytest
import shap
import xgboost
from sklearn import calibration, ensemble, frozen, model_selection, tree

from benchmarks import workloads
from benchmarks.processors import PROCESSORS
from benchmarks.test_trees import ratio_in_turns
from gpushap import TreeExplainer

CATEGORIES = ["carrier", "origin", "dest"]
explainer_of = functools.partial(TreeExplainer, device="cpu", progress=False)


@workloads.kept
def model_of(name):
    X, delay = (each[workloads.TRAINING] for each in workloads.flights())
    late, boosted = delay > 0, functools.partial(xgboost.XGBClassifier, learning_rate=0.1, max_depth=6)
    if name == "plain":
        return boosted(n_estimators=100).fit(X, late)
    if name == "multi-class":
        return boosted(n_estimators=33).fit(X, np.digitize(delay, [-10, 15]))
    if name in ("sigmoid", "isotonic"):
        held_out = [each[-50_000:] for each in workloads.flights()]
        model = calibration.CalibratedClassifierCV(frozen.FrozenEstimator(model_of("plain")), method=name)
        return model.fit(held_out[0], held_out[1] > 0)
    if name == "CatBoost":
        model = catboost.CatBoostClassifier(
            100, depth=6, cat_features=CATEGORIES, verbose=0, allow_writing_files=False
        )
        return model.fit(with_labels(X), late)
    halves = [
        ("xgboost", xgboost.XGBRegressor(n_estimators=50, learning_rate=0.1, max_depth=6)),
        ("lightgbm", lightgbm.LGBMRegressor(n_estimators=50, max_depth=6, num_leaves=64, verbose=-1)),
    ]
    return {
        "search": model_selection.GridSearchCV(boosted(n_estimators=100), {}, cv=2),
        "frozen model": frozen.FrozenEstimator(model_of("plain")),
        "vote": ensemble.VotingRegressor(halves),
        "bag": ensemble.BaggingRegressor(
            tree.DecisionTreeRegressor(max_depth=6), 100, max_samples=0.2, random_state=0
        ),
    }[name].fit(X, late)


def with_labels(X):
    return X.astype(dict.fromkeys(CATEGORIES, int)).astype(dict.fromkeys(CATEGORIES, "category"))


def bare(name, model, X):
    """The same trees, with no wrapper: one model, or for a vote one from each library."""
    if name == "vote":
        return model.estimators_
    if name == "bag":
        forest = ensemble.RandomForestRegressor(1).fit(X[:9], np.arange(9))
        forest.n_estimators, forest.estimators_ = 100, model.estimators_
        return [forest]
    return [model.best_estimator_ if name == "search" else model.estimator]


def beside_bare(name, n_rows, rounds):
    model, X = model_of(name), workloads.repeated("flights", n_rows)
    members = bare(name, model, X)

    def theirs():
        return [explainer_of(member).shap_values(X) for member in members]

    np.testing.assert_allclose(explainer_of(model).shap_values(X), np.mean(theirs(), axis=0), atol=1e-4)
    return ratio_in_turns(lambda: explainer_of(model).shap_values(X), theirs, rounds)


def beside_raw(name, size, n_rows, rounds):
    model, X, background = (
        model_of(name),
        workloads.repeated("flights", n_rows),
        workloads.flights()[0].tail(size),
    )
    e = explainer_of(model, background, "probability")(X[:1000])
    np.testing.assert_allclose(
        e.values.sum(1) + e.base_values, model.predict_proba(X[:1000])[:, 1], atol=1e-4
    )
    plain = model_of("plain")
    return ratio_in_turns(
        lambda: explainer_of(model, background, "probability").shap_values(X),
        lambda: explainer_of(plain, background).shap_values(X),
        rounds,
    )


def beside_catboost(n_rows, rounds):
    model, X = model_of("CatBoost"), with_labels(workloads.repeated("flights", n_rows))

    def theirs(rows=X):
        return model.get_feature_importance(catboost.Pool(rows, cat_features=CATEGORIES), "ShapValues")

    np.testing.assert_allclose(explainer_of(model).shap_values(X[:2000]), theirs(X[:2000])[:, :-1], atol=1e-4)
    return ratio_in_turns(lambda: explainer_of(model).shap_values(X), theirs, rounds)


@pytest.fixture
def size(smoke):
    """The rows, and the rounds."""
    return (40, 1) if smoke else (200_000, 3)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", ["search", "frozen model", "vote", "bag"])
def test_wrappers(name, processor, workers, size, record):
    _, ratio = workers[processor](beside_bare, name, size[0], 2 * size[1] + 1)
    record.figure(f"A {name}, {processor}", 1 / ratio, "of the bare trees' speed", at_least=0.8)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("background", [1000, 100_000])
@pytest.mark.parametrize("name", ["plain", "sigmoid"])
def test_probabilities(name, background, processor, workers, size, record):
    seconds, ratio = workers[processor](beside_raw, name, background, *size)
    label = f"Probabilities, {name}, against {background:,} rows, {processor}"
    record.figure(label, size[0] / seconds, "rows a second")
    record.figure(f"{label}: against raw values", ratio, "times the time", at_most=12)


@pytest.mark.parametrize("name", ["isotonic", "multi-class"])
def test_probabilities_by_the_walk(name, smoke, record):
    """shap's TreeExplainer takes neither, so shap has to call the model. Its compiling is not counted."""
    model, X = model_of(name), workloads.flights()[0]
    rows, background, few = X.head(20 if smoke else 2000), X.tail(100), X.head(2 if smoke else 20)
    e = explainer_of(model, background, "probability")(few)
    expected = model.predict_proba(few)
    np.testing.assert_allclose(
        e.values.sum(1) + e.base_values, expected[:, 1] if e.values.ndim == 2 else expected, atol=1e-3
    )
    ours = np.median(
        timeit.repeat(lambda: explainer_of(model, background, "probability")(rows), number=1, repeat=3)
    ) / len(rows)
    record.figure(f"Probabilities, {name}, against 100 rows", 1 / ours, "rows a second")
    theirs = shap.PermutationExplainer(model.predict_proba, background)
    for budget, options in (
        ("its default budget", {}),
        ("its least budget", {"max_evals": 2 * X.shape[1] + 1}),
    ):
        theirs(few[:1], silent=True, **options)
        seconds = timeit.timeit(functools.partial(theirs, few, silent=True, **options), number=1) / len(few)
        record.figure(
            f"Probabilities, {name}: against shap's permutations at {budget}",
            seconds / ours,
            "times as fast",
            at_least=10,
        )


@pytest.mark.parametrize("processor", PROCESSORS)
def test_target_statistics(processor, workers, size, record):
    seconds, ratio = workers[processor](beside_catboost, *size)
    record.figure(f"CatBoost with categories, {processor}", size[0] / seconds, "rows a second")
    record.figure(
        f"CatBoost with categories, {processor}: against CatBoost", 1 / ratio, "times as fast", at_least=10
    )


def test_target_statistics_against_a_background(smoke, timed, record):
    model, X = model_of("CatBoost"), with_labels(workloads.flights()[0])
    rows = X.head(4 if smoke else 500)
    e, seconds = timed(lambda: explainer_of(model, X.tail(100))(rows))
    np.testing.assert_allclose(
        e.values.sum(1) + e.base_values, model.predict(rows, "RawFormulaVal"), atol=1e-4
    )
    record.figure("CatBoost with categories, against 100 rows", len(rows) / seconds, "rows a second")
