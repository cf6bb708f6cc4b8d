"""shap's names for the values of `link`."""

identity, logit = "identity", "logit"
