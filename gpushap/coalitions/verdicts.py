"""How a classifier's outputs name the class that it predicts."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gpushap.coalitions.backend import module_of
from gpushap.coalitions.engine import Engine
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.coalitions.networks import NetworkEvaluator
from gpushap.errors import InputError
from gpushap_kernels.arrays import AnyArray, Array

_ADVICE = "pass a classifier, or a function that returns class numbers or probabilities"


@dataclass(frozen=True)
class Verdict:
    reading: str  # of the outputs: "scores", one "margin", one "probability", or one "label"
    classes: tuple[Hashable, ...] | None

    def __call__(self, outputs: AnyArray) -> AnyArray:
        """A number for the class of each line of `outputs` (..., outputs)."""
        if self.reading == "scores":
            return outputs.argmax(axis=-1)
        only = outputs[..., 0]
        if self.reading == "margin":
            return only > 0
        if not _could_be(self.reading, only):
            raise InputError(
                f"an anchor explains a predicted class, but this model's output is none: {_ADVICE}"
            )
        return only > 0.5 if self.reading == "probability" else only

    def name(self, number: Any) -> Hashable:
        return int(number) if self.classes is None else self.classes[int(number)]


def find_verdict(model: Any, engine: Engine, outputs: Array) -> Verdict:
    """`outputs` are the model's on the background."""
    evaluator, classes = engine.evaluator, engine.classes
    method = model.__name__ if inspect.ismethod(model) else None
    owner = model.__self__ if method else model
    is_classifier, head = classes is not None or not hasattr(owner, "fit"), None
    if isinstance(evaluator, ForestEvaluator | NetworkEvaluator):
        link = (evaluator.forest if isinstance(evaluator, ForestEvaluator) else evaluator.network).link
        kind, head = link and link.function, evaluator.head
        if kind == "logistic" and engine.n_outputs > 1 and len(classes or ()) < 3 and not head.both_classes:
            raise InputError("an anchor explains one predicted class, but this model predicts several labels")
        is_classifier = classes is not None or kind in ("logistic", "softmax")
    if not is_classifier:
        raise InputError(
            f"an anchor explains a predicted class, but this {type(owner).__name__} is no classifier: "
            f"{_ADVICE}, such as lambda X: model.predict(X) > 0"
        )
    if classes is not None and len(classes) != max(engine.n_outputs, 2) and engine.n_outputs > 1:
        raise InputError(f"the model has {len(classes)} classes but {engine.n_outputs} outputs: {_ADVICE}")
    if engine.n_outputs > 1:
        return Verdict("scores", classes or engine.output_names)
    if head is not None:
        return Verdict("margin" if head.link.function == "identity" else "probability", classes)
    has_scores = hasattr(owner, "decision_function") or hasattr(owner, "predict_proba")
    if method == "decision_function" or (method is None and classes is not None and has_scores):
        return Verdict("margin", classes)
    is_label = classes is not None and method != "predict_proba"
    return Verdict("probability" if not is_label and _could_be("probability", outputs) else "label", None)


def _could_be(reading: str, outputs: AnyArray) -> bool:
    if reading == "probability":
        return bool(((outputs >= 0) & (outputs <= 1)).all())
    return bool((module_of(outputs).floor(outputs) == outputs).all())
