"""A client of the given Spark Connect server, which fails unless its frames and models are explained."""

import sys
from contextlib import ExitStack

from numpy.testing import assert_allclose
from pyspark.ml import Pipeline
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.regression import DecisionTreeRegressor, GBTRegressor
from pyspark.sql import SparkSession

import gpushap
from tests.batch import shop
from tests.spark.cluster import collected, frame_of

with ExitStack() as stack:
    spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
    stack.callback(spark.stop)
    table = shop.table(100)
    frame, X = frame_of(spark, table.assign(label=shop.target(table))), table[shop.FEATURES]
    assert "connect" in type(frame).__module__
    result, e = gpushap.explain(shop.booster(), frame, keep="id"), gpushap.explain(shop.booster(), X)
    assert_allclose(collected(result).filter(like="shap_"), shop.contributions(X)[:, :-1], atol=1e-4)
    assert_allclose(gpushap.importance(result), gpushap.importance(e))
    assert_allclose(gpushap.drift(result.where("id < '00050'"), e), gpushap.drift(e[:50], e), atol=1e-5)

    indexer = StringIndexer(inputCol="region", outputCol="code", handleInvalid="keep")
    assembler = VectorAssembler(inputCols=["unit price", "code"], outputCol="features")
    for trees in (GBTRegressor(maxIter=2), DecisionTreeRegressor()):
        model = Pipeline(stages=[indexer, assembler, trees]).fit(frame)
        expected = model.transform(frame).orderBy("id").select("prediction").toPandas().prediction
        result = collected(gpushap.explain(model, frame, frame.limit(5), keep="id"))
        assert_allclose(result.prediction, expected, atol=1e-3)
