"""How a classifier's outputs name the class that it predicts."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gpushap.coalitions.engine import Engine
from gpushap.coalitions.forests import ForestEvaluator
from gpushap.coalitions.networks import NetworkEvaluator
from gpushap.errors import InputError
from gpushap.models.mlp import is_mlp
from gpushap.models.shells import core_of
from gpushap.models.unwrapping import final_model
from gpushap.runtime.arrays import module_of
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
    if not _predicts_one_class(owner, method, engine):
        raise InputError(
            f"an anchor explains a predicted class, but this {type(owner).__name__} predicts numbers or "
            f"several labels: {_ADVICE}, such as lambda X: model.predict(X) > 0"
        )
    if engine.n_outputs > 1:
        return Verdict("scores", classes or engine.output_names)
    if isinstance(evaluator, ForestEvaluator | NetworkEvaluator):
        return Verdict("margin" if evaluator.head.link.function == "identity" else "probability", classes)
    has_scores = hasattr(owner, "decision_function") or hasattr(owner, "predict_proba")
    if method == "decision_function" or (method is None and classes is not None and has_scores):
        return Verdict("margin", classes)
    is_label = classes is not None and method != "predict_proba"
    return Verdict("probability" if not is_label and _could_be("probability", outputs) else "label", None)


def _predicts_one_class(owner: Any, method: str | None, engine: Engine) -> bool:
    """A plain function is taken at its word."""
    evaluator, classes, n_outputs = engine.evaluator, engine.classes, engine.n_outputs
    if classes is not None and n_outputs > 1 and len(classes) != n_outputs:
        return False
    if getattr(core_of(owner), "multilabel_", False):
        return False
    if isinstance(evaluator, ForestEvaluator | NetworkEvaluator):
        link = (evaluator.forest if isinstance(evaluator, ForestEvaluator) else evaluator.network).link
        function = link and link.function
        if function == "logistic" and n_outputs > 1 and not evaluator.head.both_classes:
            return len(classes or ()) > 2 and not is_mlp(owner)  # each class against the rest
        return classes is not None or function in ("logistic", "softmax")
    if classes is None:
        return not hasattr(owner, "fit")
    last = final_model(owner)
    is_multilabel = is_mlp(last) and last.out_activation_ == "logistic" and last.n_outputs_ > 1
    return not is_multilabel and (n_outputs == 1 or method != "predict")


def _could_be(reading: str, outputs: AnyArray) -> bool:
    if reading == "probability":
        return bool(((outputs >= 0) & (outputs <= 1)).all())
    return bool((module_of(outputs).floor(outputs) == outputs).all())
