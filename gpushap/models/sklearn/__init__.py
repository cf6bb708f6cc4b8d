"""Importers of scikit-learn's tree models, one for each family."""
