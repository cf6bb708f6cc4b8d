"""Lets pickles of earlier releases load, although the classes that they name have moved or gone.

A class that is still there brings its own fields up to date, in `__setstate__`.
"""

from typing import Any

from gpushap.data.feature_map import FeatureMap
from gpushap.data.names import numbered
from gpushap.data.schema import loose_schema
from gpushap.explainers.tree import TreeExplainer
from gpushap.models.assembly import Block, Unwrapped
from gpushap.models.stages import Transform
from gpushap.results.explanation import Explanation

LocalExplanation = Explanation


class PipelineExplainer:
    """It becomes a TreeExplainer as it loads."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        steps, count, players, route = (
            state["_steps"],
            state["_count"],
            state["_players"],
            state["_inner"]._route,
        )
        schema, stage, forest = (
            loose_schema(count, state["_columns"]),
            Transform.of(steps),
            route.model.forest,
        )
        route.model = Unwrapped(forest, schema, stage.sources, (Block((stage,), forest.schema, 0),))
        is_plain = players.names == (state["_names"] or numbered(count))
        features = FeatureMap(schema, None, state["_names"], () if is_plain else players, "model")
        old: Any = self
        old.__class__ = TreeExplainer
        old.__setstate__({"settings": state["settings"], "_route": route, "_features": features})
