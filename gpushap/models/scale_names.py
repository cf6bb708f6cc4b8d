"""What a model's output is called, for `Explanation.scale`. "raw" is a margin of no known kind."""

from gpushap.models.forest import Forest
from gpushap.models.link import Link
from gpushap.models.mlp import Network

_MARGINS: dict[object, str] = {Link("logistic"): "log-odds", Link("softmax"): "log-odds", Link("exp"): "log"}


def raw_scale(model: Forest | Network) -> str:
    return predicted_scale(model) if model.link == Link() else _MARGINS.get(model.link, "raw")


def predicted_scale(model: Forest | Network) -> str:
    has_odds = model.link is not None and model.link.function in ("logistic", "softmax")
    # One of several targets names no classes.
    is_classifier = model.classes is not None or getattr(model, "source", "").endswith("Classifier")
    return "probability" if has_odds or is_classifier else "prediction"
