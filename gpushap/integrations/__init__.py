"""Serves other libraries. Their quirks stay in this package, and each module imports only its own library."""
