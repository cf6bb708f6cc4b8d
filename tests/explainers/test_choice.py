import pickle

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap import InputError, ModelError
from gpushap.explainers.choice import make_explainer
from tests.coalitions.models import data, three_way
from tests.oracles import assert_close, interaction_values, marginal_worth, shapley_values

ROWS, X = data(5, n_background=120)
Y = three_way(X)
TABLE = pd.DataFrame(
    {
        "a": X[:, 0],
        "town": np.array(list("pqrs"))[np.digitize(X[:, 1], [-1, 0, 1])],
        "c": X[:, 2],
        "d": X[:, 3],
    }
)
TABLE.loc[::7, "c"] = np.nan


def test_the_best_exact_method_is_chosen_and_recorded():
    tree, ridge = DecisionTreeRegressor(random_state=0).fit(X, Y), Ridge().fit(X, Y)
    boosted = GradientBoostingClassifier(n_estimators=9, random_state=0).fit(X, np.median(Y) < Y)
    logistic = LogisticRegression().fit(X, Y > 0)
    assert gpushap.explain(tree, ROWS, seed=1).method == "tree"
    for model, options, method, oracle in [
        (tree, {}, "tree_interventional", tree.predict),
        (tree.predict, {}, "tree_interventional", tree.predict),
        (tree, {"method": "kernel"}, "kernel", tree.predict),
        (boosted, {"method": "exact"}, "exact", boosted.decision_function),
        (boosted.predict_proba, {}, "exact", boosted.predict_proba),
        (ridge.predict, {}, "linear", ridge.predict),
        (logistic, {}, "linear", logistic.decision_function),
        (logistic, {"model_output": "probability"}, "exact", lambda X: logistic.predict_proba(X)[:, 1]),
        (three_way, {"tolerance": 0.1}, "exact", three_way),
        (three_way, {"nsamples": 100}, "kernel", three_way),
    ]:
        result = gpushap.explain(model, ROWS, X[:4], **options)
        assert result.method == method
        assert_close(result.values, shapley_values(marginal_worth(oracle, ROWS, X[:4])))


def test_many_players_are_sampled_unless_groups_or_interactions_say_otherwise():
    rows, background = data(13, n_rows=1, n_background=1)
    assert gpushap.explain(three_way, rows, background).method == "kernel"
    assert gpushap.explain(three_way, rows, background, groups=[[0, 1]]).method == "exact"
    assert gpushap.explain(three_way, rows, background, interactions=True).shape == (1, 13, 13)


@pytest.mark.parametrize(
    ("model", "background", "options", "cause"),
    [
        (three_way, None, {}, "three_way can be explained only against a background"),
        (three_way, X, {"method": "deep"}, "method must be one of"),
        (three_way, X, {"nsample": 9}, "does not take 'nsample'"),
        (
            three_way,
            X,
            {"method": "kernel", "interactions": True},
            "KernelExplainer does not take 'interactions'",
        ),
        (three_way, X, {"method": "exact", "tolerance": 1}, "ExactExplainer does not take 'tolerance'"),
        (three_way, X, {"y": Y}, "does not take 'y'"),
    ],
)
def test_an_option_is_never_ignored(model, background, options, cause):
    with pytest.raises(InputError, match=cause):
        gpushap.explain(model, ROWS, background, **options)


def encoded(numeric, **options):
    return make_column_transformer(
        (preprocessing.OneHotEncoder(drop="first"), ["town"]), (numeric, ["c", "a"]), **options
    )


def imputed(*steps):
    return make_pipeline(SimpleImputer(add_indicator=True), *steps)


TRACEABLE = {
    "dropped column": lambda: [encoded(imputed(preprocessing.StandardScaler()))],
    "sparse": lambda: [encoded(imputed(), remainder="passthrough", sparse_threshold=1)],
    "selected": lambda: [encoded(imputed(), remainder="passthrough"), "passthrough", SelectKBest(k=4)],
    "union": lambda: [
        encoded(
            imputed(make_union(preprocessing.SplineTransformer(), preprocessing.FunctionTransformer(np.sin)))
        )
    ],
    "pandas": lambda: [
        make_column_transformer(
            (preprocessing.OrdinalEncoder(), ["town"]),
            (preprocessing.PolynomialFeatures(), ["d"]),
            (imputed(), ["a", "c"]),
        ).set_output(transform="pandas")
    ],
}


@pytest.mark.parametrize("steps", TRACEABLE)
def test_a_pipeline_of_trees_is_explained_exactly_in_its_input_columns(steps):
    model = make_pipeline(*TRACEABLE[steps](), xgboost.XGBClassifier(n_estimators=5, n_jobs=1)).fit(
        TABLE, Y > 0.3
    )
    rows, background = TABLE[:3], TABLE[5:11]
    worth = marginal_worth(lambda X: model.predict(X, output_margin=True), rows, background)
    explainer = pickle.loads(pickle.dumps(make_explainer(model, background)))
    result = explainer(rows.iloc[:, ::-1], interactions=[("town", "a"), ("d", "a")])
    assert (result.method, result.feature_names) == ("tree_interventional", ["d", "c", "town", "a"])
    assert_close(result.values, shapley_values(worth)[:, ::-1])
    assert_close(explainer.shap_interaction_values(rows), interaction_values(worth))
    assert_close(result.pair_values, explainer.shap_interaction_values(rows)[:, [1, 3], 0])
    assert set(explainer(rows, interactions=1).pairs[0]) < set(TABLE)
    assert_close(gpushap.explain(model, rows, background, "exact").values, shapley_values(worth))
    alone = gpushap.explain(model, rows.iloc[0])
    assert alone.method == "tree"
    assert_close(alone.values.sum() + alone.base_values, worth[0, -1])


def test_a_pipelines_probabilities_keep_their_classes(device):
    forest = RandomForestClassifier(3, max_depth=3, random_state=0)
    model = make_pipeline(encoded(imputed()), forest).fit(TABLE, np.where(Y > 0.3, "yes", "no"))
    result = gpushap.explain(model.predict_proba, TABLE[:2], TABLE[2:6], device=device, groups=[["a", "c"]])
    assert (result.method, result.output_names) == ("tree_interventional", ["no", "yes"])
    worth = marginal_worth(model.predict_proba, TABLE[:2], TABLE[2:6], player_of_column=[0, 1, 0, 2])
    assert_close(result.values, shapley_values(worth))


@pytest.mark.parametrize(
    "numeric",
    [
        imputed(PCA()),
        imputed(preprocessing.Normalizer()),
        imputed(preprocessing.FunctionTransformer(np.fliplr)),
        KNNImputer(),
    ],
)
def test_a_pipeline_that_mixes_columns_goes_to_the_coalition_engine(numeric):
    model = make_pipeline(encoded(numeric), DecisionTreeRegressor(max_depth=5)).fit(TABLE, Y)
    result = gpushap.explain(model, TABLE[:2], TABLE[2:6])
    assert result.method == "exact"
    assert_close(result.values, shapley_values(marginal_worth(model.predict, TABLE[:2], TABLE[2:6])))
    with pytest.raises(ModelError, match=r"one column from several.*Pass a background"):
        gpushap.explain(model, TABLE[:2])


@pytest.mark.parametrize("labels", [Y > 0.3, np.digitize(Y, [0, 1])], ids=["two", "three"])
def test_catboost_with_target_statistics_takes_the_tree_engine(labels):
    options = {"one_hot_max_size": 1, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostClassifier(20, depth=3, cat_features=["town"], **options).fit(TABLE, labels)

    def raw(X):
        return model.predict(X, prediction_type="RawFormulaVal")

    own = gpushap.explain(model, TABLE[:3].iloc[:, ::-1])
    assert (own.method, own.feature_names) == ("tree", ["d", "c", "town", "a"])
    assert_close(own.values.sum(axis=1) + own.base_values, raw(TABLE[:3]))
    theirs = model.get_feature_importance(catboost.Pool(TABLE[:3], cat_features=["town"]), type="ShapValues")
    assert_close(own.values, np.moveaxis(theirs[..., 3::-1], -1, 1))
    assert gpushap.explain(model, TABLE[:0]).shape == (0, *own.shape[1:])
    against = gpushap.explain(model, TABLE[:3].iloc[:, ::-1], TABLE[3:7].iloc[:, ::-1])
    assert_close(against.values, shapley_values(marginal_worth(raw, TABLE[:3], TABLE[3:7]))[:, ::-1])


def test_a_dask_frame_gives_a_lazy_frame_with_the_same_values():
    dask = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(X[:10], columns=list("abcde"))

    def explain(rows):
        return gpushap.explain(lambda X: three_way(X.to_numpy()), rows, frame[:3], "permutation")

    lazy = explain(dask.from_pandas(frame, npartitions=3)).compute(scheduler="synchronous")
    whole = explain(frame).to_frame()
    shared = [name for name in whole if name in lazy]
    assert len(shared) > 5
    assert (lazy[shared].to_numpy() == whole[shared].to_numpy()).all()
