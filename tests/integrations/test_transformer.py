import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpushap import InputError
from gpushap.integrations.sklearn import ShapTransformer
from tests.integrations.samples import BACKGROUND, ROWS, TARGETS, X, estimator, fitted
from tests.oracles import assert_close, marginal_worth, shapley_values

y = TARGETS["regression"]


@parametrize_with_checks(
    [
        ShapTransformer(DecisionTreeRegressor(max_depth=3, random_state=0)),
        ShapTransformer(Ridge(), background=9),
    ]
)
def test_it_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", ["forest", "neighbours"])
def test_each_feature_and_class_has_a_named_column(library):
    labels = TARGETS["multiclass"].map({0: "low", 1: "mid", 2: "high"})
    step = ShapTransformer(estimator(library, "multiclass"), background=BACKGROUND).set_output(
        transform="pandas"
    )
    frame = step.fit(X, labels).transform(X[5:9])
    exact = shapley_values(marginal_worth(step.estimator_.predict_proba, X[5:9], BACKGROUND))
    assert frame.index.tolist() == [5, 6, 7, 8] and frame.shape == (4, 15)
    assert_close(frame["c_low"], exact[:, 2, 1], 1e-10)


def test_a_frozen_model_is_explained_by_its_trees_without_refitting():
    model = fitted("xgboost")
    step = ShapTransformer(FrozenEstimator(model)).fit(ROWS)
    assert_close(step.transform(X).sum(axis=1) + step.expected_value_, model.predict(X))


def test_a_drawn_background_follows_the_seed():
    bases = [
        ShapTransformer(Ridge(), background=9, random_state=s).fit(X, y).expected_value_ for s in (1, 1, 2)
    ]
    assert bases[0] == bases[1] != bases[2]
    assert ShapTransformer(Ridge(), background=10**6).fit(X, y).expected_value_ == pytest.approx(y.mean())


@pytest.mark.parametrize(("mixes", "method"), [(False, "tree_interventional"), (True, "exact")])
def test_a_pipeline_is_explained_in_its_own_columns(mixes, method):
    table = X.assign(c=np.where(X.c > 0, "up", "down"))
    columns = make_column_transformer((OneHotEncoder(), ["c"]), remainder=PCA(2) if mixes else "passthrough")
    pipeline = make_pipeline(columns, estimator("forest", "regression"))
    step = ShapTransformer(pipeline, background=table[100:110]).fit(table, y)
    exact = shapley_values(marginal_worth(step.estimator_.predict, table[:4], table[100:110]))
    assert_close(step.transform(table[:4]), exact, 1e-9)
    assert step.explainer_(table[:1]).method == method


def test_it_feeds_a_later_step():
    pipeline = make_pipeline(ShapTransformer(estimator("forest", "regression")), Ridge())
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.2


def test_bad_input_is_refused():
    for background in 0, 0.5, True:
        with pytest.raises(InputError, match=r"background, .* must be a whole number"):
            ShapTransformer(Ridge(), background=background).fit(X, y)
    with pytest.raises(InputError, match="only against a background"):
        ShapTransformer(Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        ShapTransformer(Ridge(), background=5).fit(X, y).transform(X[X.columns[::-1]])
