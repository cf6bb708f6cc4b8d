"""Rescaled values from weighted backgrounds, against their definition: a mean over background rows."""

import numpy as np
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV

import gpushap
from gpushap import TreeExplainer
from gpushap.treeshap import routes
from tests.oracles import assert_close, marginal_worth, shapley_values

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 4))
SIGNAL = 2 * X[:, 0] + X[:, 1] * (X[:, 2] > 0) + rng.normal(size=len(X)) / 2
WEIGHTS = rng.random(2000) * (rng.random(2000) < 0.9)
TOLERANCE = {"float32": 1e-5, "float64": 1e-10}


def boosted(target, objective, rounds=20, rate=0.3):
    kind = xgboost.XGBClassifier if objective == "binary:logistic" else xgboost.XGBRegressor
    return kind(objective=objective, n_estimators=rounds, learning_rate=rate, max_depth=3, n_jobs=1).fit(
        X, target
    )


CASES = {
    "probability": (lambda: boosted(SIGNAL > 0, "binary:logistic"), "probability", None),
    "saturated": (lambda: boosted(X[:, 0] + X[:, 1] > 0, "binary:logistic", 150, 1.0), "probability", None),
    "rare": (lambda: boosted(SIGNAL > 6, "binary:logistic"), "probability", None),
    "labels": (lambda: boosted(X[:, :2] > 0.5, "binary:logistic"), "probability", None),
    "counts": (lambda: boosted(np.exp(SIGNAL / 2), "count:poisson"), "response", None),
    "loss": (lambda: boosted(SIGNAL > 0, "binary:logistic"), "log_loss", SIGNAL[:40] > 0.5),
    "squared loss": (lambda: boosted(SIGNAL + 1000, "reg:squarederror"), "log_loss", SIGNAL[:40] + 1000),
    "calibrated": (
        lambda: CalibratedClassifierCV(boosted(SIGNAL > 0, "binary:logistic"), cv=2).fit(X, SIGNAL > 1),
        "probability",
        None,
    ),
}


def sections_of(explainer):
    return explainer._route._latest[1]._plain[0].sections


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_it_meets_the_stated_precision(name, precision, device, monkeypatch):
    make, output, y = CASES[name]
    model, rows, background = make(), X[:40], gpushap.Background(X[1000:], WEIGHTS)
    offsets = [None, *[rng.normal(size=40)] * (name in ("counts", "squared loss"))]
    explainer = TreeExplainer(model, background, output, precision=precision, device=device)
    found = [explainer.shap_values(rows, y, offset=offset) for offset in offsets]
    assert all(section.term is not None for section in sections_of(explainer))
    alone = explainer.shap_values(rows[7:8], None if y is None else y[7:8])
    np.testing.assert_array_equal(alone, found[0][7:8])

    monkeypatch.setattr(routes, "expand", lambda *_: None)
    walk = TreeExplainer(model, background, output, precision="float64", device="cpu")
    for values, offset in zip(found, offsets, strict=True):
        assert_close(values, walk.shap_values(rows, y, offset=offset), TOLERANCE[precision])


def test_it_is_the_mean_of_raw_values_times_slopes(device):
    model, rows, distinct = CASES["probability"][0](), X[:3], X[10:40]
    explainer = TreeExplainer(model, np.tile(distinct, (100, 1)), "probability", device=device)

    def against(b):
        raw = shapley_values(marginal_worth(lambda T: model.predict(T, output_margin=True), rows, b))
        return raw * ((model.predict_proba(rows) - model.predict_proba(b))[:, 1] / raw.sum(axis=1))[:, None]

    values = explainer.shap_values(rows)
    assert all(section.term is not None for section in sections_of(explainer))
    assert_close(values, np.mean([against(b[None]) for b in distinct], axis=0), 1e-4)
    assert_close(explainer.shap_interaction_values(rows).sum(axis=2), values)


def test_the_number_of_terms_does_not_grow_with_the_background():
    model, counts = CASES["probability"][0](), []
    for size in (1000, 30_000):
        (explainer := TreeExplainer(model, np.resize(X, (size, 4)), "probability", device="cpu"))(X[:1])
        counts.append(len(sections_of(explainer)))
    assert max(counts) <= min(counts) + 1 <= 10
