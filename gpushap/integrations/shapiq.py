"""The coalition engine as a game for shapiq's approximators and exact computer."""

from typing import Any

import numpy as np
import shapiq

from gpushap.coalitions.engine import Engine
from gpushap.errors import InputError
from gpushap.runtime.arrays import on_host
from gpushap.runtime.settings import resolve_settings
from gpushap.validation import Groups, find_name
from gpushap_kernels.arrays import Array

__all__ = ["MarginalGame"]


class MarginalGame(shapiq.Game):
    """A coalition is worth the model's mean output with its features from `row`, and the rest from `data`.

    The players are the background's columns, or `groups` of them. `output` names or numbers one of several
    outputs. With `normalize`, the empty coalition's worth is subtracted from every other.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        row: Any,
        *,
        output: int | str | None = None,
        normalize: bool = True,
        model_output: str = "auto",
        groups: Groups | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        settings = resolve_settings(device, "float64", n_jobs)
        engine = Engine(model, data, settings, model_output=model_output, groups=groups)
        self._game = engine.game(row)
        if len(self._game.rows) != 1:
            raise InputError(f"a game explains one row, but {len(self._game.rows):,} were given")
        outputs = list(engine.output_names or map(str, range(engine.n_outputs)))
        if output is None and len(outputs) > 1:
            raise InputError(f"the model has the outputs {outputs}: choose one with `output`")
        self._output = find_name(0 if output is None else output, outputs, "output")
        super().__init__(
            len(engine.players.names),
            normalize=normalize,
            normalization_value=float(engine.base[self._output]),
            player_names=list(engine.players.names),
        )

    def value_function(self, coalitions: Array) -> Array:
        return np.array(on_host(self._game.worth(coalitions))[0, :, self._output])
