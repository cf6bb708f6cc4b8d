"""One explainer for each method."""
