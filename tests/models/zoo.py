"""Tiny fitted models of every kind, each with rows and its library's own predictions.

    @pytest.mark.parametrize("name", ZOO)
    def test_something(name):
        case = ZOO[name]()  # built once in a process, so do not change it; skips if the library is too old

Every model has four features, so that brute force is cheap.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn import ensemble, tree

ZOO = {}


@dataclass(frozen=True)
class Case:
    model: Any
    X: Any  # a few hundred rows
    raw: Callable  # (rows,) or (rows, outputs): what the values and the base value add up to
    prediction: Callable | None = None  # the raw output through the link; None if there is no known link

    @property
    def rows(self):
        return self.X[:12]

    @property
    def background(self):
        return self.X[12:42]


def case(build):
    ZOO[build.__name__] = functools.cache(build)
    return ZOO[build.__name__]


def numbers(rows=300):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    return X, 2 * X[:, 0] + 3 * (X[:, 1] > -0.5) * X[:, 2] + 2 * np.prod(np.sign(X[:, 1:]), axis=1)


def with_gaps(marker=np.nan):
    X, y = numbers()
    X[::3, 0], y[::3] = marker, 9
    X[1::5, 2] = marker
    return X, y


def named():
    X, y = numbers()
    return pd.DataFrame(X, columns=["age", "net income", "height", "weight"]), y


def with_shops(labels, rows=600, gaps=True):
    """A frame whose second column is categorical."""
    X, y = numbers(rows)
    rng = np.random.default_rng(1)
    codes = rng.integers(-1 if gaps else 0, len(labels), rows)
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    frame.insert(1, "shop", pd.Categorical.from_codes(codes, labels))
    return frame, y + 4 * rng.normal(size=len(labels) + 1)[codes]


def shops(count):
    return [f"shop {i * 7 % count}" for i in range(count)]


def classes(y):
    return np.digitize(y, np.quantile(y, [0.6, 0.9]))


def counts(y):
    return np.round(40 + 3 * y).clip(1)


def two_targets(X, y):
    return np.c_[y, np.nan_to_num(X[:, 3]) - y]


def response(model):
    """The prediction, and of two complementary probabilities the second."""
    if not hasattr(model, "predict_proba"):
        return model.predict
    return lambda X: p[:, 1] if (p := model.predict_proba(X)).shape[1] == 2 else p


def xgb(X, y, kind=xgboost.XGBRegressor, fit=None, **options):
    model = kind(**{"n_estimators": 6, "max_depth": 4, "n_jobs": 1, **options}).fit(X, y, **fit or {})
    return Case(model, X, functools.partial(model.predict, output_margin=True), response(model))


def xgb_booster(booster, X):
    def predict(rows, **options):
        return booster.predict(xgboost.DMatrix(rows, enable_categorical=True), **options)

    return Case(booster, X, functools.partial(predict, output_margin=True), predict)


def lgb(X, y, kind=lightgbm.LGBMRegressor, fit=None, **options):
    defaults = {"n_estimators": 6, "num_leaves": 12, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}
    model = kind(**defaults | options).fit(X, y, **fit or {})
    return Case(model, X, functools.partial(model.predict, raw_score=True), response(model))


def cat(X, y, kind=catboost.CatBoostRegressor, fit=None, **options):
    defaults = {"iterations": 6, "depth": 4, "learning_rate": 0.4, "verbose": 0, "thread_count": 1}
    model = kind(**defaults | options, allow_writing_files=False).fit(X, y, **fit or {})
    return Case(model, X, functools.partial(model.predict, prediction_type="RawFormulaVal"), response(model))


def skl(X, y, kind, **options):
    if not options.keys() <= kind().get_params().keys():
        pytest.skip("this scikit-learn has no categorical splits in such trees")
    model = kind(random_state=0, **options).fit(X, y)
    if hasattr(model, "decision_function"):
        return Case(model, X, model.decision_function, response(model))
    predict = getattr(model, "predict_proba", model.predict)
    return Case(model, X, predict, predict)


def stopping_early():
    """Training rows, and held-out rows on which later rounds do harm."""
    X, y = numbers()
    return X, y, [(X, 0.5 * y)]


@case
def xgboost_regressor():
    return xgb(*named())


@case
def xgboost_binary():
    X, y = with_gaps()
    return xgb(X, y > 2, xgboost.XGBClassifier)


@case
def xgboost_multiclass():
    X, y = numbers()
    return xgb(X, classes(y), xgboost.XGBClassifier, n_estimators=3)


@case
def xgboost_softmax_labels():
    X, y = numbers()
    return xgb(X, classes(y), xgboost.XGBClassifier, n_estimators=2, objective="multi:softmax")


@case
def xgboost_poisson():
    X, y = numbers()
    return xgb(X, counts(y), objective="count:poisson")


@case
def xgboost_on_thresholds():
    X, y = numbers()
    return xgb(np.round(2 * X), y)


@case
def xgboost_missing_marker():
    return xgb(*with_gaps(-999), missing=-999)


@case
def xgboost_dart():
    return xgb(*numbers(), booster="dart", rate_drop=0.5, one_drop=1)


@case
def xgboost_two_targets():
    X, y = numbers()
    return xgb(X, two_targets(X, y))


@case
def xgboost_vector_leaves():
    pytest.importorskip("xgboost", "3.2")
    X, y = numbers()
    return xgb(X, two_targets(X, y), multi_strategy="multi_output_tree")


@case
def xgboost_forest_classes():
    X, y = numbers()
    return xgb(X, classes(y), xgboost.XGBRFClassifier, n_estimators=3)


@case
def xgboost_pruned():
    return xgb(*numbers(), tree_method="exact", gamma=30, max_depth=6)


@case
def xgboost_no_splits():
    X, y = numbers()
    return xgb(X, y + 5, gamma=1e9)


@case
def xgboost_categories():
    built = xgb(*with_shops(shops(12)), enable_categorical=True)
    reordered = built.X["shop"].cat.reorder_categories(shops(12)[::-1])
    return Case(built.model, built.X.assign(shop=reordered), built.raw, built.prediction)


@case
def xgboost_integer_labels():
    return xgb(*with_shops([30, 10, 20]), enable_categorical=True)


@case
def xgboost_sparse():
    X, y = numbers()
    return xgb(scipy.sparse.csr_matrix(np.where(abs(X) < 0.6, 0, X)), y)


@case
def xgboost_stopped_early():
    X, y, held_out = stopping_early()
    return xgb(X, y, fit={"eval_set": held_out, "verbose": False}, n_estimators=20, early_stopping_rounds=2)


@case
def xgboost_booster_stopped_early():
    built = xgboost_stopped_early()
    return xgb_booster(built.model.get_booster(), built.X)


@case
def lightgbm_regressor():
    return lgb(*named())


@case
def lightgbm_binary():
    X, y = with_gaps()
    return lgb(X, np.where(y > 2, "yes", "no"), lightgbm.LGBMClassifier, sigmoid=0.7)


@case
def lightgbm_multiclass():
    X, y = numbers()
    return lgb(X, classes(y), lightgbm.LGBMClassifier, n_estimators=3)


@case
def lightgbm_poisson():
    X, y = numbers()
    return lgb(X, counts(y), objective="poisson")


@case
def lightgbm_nan_unseen_in_training():
    built = lgb(*numbers())
    return Case(built.model, with_gaps()[0], built.raw, built.prediction)


@case
def lightgbm_zero_as_missing():
    return lgb(*with_gaps(0), zero_as_missing=True)


@case
def lightgbm_dart():
    return lgb(*numbers(), boosting_type="dart", drop_rate=0.5, skip_drop=0)


@case
def lightgbm_forest_mode():
    built = lgb(*numbers(), boosting_type="rf", subsample=0.7, subsample_freq=1)
    return Case(built.model, built.X, built.model.predict, built.model.predict)


@case
def lightgbm_200_levels():
    options = {"min_data_per_group": 1, "cat_smooth": 1, "max_cat_threshold": 128}
    return lgb(*with_shops(shops(200), rows=2000), **options)


@case
def lightgbm_integer_labels():
    return lgb(*with_shops([30, 10, 20, 0, 1]), min_data_per_group=1)


@case
def lightgbm_sparse():
    X, y = numbers()
    return lgb(scipy.sparse.csr_matrix(np.where(abs(X) < 0.6, 0, X)), y)


@case
def lightgbm_no_splits():
    X, y = numbers()
    return lgb(X, y + 5, min_child_samples=1000)


@case
def lightgbm_booster_stopped_early():
    X, y, [held_out] = stopping_early()
    booster = lightgbm.train(
        {"learning_rate": 0.3, "num_leaves": 12, "verbose": -1, "num_threads": 1, "early_stopping_round": 2},
        lightgbm.Dataset(X, y),
        valid_sets=[lightgbm.Dataset(*held_out)],
        keep_training_booster=True,
    )
    return Case(booster, X, booster.predict, booster.predict)


@case
def catboost_regressor():
    return cat(*named())


@case
def catboost_binary():
    X, y = with_gaps()
    return cat(X, np.where(y > 2, "yes", "no"), catboost.CatBoostClassifier)


@case
def catboost_nan_is_largest():
    return cat(*with_gaps(), nan_mode="Max")


@case
def catboost_multiclass():
    X, y = numbers()
    return cat(X, classes(y), catboost.CatBoostClassifier)


@case
def catboost_poisson():
    X, y = numbers()
    return cat(X, counts(y) / 40, loss_function="Poisson")


@case
def catboost_scaled_two_targets():
    X, y = numbers()
    built = cat(X, two_targets(X, y), loss_function="MultiRMSE")
    built.model.set_scale_and_bias(0.3, [1.0, -2.0])
    return built


@case
def catboost_lossguide():
    return cat(*with_gaps(), grow_policy="Lossguide", max_leaves=9, depth=6)


@case
def catboost_one_hot():
    return cat(*with_shops(shops(6), gaps=False), cat_features=["shop"], one_hot_max_size=6)


@case
def catboost_depthwise_one_hot_classes():
    X, y = with_shops([30, 10, 20, -1], gaps=False)
    options = {"cat_features": ["shop"], "one_hot_max_size": 4, "grow_policy": "Depthwise"}
    return cat(X, classes(y), catboost.CatBoostClassifier, **options)


@case
def sklearn_tree():
    return skl(*with_gaps(), tree.DecisionTreeRegressor, max_depth=6)


@case
def sklearn_tree_categories():
    return skl(*with_shops(shops(8)), tree.DecisionTreeRegressor, max_depth=5, categorical_features=[1])


@case
def sklearn_extra_trees_categories():
    options = {"n_estimators": 3, "max_depth": 5, "categorical_features": [1]}
    return skl(*with_shops(shops(40)), ensemble.ExtraTreesRegressor, **options)


@case
def sklearn_forest():
    return skl(*named(), ensemble.RandomForestRegressor, n_estimators=4, max_depth=5)


@case
def sklearn_forest_binary():
    X, y = with_gaps()
    return skl(X, y > 2, ensemble.RandomForestClassifier, n_estimators=4, max_depth=5)


@case
def sklearn_forest_unpruned_classes():
    X, y = numbers()
    return skl(X, classes(y), ensemble.RandomForestClassifier, n_estimators=3, class_weight="balanced")


@case
def sklearn_extra_trees_two_targets():
    X, y = with_gaps()
    return skl(X, two_targets(X, y), ensemble.ExtraTreesRegressor, n_estimators=3, max_depth=5)


@case
def sklearn_forest_two_labels():
    X, y = numbers()
    built = skl(X, np.c_[y > 0, classes(y)], ensemble.RandomForestClassifier, n_estimators=3, max_depth=4)

    def predict(rows):
        return np.hstack(built.raw(rows))

    return Case(built.model, X, predict, predict)


@case
def sklearn_boosting():
    return skl(*named(), ensemble.GradientBoostingRegressor, n_estimators=5, loss="huber")


@case
def sklearn_boosting_exponential():
    X, y = numbers()
    return skl(X, y > 2, ensemble.GradientBoostingClassifier, n_estimators=5, loss="exponential")


@case
def sklearn_boosting_classes():
    X, y = numbers()
    return skl(X, classes(y), ensemble.GradientBoostingClassifier, n_estimators=3)


@case
def sklearn_histogram_binary():
    X, y = with_gaps()
    return skl(X, y > 2, ensemble.HistGradientBoostingClassifier, max_iter=5)


@case
def sklearn_histogram_classes():
    X, y = numbers()
    return skl(X, classes(y), ensemble.HistGradientBoostingClassifier, max_iter=3)


@case
def sklearn_histogram_poisson():
    X, y = numbers()
    built = skl(X, counts(y), ensemble.HistGradientBoostingRegressor, max_iter=5, loss="poisson")
    return Case(built.model, X, lambda rows: np.log(built.raw(rows)), built.raw)


@case
def sklearn_histogram_categories():
    return skl(*with_shops(shops(12)), ensemble.HistGradientBoostingRegressor, max_iter=5)


@case
def sklearn_histogram_labels_in_array():
    X, y = with_shops([30, 10, 20, 0, 1])
    options = {"max_iter": 5, "categorical_features": [1]}
    return skl(X.astype(float).to_numpy(), y, ensemble.HistGradientBoostingRegressor, **options)


@case
def sklearn_isolation():
    X, _ = with_gaps()
    model = ensemble.IsolationForest(n_estimators=4, max_samples=32, max_features=3, random_state=0).fit(X)
    usual_length = 2 * (np.log(31) + np.euler_gamma) - 2 * 31 / 32  # c(32) of Liu, Ting and Zhou
    return Case(
        model,
        X,
        lambda rows: -np.log2(-model.score_samples(rows)) * usual_length,
        lambda rows: -model.score_samples(rows),
    )
