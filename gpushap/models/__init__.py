"""Importers, one for each model library, and the neutral forms that they produce."""
