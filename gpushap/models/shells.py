"""The wrappers that hold one model and leave its output as it is, and what else a wrapper may hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushap.models.errors import unfitted
from gpushap.models.pipeline import Steps, is_pipeline, split_pipeline
from gpushap.models.stages import Stage, Subset, Transform

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_INNER = {
    **dict.fromkeys(_SEARCHES, "best_estimator_"),
    **dict.fromkeys(["RFE", "RFECV", "SelfTrainingClassifier", "RANSACRegressor"], "estimator_"),
    **dict.fromkeys(["FixedThresholdClassifier", "TunedThresholdClassifierCV"], "estimator_"),
    "FrozenEstimator": "estimator",
}
_HOLDERS = ("steps", "estimators_", "calibrated_classifiers_", "best_estimator_", "estimator_", "regressor_")


def kind_of(model: object) -> str | None:
    """The name of one of scikit-learn's own classes. A subclass, which may predict otherwise, has none."""
    library, name = type(model).__module__.partition(".")[0], type(model).__name__
    return name if library == "sklearn" or (library, name) == ("imblearn", "Pipeline") else None


def is_shell(model: object) -> bool:
    return kind_of(model) in (*_INNER, "Pipeline")


def core_of(model: Any) -> Any:
    """The model beneath the shells."""
    while is_shell(model):
        model = _inner(model)
    return model


def stages_of(model: Any) -> tuple[Stage, ...]:
    """What the shells do to a table. Raises `NotAForest` if they may mix its columns."""
    stages: list[Stage] = []
    while is_shell(model):
        inner = _inner(model)
        if kind_of(model) == "Pipeline" and (steps := _steps(model)).steps:
            stages.append(Transform.of(steps))
        elif kind_of(model) in ("RFE", "RFECV"):
            stages.append(Subset(len(model.support_), np.flatnonzero(model.support_)))
        model = inner
    return tuple(stages)


def _inner(model: Any) -> Any:
    if is_pipeline(model):
        return split_pipeline(model)[1]
    if kind_of(model) == "Pipeline":
        return model.steps[-1][1]
    name = (
        "estimator"
        if kind_of(model) == "FixedThresholdClassifier" and "estimator_" not in vars(model)
        else None
    )
    if (inner := vars(model).get(name or _INNER[type(model).__name__])) is None:
        raise unfitted(model, " with refit=True" * (kind_of(model) in _SEARCHES))
    return inner


def _steps(pipeline: Any) -> Steps:
    """Samplers act only in training."""
    if is_pipeline(pipeline):
        return split_pipeline(pipeline)[0]
    steps = (step for _, step in pipeline.steps[:-1] if step is not None and not isinstance(step, str))
    return Steps([step for step in steps if not hasattr(step, "fit_resample")])


def held_by(model: Any) -> list[Any]:
    """The fitted models that it holds, whatever it does with them."""
    stored, held = getattr(model, "__dict__", {}), list[Any]()
    is_fitted_inside = kind_of(model) in (
        "FrozenEstimator",
        "_CalibratedClassifier",
        "FixedThresholdClassifier",
    )
    for name in (*_HOLDERS, *["estimator"] * is_fitted_inside):
        if (found := stored.get(name)) is not None and not held:
            held = found if isinstance(found, list) else [found]
    return [inner[-1] if isinstance(inner, tuple) else inner for inner in held]


def models_within(model: Any) -> Iterator[Any]:
    """The model, and those that it holds at any depth."""
    yield model
    for inner in held_by(model):
        yield from models_within(inner)
