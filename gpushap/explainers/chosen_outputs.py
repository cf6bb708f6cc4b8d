"""Which of a model's outputs to explain, where each one costs time or memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpushap.errors import InputError
from gpushap.results.building import squeeze_output
from gpushap.results.explanation import Explanation, with_output_axis
from gpushap.runtime.arrays import beside
from gpushap.validation import find_name, read_keys, require_choice, whole_number
from gpushap_kernels.arrays import Array

_ORDERS: dict[str, Any] = {"max": np.negative, "min": np.positive, "max_abs": lambda outputs: -abs(outputs)}


@dataclass(frozen=True)
class OutputChoice:
    outputs: Any = None  # names or positions, or an operation such as `Explanation.argsort.flip[:3]`
    ranked: int | None = None
    order: str = "max"

    def __post_init__(self) -> None:
        require_choice("output_rank_order", self.order, tuple(_ORDERS))
        if self.ranked is not None:
            whole_number("ranked_outputs", self.ranked)
            if self.outputs is not None:
                raise InputError("give either outputs or ranked_outputs")
        elif self.order != "max":
            raise InputError("output_rank_order applies only with ranked_outputs")

    @property
    def varies(self) -> bool:
        """From row to row."""
        kind = type(self.outputs)  # since one of shap's operations claims to have every attribute
        return self.ranked is not None or (hasattr(kind, "apply") and not hasattr(kind, "dtype"))

    def positions(self, predictions: Array, names: Sequence[str] | None) -> Array:
        """(rows, chosen outputs), for predictions (rows, outputs)."""
        count = predictions.shape[1]
        if self.ranked is not None:
            if self.ranked > count:
                raise InputError(f"ranked_outputs is {self.ranked}, but the model has {count} outputs")
            return np.argsort(_ORDERS[self.order](predictions), kind="stable")[:, : self.ranked]
        if self.varies:
            chosen = np.array([np.ravel(self.outputs.apply(Explanation(row)).values) for row in predictions])
        elif self.outputs is None:
            chosen = np.tile(np.arange(count), (len(predictions), 1))
        else:
            found = [find_name(key, labels_of(names), "output") for key in read_keys(self.outputs)]
            chosen = np.tile(found, (len(predictions), 1))
        if chosen.dtype.kind != "i" or not chosen.shape[1] or len(set(chosen[0])) < chosen.shape[1]:
            raise InputError(f"outputs must choose one or more different outputs, but it is {self.outputs!r}")
        return chosen

    def names(self, positions: Array, names: Sequence[str] | None) -> list[str] | None:
        """For one row's positions, or those of several."""
        if self.varies and positions.ndim == 2:
            return [f"rank {rank + 1}" for rank in range(positions.shape[1])]
        if names is None:
            return ["0"] if self.keeps_axis else None
        return [names[output] for output in np.atleast_2d(positions)[0]]

    @property
    def keeps_axis(self) -> bool:
        """As in indexing, only one name or position removes the outputs' axis."""
        return self.varies or not (self.outputs is None or np.isscalar(self.outputs))

    def described(self, e: Explanation, positions: Array, names: Sequence[str] | None) -> Explanation:
        """An engine's result, with the chosen outputs' names and axis."""
        if self.varies:
            chosen = beside(e.values, positions[: len(e)] if "row" in e.axes else positions[0])
            e = replace(e, diagnostics={**e.diagnostics, "output_index": squeeze_output(chosen)})
        if self.keeps_axis and "output" not in e.axes:
            e = with_output_axis(e)
        return replace(e, output_names=self.names(positions if "row" in e.axes else positions[0], names))


def labels_of(names: Sequence[str] | None) -> tuple[str, ...]:
    """Only a model of one output has no names."""
    return tuple(names or ["0"])


def given_names(given: Sequence[str] | None, own: Sequence[str] | None) -> Sequence[str] | None:
    """The user's names for the outputs, if there are any, in place of the model's."""
    if given is not None and len(given) != (count := len(own or [0])):
        raise InputError(f"the model has {count} outputs, but there are {len(given)} output_names")
    return own if given is None else [str(name) for name in given]
