import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import gpushap
from gpushap.analysis.relations import Relations


def relations_of(mean_synergy, redundancy):
    names, others = list("abcdefgh"[: len(redundancy)]), 1 - np.eye(len(redundancy))
    synergy = pd.DataFrame(np.array(mean_synergy)[:, None] * others, names, names)
    redundancy = pd.DataFrame(redundancy * others + np.eye(len(names)), names, names)
    return Relations(synergy, redundancy, 1 - synergy - redundancy, 1)


@pytest.fixture(scope="module")
def weather():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"celsius": rng.uniform(-10, 30, 400), "rain": rng.random(400), "wind": rng.random(400)})
    X["kelvin"] = X["celsius"] + 273.15
    model = RandomForestRegressor(30, max_depth=5, random_state=0)
    return model, X, X["celsius"] / 10 + 2 * X["rain"] + X["wind"]


def test_one_temperature_in_two_units_is_redundant_and_exactly_one_is_dropped(weather):
    model, X, y = weather
    relations = gpushap.feature_relations(model.fit(X, y), X)
    for pair in [("celsius", "kelvin"), ("kelvin", "celsius")]:
        assert relations.redundancy.loc[pair] > 0.55
        assert relations.independence.loc[pair] < 0.05
    assert relations.independence.loc["celsius", "rain"] > 0.9
    selection = gpushap.select_features(relations)
    [dropped] = selection.dropped
    assert {dropped, selection.reasons.loc[dropped, "redundant_with"]} == {"celsius", "kelvin"}
    assert selection.kept == [name for name in X if name != dropped]


def test_either_direction_counts_and_the_lower_mean_synergy_goes():
    selection = gpushap.select_features(relations_of([0.1, 0.2], [[0, 0.1], [0.7, 0]]))
    reason = {"redundant_with": "b", "redundancy": 0.7, "mean_synergy": 0.1, "mean_synergy_of_kept": 0.2}
    assert selection.reasons.to_dict("index") == {"a": reason}


def test_a_tie_keeps_the_first_and_the_threshold_itself_drops_nothing():
    relations = relations_of([0, 0], np.full((2, 2), 0.6))
    assert gpushap.select_features(relations).kept == ["a"]
    assert gpushap.select_features(relations, 0.6).dropped == []


def test_no_feature_is_dropped_for_one_that_is_dropped_too():
    chain = [[0, 0.9, 0], [0.9, 0, 0.7], [0, 0.7, 0]]
    assert gpushap.select_features(relations_of([0.01, 0.02, 0.03], chain)).kept == ["a", "c"]


@pytest.mark.parametrize("seed", range(20))
def test_no_kept_pair_is_redundant_and_each_dropped_feature_has_a_better_stand_in(seed):
    rng = np.random.default_rng(seed)
    relations = relations_of(rng.random(8) / 5, rng.random((8, 8)) * 0.6)
    selection = gpushap.select_features(relations)
    among_kept = relations.redundancy.loc[selection.kept, selection.kept] - np.eye(len(selection.kept))
    assert among_kept.to_numpy().max() <= 0.5
    assert sorted(selection.kept + selection.dropped) == list("abcdefgh")
    reasons = selection.reasons
    assert reasons["redundant_with"].isin(selection.kept).all()
    assert (
        (reasons["redundancy"] > 0.5) & (reasons["mean_synergy"] <= reasons["mean_synergy_of_kept"])
    ).all()


@pytest.mark.parametrize("threshold", [-0.1, 50, np.nan, "0.5"])
def test_a_threshold_that_is_no_share_is_refused(threshold):
    with pytest.raises(gpushap.InputError, match="from 0 to 1"):
        gpushap.select_features(relations_of([0], [[0]]), threshold)


def test_the_selector_works_in_a_pipeline(weather):
    model, X, y = weather
    pipeline = make_pipeline(gpushap.RedundancySelector(model), LinearRegression()).set_output(
        transform="pandas"
    )
    assert pipeline.fit(X, y).score(X, y) == pytest.approx(1)
    assert list(pipeline[1].feature_names_in_) in (["celsius", "rain", "wind"], ["rain", "wind", "kelvin"])


@pytest.mark.filterwarnings("ignore")
def test_the_selector_keeps_scikit_learns_conventions():
    check_estimator(gpushap.RedundancySelector(DecisionTreeRegressor(max_depth=2, random_state=0)))
