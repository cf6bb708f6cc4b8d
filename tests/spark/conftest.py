import socket

import pytest

from tests.spark.cluster import two_executors


@pytest.fixture(scope="session")
def spark():
    """It also serves Spark Connect."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": "17",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    with two_executors(**settings) as session:
        yield session
