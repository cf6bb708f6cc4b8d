"""One explainer for each method, and the choice among them."""
