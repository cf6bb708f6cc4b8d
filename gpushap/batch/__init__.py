"""The resumable job that fills a result folder, here or on a cluster, and lazy frames."""
