"""Any ONNX model, as a function of a table that onnxruntime evaluates."""

import functools
import sys
from typing import Any

import numpy as np
import pandas as pd

from gpushap.errors import ModelError
from gpushap_kernels.arrays import Array

TREE_OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")


def is_onnx(model: object) -> bool:
    return isinstance(model, getattr(sys.modules.get("onnx"), "ModelProto", ()))


def has_onnx_trees(model: Any) -> bool:
    return is_onnx(model) and any(node.op_type in TREE_OPERATORS for node in model.graph.node)


def inputs_of(model: Any) -> list[Any]:
    constants = {each.name for each in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in constants]


def input_names(model: Any) -> tuple[str, ...]:
    """Of a graph that takes each column by itself. One that takes a matrix has none."""
    inputs = inputs_of(model)
    return tuple(each.name for each in inputs) if len(inputs) > 1 else ()


def text_inputs(model: Any) -> list[int]:
    kinds = [each.type.tensor_type for each in inputs_of(model)]
    columns = kinds * (kinds[0].shape.dim[-1].dim_value if len(kinds) == 1 and kinds[0].shape.dim else 1)
    return [j for j, kind in enumerate(columns) if kind.elem_type == sys.modules["onnx"].TensorProto.STRING]


def attributes_of(node: Any) -> dict[str, Any]:
    """With arrays for tensors, under the name of the list that each replaces."""
    import onnx

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [each.decode() for each in value] if value and isinstance(value[0], bytes) else value
        if isinstance(value, onnx.TensorProto):
            return onnx.numpy_helper.to_array(value)
        return value.decode() if isinstance(value, bytes) else value

    read = onnx.helper.get_attribute_value
    return {each.name.removesuffix("_as_tensor"): plain(read(each)) for each in node.attribute}


def classes_of(model: Any) -> list[Any] | None:
    """As the last operator that lists them does."""
    for node in reversed(model.graph.node):
        for each in node.attribute:
            if each.name.startswith("classlabels_") and (each.strings or each.ints):
                return [label.decode() for label in each.strings] or list(each.ints)
    return None


class OnnxFunction:
    """Gives the graph's first output of real numbers, which for a classifier is its probabilities."""

    def __init__(self, model: Any, threads: int = 0) -> None:
        self._model, self._threads, self._classes = model, threads, classes_of(model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @functools.cached_property
    def _session(self) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise ModelError("an ONNX model needs onnxruntime: install gpushap[onnx]") from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, self._threads
        try:
            return onnxruntime.InferenceSession(
                self._model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors share no base class
            raise ModelError(f"onnxruntime cannot load this model: {error}") from error

    def __call__(self, X: Any) -> Any:
        real = [
            each.name for each in self._session.get_outputs() if "float" in each.type or "double" in each.type
        ]
        if not real:
            raise ModelError("this ONNX model has no output of real numbers to explain")
        X, inputs = X.toarray() if hasattr(X, "tocsr") else X, inputs_of(self._model)
        parts = [X] if len(inputs) == 1 else [column for _, column in pd.DataFrame(X).items()]
        feed = {
            each.name: _tensor(part, each.type.tensor_type) for each, part in zip(inputs, parts, strict=True)
        }
        fixed = inputs[0].type.tensor_type.shape.dim[:1]
        if fixed and (size := fixed[0].dim_value):  # the graph takes just that many rows at a time
            lots = (np.minimum(first + np.arange(size), len(X) - 1) for first in range(0, len(X), size))
            found = np.concatenate(
                [self._run(real[0], {k: v[rows] for k, v in feed.items()}) for rows in lots]
            )
        else:
            found = self._run(real[0], feed)
        found = found[: len(X)].reshape(len(X), -1)
        return (
            pd.DataFrame(found, columns=self._classes)
            if len(self._classes or ()) == found.shape[1]
            else found
        )

    def _run(self, output: str, feed: dict[str, Array]) -> Array:
        (found,) = self._session.run([output], feed)
        return pd.DataFrame(found, columns=self._classes).to_numpy() if isinstance(found, list) else found


def _tensor(cells: Any, kind: Any) -> Array:
    import onnx

    array = np.asarray(cells, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return array[:, None] if array.ndim == 1 and len(kind.shape.dim) != 1 else array
