"""Models of Spark ML and of xgboost.spark."""
