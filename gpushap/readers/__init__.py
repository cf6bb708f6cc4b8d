"""CSV and Parquet files, read a part at a time as a model's features."""
