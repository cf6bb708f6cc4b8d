"""Real Spark on this machine's loopback."""

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyspark
from pyspark.sql import SparkSession


def two_executors(**settings):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SPARK_SCALA_VERSION="2.13")
    os.environ["SPARK_HOME"] = str(Path(pyspark.__file__).parent)
    usual = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
    }
    return SparkSession.builder.config(map=usual | settings).master("local-cluster[2,1,1024]").getOrCreate()


def frame_of(spark, table, partitions=3):
    """Categories become text, and NaN becomes null."""
    labels = dict.fromkeys(table.select_dtypes("category"), object)
    rows = pa.Table.from_pandas(table.astype(labels), preserve_index=False)
    return spark.createDataFrame(rows).repartition(partitions)


def collected(result):
    return result.toArrow().to_pandas().sort_values(["id", "row"], kind="stable", ignore_index=True)
