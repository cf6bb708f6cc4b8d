"""Which of a compiled model's outputs is explained."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from gpushap.models.forest import Forest
from gpushap.models.link import Function, Link
from gpushap.models.mlp import Network
from gpushap.models.scale_names import predicted_scale, raw_scale
from gpushap.runtime.arrays import module_of
from gpushap_kernels.arrays import AnyArray


@dataclass(frozen=True)
class Head:
    link: Function = field(default_factory=Link)
    both_classes: bool = False  # the one probability p is given as (1 - p, p), as by `predict_proba`

    def completed(self, linked: AnyArray) -> AnyArray:
        return module_of(linked).concatenate([1 - linked, linked], axis=-1) if self.both_classes else linked

    def scale(self, model: Forest | Network) -> str:
        return raw_scale(model) if self.link == Link() else predicted_scale(model)

    def names(
        self, own: tuple[str, ...] | None, classes: tuple[Hashable, ...] | None
    ) -> tuple[str, ...] | None:
        return tuple(map(str, classes or (0, 1))) if self.both_classes else own
