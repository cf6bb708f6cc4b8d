"""Spark's own models, held to brute force through their `transform`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyspark.ml import Pipeline, PipelineModel, classification, regression
from pyspark.ml.feature import StandardScaler, StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions
from scipy.special import expit
from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor

import gpushap
from gpushap import InputError, ModelError
from gpushap.models.spark import trees
from tests.batch import shop
from tests.oracles import all_coalitions, shapley_values
from tests.spark.cluster import collected, frame_of

TABLE = shop.table(300).astype({"region": object})
TARGET = shop.target(shop.table(300))
TABLE = TABLE.assign(
    label=TARGET, two=(TARGET.median() < TARGET) * 1.0, three=pd.qcut(TARGET, 3, labels=False)
)
TABLE = TABLE.assign(age=TABLE.age.fillna(0), weight=np.arange(300) % 3 + 0.5, visits=TARGET.abs().round())
ROWS = TABLE[:6].assign(
    region=["EU", "NA", None, "Mars", "rare", "South, East"], age=[0, 30, 20, np.nan, 39, 80]
)
SLOTS = ["unit price", "count", "code", "age"]
MODELS = {
    "tree": lambda: regression.DecisionTreeRegressor(weightCol="weight"),
    "forest": lambda: regression.RandomForestRegressor(numTrees=3),
    "boosted": lambda: regression.GBTRegressor(maxIter=2, maxDepth=3),
    "tree, classes": lambda: classification.DecisionTreeClassifier(labelCol="three"),
    "forest, classes": lambda: classification.RandomForestClassifier(labelCol="two", numTrees=3),
    "boosted, classes": lambda: classification.GBTClassifier(labelCol="two", maxIter=2, maxDepth=3),
    "xgboost, 0 is missing": lambda: SparkXGBRegressor(n_estimators=3, missing=0.0),
    "xgboost, counts": lambda: SparkXGBRegressor(
        n_estimators=3, objective="count:poisson", label_col="visits"
    ),
    "xgboost, classes": lambda: SparkXGBClassifier(n_estimators=3, label_col="three"),
}


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, TABLE, 1).cache()


def fitted(frame, *last, invalid="keep"):
    indexer = StringIndexer(inputCol="region", outputCol="code", handleInvalid=invalid)
    assembler = VectorAssembler(inputCols=SLOTS, outputCol="features", handleInvalid=invalid)
    return Pipeline(stages=[indexer, assembler, *last]).fit(frame)


@pytest.fixture(scope="module")
def single_tree(frame):
    return fitted(frame, MODELS["tree"]())


def outputs(spark, model, table):
    found = model.transform(frame_of(spark, table.assign(id=range(len(table))), 1)).orderBy("id")
    column = vector_to_array("probability") if "probability" in found.columns else "prediction"
    return np.array(found.select(column).collect()).reshape(len(table), -1)


@pytest.mark.parametrize("name", MODELS)
def test_values_match_brute_force_through_transform(name, spark, frame):
    model, background = fitted(frame, MODELS[name]()), TABLE[shop.FEATURES][10:13]
    mixed = [
        {column: (row if has else other)[column] for column, has in zip(shop.FEATURES, present, strict=True)}
        for _, row in ROWS.iterrows()
        for present in all_coalitions(4)
        for _, other in background.iterrows()
    ]
    worth = outputs(spark, model, pd.DataFrame(mixed)).reshape(len(ROWS), 16, 3, -1).mean(axis=2)
    lazy = gpushap.explain(
        model, frame_of(spark, ROWS), background, "exact", model_output="response", keep="id"
    )
    values = collected(lazy)[[f"shap_{name}" for name in shop.FEATURES]].to_numpy().reshape(len(ROWS), -1, 4)
    assert_allclose(
        values.swapaxes(1, 2), shapley_values(worth)[..., -values.shape[1] :], atol=1e-4, rtol=1e-4
    )


def test_path_dependent_values_follow_the_training_weights(spark, single_tree):
    e = gpushap.explain(single_tree, ROWS[shop.FEATURES])
    assert_allclose(e.base_values, np.average(TARGET, weights=TABLE.weight), rtol=1e-6)
    assert_allclose(e.values.sum(axis=1) + e.base_values, outputs(spark, single_tree, ROWS)[:, 0], atol=1e-4)


def test_a_bare_model_takes_its_vector(frame, single_tree):
    model, assembled = single_tree.stages[-1], single_tree.transform(frame).drop("prediction")
    ours, theirs = (
        collected(gpushap.explain(each, assembled, keep=["id", "age", "region"]))
        for each in (model, single_tree)
    )
    assert list(ours.filter(like="shap_")) == [f"shap_{name}" for name in SLOTS]
    assert_allclose(ours.filter(like="shap_"), theirs.filter(like="shap_"), atol=1e-5)
    vectors = gpushap.explain(model, assembled, keep="features").select("features")
    assert vectors.collect() == assembled.select("features").collect()
    longer = assembled.withColumn("features", functions.array_repeat(functions.lit(1.0), 5))
    with pytest.raises(Exception, match="does not have the model's 4 slots"):
        gpushap.explain(model, longer).collect()


def test_xgboosts_base_margin_is_read_from_its_column(spark, frame):
    model = fitted(frame, SparkXGBRegressor(n_estimators=2, base_margin_col="weight"))
    result = collected(gpushap.explain(model, frame, keep="id"))
    assert_allclose(result.prediction, outputs(spark, model, TABLE)[:, 0], atol=1e-3)


def test_xgboost_takes_columns_with_no_assembler(spark, frame):
    indexer = StringIndexer(inputCol="region", outputCol="code", handleInvalid="keep")
    trained = fitted(frame, SparkXGBClassifier(n_estimators=2, label_col="two")).stages[-1]
    trained.set(trained.features_cols, SLOTS)  # to train with these would need a GPU
    model = PipelineModel([indexer.fit(frame), trained])
    e = gpushap.explain(model, ROWS[shop.FEATURES])
    assert_allclose(expit(e.values.sum(axis=1) + e.base_values), outputs(spark, model, ROWS)[:, 1], atol=1e-5)


def test_what_the_pipeline_refuses_is_refused(frame):
    model = fitted(frame.dropna(), MODELS["tree"](), invalid="error")
    for cells, message in (({"region": "Mars"}, "'Mars' is not one of"), ({"age": np.nan}, "missing")):
        with pytest.raises(InputError, match=message):
            gpushap.explain(model, ROWS[shop.FEATURES][:1].assign(**cells))


def test_other_stages_and_models_are_refused_by_name(frame):
    scaler = StandardScaler(inputCol="features", outputCol="scaled")
    with pytest.raises(ModelError, match="through a StandardScalerModel"):
        gpushap.explain(fitted(frame, scaler, regression.DecisionTreeRegressor(featuresCol="scaled")), frame)
    with pytest.raises(ModelError, match="fit"):
        gpushap.explain(regression.GBTRegressor(), frame)
    with pytest.raises(ModelError, match="holds no tree models"):
        gpushap.explain(fitted(frame, regression.LinearRegression()), frame)


def test_a_misread_tree_is_caught_by_transform(single_tree, monkeypatch):
    read = trees._tree
    monkeypatch.setattr(trees, "_tree", lambda nodes, weight, votes: read(nodes, 1.01 * weight, votes))
    with pytest.raises(ModelError, match="do not give its own predictions"):
        gpushap.TreeExplainer(single_tree)
