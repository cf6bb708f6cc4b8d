"""scikit-learn's Pipelines: their parts, and which input column each transformed column comes from."""

import sys
from typing import Any

import numpy as np

from gpushap.models.errors import NotAForest, unfitted
from gpushap_kernels.arrays import Array

_ONE_TO_ONE = {
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
}
# Each output of these comes from one input, and `get_feature_names_out` puts that input's name in its own.
_NAMING = {
    "KBinsDiscretizer",
    "MissingIndicator",
    "OneHotEncoder",
    "SimpleImputer",
    "SplineTransformer",
    "TargetEncoder",
}


class _Entangled(Exception):
    """A step may compute one column from several."""


def is_pipeline(model: object) -> bool:
    """A subclass may run its steps in its own way, so it does not count."""
    return type(model) is getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)


def split_pipeline(pipeline: Any) -> tuple["Steps", Any]:
    """The transforming steps and the final estimator."""
    steps, last = [], pipeline
    while is_pipeline(last):
        steps += [step for _, step in last.steps[:-1] if step is not None and not isinstance(step, str)]
        last = last.steps[-1][1]
    if not pipeline.__sklearn_is_fitted__():
        raise unfitted(pipeline)
    return Steps(steps), last


class Steps:
    """Fitted transformers, in turn. A sliced Pipeline may take itself for unfitted."""

    def __init__(self, steps: list[Any]) -> None:
        self.steps = steps

    def transform(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X


def input_columns(steps: Steps) -> tuple[int, tuple[str, ...] | None]:
    """The number of columns that the first step takes, and their names."""
    if not hasattr(first := steps.steps[0], "n_features_in_"):
        raise NotAForest(f"This Pipeline's {type(first).__name__} does not say which columns it takes")
    return first.n_features_in_, tuple(getattr(first, "feature_names_in_", ())) or None


def column_sources(steps: Steps, n_columns: int) -> Array | None:
    """The input column of each transformed column; None unless the steps' classes prove that there is one."""
    try:
        return _through(steps.steps, n_columns)
    except _Entangled:
        return None


def _through(steps: list[Any], count: int) -> Array:
    sources = np.arange(count)
    for step in steps:
        sources = sources[_sources(step, len(sources))]
    return sources


def _sources(step: Any, count: int) -> Array:
    if step is None or isinstance(step, str):
        return np.arange(0 if step == "drop" else count)
    name = type(step).__name__ if type(step).__module__.startswith("sklearn.") else None
    if name == "Pipeline":
        return _through([inner for _, inner in step.steps], count)
    if name == "ColumnTransformer":
        return _column_transformer_sources(step)
    if name == "FeatureUnion":
        return np.concatenate([_sources(inner, count) for _, inner in step.transformer_list])
    if name == "FunctionTransformer" and (step.func is None or _is_elementwise(step.func)):
        return np.arange(count)
    if name in _ONE_TO_ONE:
        return np.arange(count)
    if name in _NAMING:
        return _named_sources(step, count)
    if name is not None and hasattr(step, "get_support"):
        return np.asarray(step.get_support(indices=True))
    raise _Entangled


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.nin == 1 and function.signature is None


def _column_transformer_sources(step: Any) -> Array:
    parts = [np.arange(0)]
    for name, inner, _ in step.transformers_:
        place = step.output_indices_[name]
        if width := place.stop - place.start:
            inputs = np.asarray(step._transformer_to_input_indices[name])
            # Whatever a step makes of a single column comes from that column.
            parts.append(inputs[np.zeros(width, int) if len(inputs) == 1 else _sources(inner, len(inputs))])
            if len(parts[-1]) != width:
                raise _Entangled
    return np.concatenate(parts)


def _named_sources(step: Any, count: int) -> Array:
    """Has a copy of the step name its outputs after numbered inputs, and reads the numbers back."""
    nameless = object.__new__(type(step))
    vars(nameless).update(_without_names(step))
    marks = [f"\x1f{column}\x1f" for column in range(count)]
    names = nameless.get_feature_names_out(marks)
    if not all(name.count("\x1f") >= 2 for name in names):
        raise _Entangled
    return np.array([int(name.split("\x1f")[1]) for name in names], np.intp)


def _without_names(step: Any) -> dict[str, Any]:
    return {key: value for key, value in vars(step).items() if key != "feature_names_in_"}
