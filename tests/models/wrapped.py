"""Wrappers as people deploy them, on one small table. Each is fitted once."""

import functools

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import calibration, compose, ensemble, feature_selection, multiclass, multioutput, pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(400, 4)), columns=["age", "debt", "net income", "tenure"])
Y = (3 * X.age + 2 * (X.debt > 0) * X["net income"] + X.tenure + _rng.normal(size=len(X))).to_numpy()
SHOPS = X.assign(tenure=pd.Categorical(pd.qcut(X.tenure, 5, labels=list("vwxyz")), ordered=False))
GAPS = X.mask(_rng.random(X.shape) < 0.1)
TWO, THREE = np.where(Y > 0, "late", "early"), np.digitize(Y, [-2, 2])


def xgb(kind=xgboost.XGBRegressor, **options):
    return kind(n_estimators=6, max_depth=3, n_jobs=1, **options)


def lgb(kind=lightgbm.LGBMRegressor, **options):
    return kind(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1, **options)


def cat(kind=catboost.CatBoostRegressor, **options):
    return kind(iterations=12, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **options)


def vote(kind, *members, **options):
    return kind([(f"m{k}", member) for k, member in enumerate(members)], **options)


XGB, LGB = xgb(xgboost.XGBClassifier), lgb(lightgbm.LGBMClassifier)
GBM, RF = ensemble.GradientBoostingClassifier(n_estimators=6), ensemble.RandomForestClassifier(3, max_depth=4)
TREE, STUMP = DecisionTreeRegressor(max_depth=4), DecisionTreeClassifier(max_depth=2)
ENCODE = compose.make_column_transformer((OneHotEncoder(), ["tenure"]), remainder=StandardScaler())
Calibrated = functools.partial(calibration.CalibratedClassifierCV, cv=2)


def search(model):
    return GridSearchCV(model, {}, cv=2)


# Each: the model, its rows and its target. In the first table the prediction is a plain sum of trees.
SUMS = {
    "search": (search(xgb()), GAPS, Y),
    "search of categories": (search(lgb()), SHOPS, Y),
    "search of a Pipeline": (search(pipeline.make_pipeline(ENCODE, xgb())), SHOPS, Y),
    "threshold": (TunedThresholdClassifierCV(RF, cv=2), X, TWO),
    "RFE": (feature_selection.RFE(xgb(), n_features_to_select=2), X, Y),
    "vote": (
        vote(ensemble.VotingRegressor, xgb(), "drop", lgb(), TREE, cat(), weights=[1, 9, 2, 3, 0.5]),
        GAPS,
        Y,
    ),
    "vote on categories": (
        vote(
            ensemble.VotingRegressor,
            xgb(enable_categorical=True),
            lgb(),
            pipeline.make_pipeline(ENCODE, TREE),
        ),
        SHOPS,
        Y,
    ),
    "vote of two missing values": (vote(ensemble.VotingRegressor, xgb(missing=0.0), xgb()), X.round(), Y),
    "vote of forests": (vote(ensemble.VotingClassifier, RF, STUMP, voting="soft", weights=[2, 1]), X, THREE),
    "stack": (vote(ensemble.StackingRegressor, xgb(), TREE, final_estimator=Ridge(), cv=2), X, Y),
    "bag": (ensemble.BaggingRegressor(TREE, 5, max_features=3, bootstrap_features=True), X, Y),
    "bag of classifiers": (ensemble.BaggingClassifier(STUMP, 5, max_features=2), X, TWO),
    "bag of Pipelines": (
        ensemble.BaggingRegressor(pipeline.make_pipeline(MinMaxScaler(), lgb()), 2, max_features=3),
        X,
        Y,
    ),
    "targets": (multioutput.MultiOutputRegressor(lgb()), X, np.c_[Y, X.debt]),
    "scaled target": (compose.TransformedTargetRegressor(xgb(), transformer=MinMaxScaler()), X, Y + 50),
    "nested": (
        pipeline.make_pipeline(
            StandardScaler(),
            search(vote(ensemble.VotingRegressor, ensemble.BaggingRegressor(TREE, 2), lgb())),
        ),
        X,
        Y,
    ),
}
LINKED = {
    "search of a classifier": (search(XGB), X, THREE),
    "search of counts": (search(lgb(objective="poisson")), X, np.exp(Y / 4)),
    "fixed threshold": (FixedThresholdClassifier(GBM, threshold=0.3), X, TWO),
    "AdaBoost": (ensemble.AdaBoostClassifier(STUMP, n_estimators=6), X, TWO),
    "AdaBoost of classes": (ensemble.AdaBoostClassifier(STUMP, n_estimators=6), X, THREE),
    "stack of forests": (vote(ensemble.StackingClassifier, RF, STUMP, cv=2), X, THREE),
    "stack of margins": (
        vote(ensemble.StackingClassifier, GBM, GBM, stack_method="decision_function", cv=2),
        X,
        TWO,
    ),
    "stack of probabilities": (vote(ensemble.StackingClassifier, XGB, RF, cv=2), X, TWO),
    "stack of two libraries": (vote(ensemble.StackingClassifier, XGB, LGB, cv=2), X, THREE),
    "soft vote": (vote(ensemble.VotingClassifier, XGB, LGB, RF, voting="soft", weights=[3, 2, 1]), X, TWO),
    "soft vote of classes": (vote(ensemble.VotingClassifier, XGB, RF, voting="soft"), X, THREE),
    "bag of boosters": (ensemble.BaggingClassifier(GBM, 2, max_features=3), X, TWO),
    "each class": (multiclass.OneVsRestClassifier(GBM), X, THREE),
    "each label": (multiclass.OneVsRestClassifier(XGB), X, np.c_[Y > 0, X.debt > 0].astype(int)),
    "sigmoid": (Calibrated(XGB), GAPS, (Y > 0).astype(int)),
    "sigmoid of margins": (Calibrated(GBM, ensemble=False), X, TWO),
    "sigmoid of a forest": (Calibrated(RF), X, TWO),
    "sigmoid of classes": (Calibrated(GBM), X, THREE),
    "sigmoid of Pipelines": (Calibrated(pipeline.make_pipeline(ENCODE, LGB)), SHOPS, TWO),
    "sigmoid of extreme margins": (
        Calibrated(xgb(xgboost.XGBClassifier, learning_rate=3.0, min_child_weight=0, reg_lambda=0.01)),
        X,
        (X.age > 0).astype(int),
    ),
    "isotonic": (Calibrated(LGB, method="isotonic"), X, TWO),
    "isotonic of classes": (Calibrated(XGB, method="isotonic"), X, THREE),
}
if hasattr(calibration, "_TemperatureScaling"):
    LINKED["temperature"] = (Calibrated(GBM, method="temperature"), X, TWO)
    LINKED["temperature of probabilities"] = (Calibrated(XGB, method="temperature"), X, THREE)
    LINKED["temperature of a forest"] = (Calibrated(RF, method="temperature"), X, TWO)


class Clipped(GridSearchCV):
    def predict(self, X):
        return super().predict(X).clip(-1, 1)


_LOG = FunctionTransformer(np.log, np.exp)
NOT_SUMS = {
    "weighted median": (ensemble.AdaBoostRegressor(TREE, n_estimators=5), X, Y),
    "logged target": (compose.TransformedTargetRegressor(xgb(), transformer=_LOG), X, Y + 50),
    "chain": (multioutput.RegressorChain(xgb()), X, np.c_[Y, X.debt]),
    "hard vote": (vote(ensemble.VotingClassifier, RF, STUMP, XGB), X, THREE),
    "stack under trees": (vote(ensemble.StackingRegressor, xgb(), TREE, final_estimator=TREE, cv=2), X, Y),
    "stack that passes through": (vote(ensemble.StackingRegressor, xgb(), passthrough=True, cv=2), X, Y),
    "vote with a linear member": (vote(ensemble.VotingRegressor, xgb(), Ridge()), X, Y),
    "AdaBoost of boosters": (ensemble.AdaBoostClassifier(GBM, n_estimators=2), X, TWO),
    "subclass": (Clipped(xgb(), {}, cv=2), X, Y),
    "one against one": (multiclass.OneVsOneClassifier(GBM), X, THREE),
}
LINEAR = {
    "scorecard": (pipeline.make_pipeline(ENCODE, LogisticRegression()), SHOPS, THREE),
    "search": (search(pipeline.make_pipeline(ENCODE, Ridge())), SHOPS, Y),
    "RFE": (feature_selection.RFE(Ridge(), n_features_to_select=2), X, Y),
}


@functools.cache
def fitted(name, linear=False):
    """The model, some rows and a background."""
    model, rows, target = (LINEAR if linear else SUMS | LINKED | NOT_SUMS)[name]
    np.random.seed(0)
    return clone(model).fit(rows, target), rows[:4], rows[10:22]


def prediction_of(model):
    return next(
        getattr(model, name)
        for name in ("predict_proba", "decision_function", "predict")
        if hasattr(model, name)
    )
