import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpushap
from gpushap import AnchorExplainer, InputError
from gpushap.coalitions.intervals import cut_between
from gpushap_kernels.cuda import runtime
from tests.explainers.shop import customers


def normal(n_rows, seed, n_columns=4):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, n_columns))).add_prefix("x")


def curved(X):
    return (X["x0"] + 0.6 * X["x1"] * X["x2"] > 0.2).to_numpy()


def test_printed_rules_hold_their_precision_on_fresh_samples(device):
    background, rows, fresh = normal(5000, 0), normal(12, 1), normal(100_000, 2)
    anchors = AnchorExplainer(curved, background, device=device)(rows)
    for anchor, predicted in zip(anchors, curved(rows), strict=True):
        query = anchor.rule.replace("AND", "and")
        assert anchor.converged and anchor.predicted == predicted and anchor.row in rows.query(query).index
        assert "x3" not in query
        inside = fresh.query(query)
        agreeing = (curved(inside) == predicted).sum()
        assert binom.cdf(agreeing, len(inside), 0.95) > 0.01
        assert anchor.coverage == pytest.approx(len(background.query(query)) / 5000)
        assert anchor.observed_precision == pytest.approx(
            np.mean(curved(background.query(query)) == predicted)
        )
        assert binom.sf(round(anchor.precision * 4000) - 1, 4000, anchor.lower_bound) == pytest.approx(
            0.05 / 4
        )
    assert np.median(anchors.to_frame()["coverage"]) > 0.1


def test_rules_hold_on_real_rows_when_features_are_correlated():
    def twins(n_rows, seed):
        X = normal(n_rows, seed, 2)
        return X.assign(x1=X["x0"] + X["x1"])

    def model(X):
        """Breaking the twins apart almost always makes this true."""
        return ((X["x1"] - X["x0"]).abs() > 0.7).to_numpy()

    rows, fresh, shares = twins(12, 1), twins(100_000, 2), []
    for anchor in AnchorExplainer(model, twins(5000, 0))(rows):
        assert anchor.converged
        inside = fresh.query(anchor.rule.replace("AND", "and"))
        shares += [np.mean(model(inside) == anchor.predicted)] * (anchor.coverage > 0.01)
    assert len(shares) > 5 and min(shares) > 0.93


def test_a_rule_just_short_of_the_threshold_is_seldom_accepted():
    background = np.array([[0.0]] * 94 + [[1]] * 6)
    anchors = AnchorExplainer(lambda X: X[:, 0], background, nsamples=200)(np.zeros((100, 1)))
    assert np.mean([anchor.converged and not anchor.conditions for anchor in anchors]) <= 0.05


def test_categories_and_missing_values_make_conditions(device):
    def model(X):
        return ((X["plan"] == "$gold$") & X["spend"].isna() & (X["age"] > 49)).to_numpy()

    row = {"town": "Ely", "spend": np.nan, "plan": "$gold$", "age": 70}
    anchor = AnchorExplainer(model, customers(500), device=device)(pd.DataFrame([row]))[0]
    texts = sorted(map(str, anchor.conditions))
    assert texts[1:] == ["plan = $gold$", "spend is missing"]
    assert texts[0].startswith("age > ") and 47 <= int(texts[0][6:]) <= 55
    assert anchor.conditions[-1].precision == anchor.precision


def test_an_exclusive_or_is_found_among_idle_features():
    background = np.random.default_rng(0).integers(2, size=(500, 10))
    anchor = AnchorExplainer(lambda X: X[:, 7] != X[:, 2], background)(np.ones(10, int))
    assert sorted(map(str, anchor.conditions)) == ["Feature 2 = 1", "Feature 7 = 1"]
    assert (anchor.predicted, anchor.precision) == (0, 1)


def test_a_rule_that_would_be_too_long_is_flagged():
    anchor = AnchorExplainer(lambda X: (X > 0).all(axis=1), normal(500, 0), max_length=2)(
        normal(1, 0) * 0 + 1
    )[0]
    assert not anchor.converged and len(anchor.conditions) == 2
    assert anchor.lower_bound < anchor.precision < 0.4
    assert "short of the threshold" in str(anchor)


def test_a_group_is_fixed_as_a_whole_and_a_constant_needs_no_condition():
    background = np.eye(3)[np.arange(90) % 3]
    anchor = AnchorExplainer(lambda X: X[:, 1], background, groups=[[0, 1, 2]], max_length=1)(background[1])
    assert anchor.rule == "Feature 0 = 0.0 AND Feature 1 = 1.0 AND Feature 2 = 0.0"
    anchor = AnchorExplainer(lambda X: np.full(len(X), 7), background)(background[1])
    assert (anchor.rule, anchor.predicted, anchor.coverage) == ("anything", 7, pytest.approx(1))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (LogisticRegression(), None),
        (LogisticRegression(), "predict_proba"),
        (LogisticRegression(), "decision_function"),
        (LogisticRegression(), "predict"),
        (GradientBoostingClassifier(n_estimators=5, learning_rate=0.5), None),
        (RandomForestClassifier(5, max_depth=3, random_state=0), None),
        (make_pipeline(StandardScaler(), LogisticRegression()), None),
        (SVC(break_ties=True), None),
    ],
)
def test_the_class_is_the_one_that_the_model_predicts(model, method, n_classes):
    X = normal(60, 0, 2)
    model.fit(X, np.array([10, 20, 30])[np.digitize(X["x0"], [-0.3, 0.6][: n_classes - 1])])
    explainer = AnchorExplainer(
        getattr(model, method) if method else model, X, nsamples=100, max_length=1, bins=2
    )
    anchors = explainer(X[:4])
    assert [anchor.predicted for anchor in anchors] == model.predict(X[:4]).tolist()
    for anchor in anchors:
        assert anchor.base_precision == pytest.approx(np.mean(model.predict(X) == anchor.predicted))


@pytest.mark.filterwarnings("ignore:.*converge")
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(2, max_iter=1),
        make_pipeline(StandardScaler(), MLPClassifier(2, max_iter=1)),
        OneVsRestClassifier(LogisticRegression()),
        RandomForestClassifier(2),
    ],
)
def test_a_model_of_several_labels_is_refused(model):
    X = normal(30, 0, 3).to_numpy()
    model.fit(X, (X > 0).astype(int))
    for form in (model, model.predict):
        with pytest.raises(InputError, match="several labels"):
            AnchorExplainer(form, X)


def test_anchors_do_not_depend_on_batches_or_the_device(cuda):
    X = normal(200, 0).to_numpy()
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, X[:, 0] > X[:, 1])
    whole = AnchorExplainer(model, X, nsamples=400, device="cpu")(X[:3])
    explainer = pickle.loads(pickle.dumps(AnchorExplainer(model, X, nsamples=400, device=cuda)))
    assert explainer(runtime.to_device(X[1:3]), first_row=1) == whole[1:]
    assert explainer(X[:0]).to_frame().shape == (0, 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cut_is_short_and_separates_its_neighbours(dtype):
    assert [cut_between(dtype(a), dtype(b)) for a, b in [(11, 12), (0.1, 0.2), (0.6789, 0.7123)]] == [
        11,
        0.1,
        0.7,
    ]
    for lower in (np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)).astype(dtype):
        assert dtype(cut_between(lower, np.nextafter(lower, dtype(np.inf)))) == lower


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 95}, "threshold must be a number between 0 and 1"),
        ({"confidence": 1}, "confidence must be"),
        ({"threshold": 0.9999}, "nsamples must be a whole number from 43,819"),
        ({"max_length": 0}, "max_length must be"),
        ({"model_output": "raw"}, "its only model_output"),
        ({"model": lambda X: X["x0"].to_numpy()}, "explains a predicted class"),
        ({"model": LinearRegression().fit(normal(9, 0), np.zeros(9))}, "LinearRegression predicts numbers"),
        ({"data": gpushap.Superpixels([[0, 1]])}, "explains tables"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        AnchorExplainer(**{"model": curved, "data": normal(50, 0), **options})
