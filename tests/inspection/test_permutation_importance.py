import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import gpushap
from tests.inspection import naive
from tests.models.zoo import numbers

SLOPES = np.array([1.0, 3, 0, 2])


def test_a_linear_model_has_its_closed_form_within_the_standard_error(device):
    X = numbers()[0]
    result = gpushap.permutation_importance((SLOPES, 0.0), X, X @ SLOPES, n_repeats=30, device=device)
    assert list(result.importance.index) == [f"Feature {j}" for j in (1, 3, 0, 2)]
    wanted = 2 * SLOPES**2 * X.var(axis=0)
    assert (abs(result.importance.sort_index() - wanted) <= 4 * result.error_std.sort_index()).all()
    # A shuffle's increase is 2 b^2 var (1 - r), where the chance correlation r has the variance 1 / (n - 1).
    np.testing.assert_allclose(result.error_std.sort_index(), wanted / np.sqrt(299 * 30), rtol=0.4)


def shuffled_losses(score, X, columns, repeats):
    random, losses = np.random.default_rng(0), []
    for _ in range(repeats):
        mixed = X.copy()
        mixed[:, columns] = X[random.permutation(len(X))][:, columns]
        losses.append(score(mixed) - score(X))
    return losses


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
@pytest.mark.parametrize("kind", ["boosted", "text labels", "method"])
def test_classifiers_are_scored_on_their_probabilities(kind, cuts, device):
    X, y = numbers()
    y = np.digitize(y, cuts) if kind == "boosted" else np.array(["c", "a", "b"])[np.digitize(y, cuts)]
    model = (XGBClassifier(n_estimators=3) if kind == "boosted" else LogisticRegression()).fit(X, y)
    scores = {
        "auto": lambda X: metrics.log_loss(y, model.predict_proba(X)),
        "error_rate": lambda X: 1 - model.score(X, y),
    }
    for loss, score in scores.items():
        given = model.predict_proba if kind == "method" else model
        result = gpushap.permutation_importance(
            given, X, y, loss=loss, n_repeats=2, groups={"g": [0, 2]}, device=device
        )
        assert result.baseline == pytest.approx(score(X), rel=1e-5)
        np.testing.assert_allclose(result.repeats.loc["g"], shuffled_losses(score, X, [0, 2], 2), rtol=1e-5)


def test_a_custom_loss_and_text_features(device):
    X = naive.shops()
    own, custom = (
        gpushap.permutation_importance(
            naive.sales, X, naive.sales(X) + 1, loss=loss, device=device, batch_size=size
        )
        for loss, size in (("absolute_error", None), (metrics.mean_absolute_error, 70))
    )
    np.testing.assert_allclose(own.repeats, custom.repeats)
    assert (custom.loss, custom.baseline) == ("mean_absolute_error", pytest.approx(1))
    assert own.importance["shop"] > 1


def test_several_targets_are_averaged():
    X = numbers()[0]
    result = gpushap.permutation_importance(lambda X: X[:, :2], X, X[:, :2], n_repeats=2)
    wanted = shuffled_losses(lambda mixed: metrics.mean_squared_error(X[:, :2], mixed[:, :2]), X, [1], 2)
    np.testing.assert_allclose(result.repeats.loc["Feature 1"], wanted)


ROWS, LABELS = numbers(20)[0], np.arange(20) % 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": LABELS[:5]}, r"20 rows, but y has the shape \(5,\)"),
        ({"y": None}, "y has the shape"),
        ({"y": np.where(np.arange(20) == 3, np.nan, 1)}, "missing or infinite in row 3"),
        ({"y": ["a"] * 20}, "needs numbers"),
        ({"y": ROWS[:, :2]}, "a column of y for each"),
        ({"y": [[1], [1, 2]]}, "cannot read y"),
        ({"y": np.full(20, np.inf, object)}, "needs numbers"),
        ({"loss": lambda y, prediction: None}, "returned None"),
        ({"n_repeats": 1}, "n_repeats must be"),
        ({"loss": "r2"}, "loss must be"),
        ({"loss": "log_loss"}, "needs probabilities"),
        ({"loss": lambda y, prediction: np.nan}, "returned nan"),
        ({"X": ROWS[:1], "y": [1]}, "at least 2 rows"),
        ({"model": LogisticRegression().fit(ROWS, LABELS), "y": LABELS + 1}, "y holds 2"),
        ({"model": LogisticRegression().fit(ROWS, LABELS).predict}, "gives labels"),
        ({"model": LinearSVC().fit(ROWS, LABELS)}, "predict_proba"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gpushap.InputError, match=message):
        gpushap.permutation_importance(**{"model": lambda X: X[:, 0], "X": ROWS, "y": LABELS, **arguments})
