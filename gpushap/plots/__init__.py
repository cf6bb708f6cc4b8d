"""Plots in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        'plots need matplotlib: install gpushap with its "plot" extra', name="matplotlib"
    )

from gpushap.plots.bars import bar
from gpushap.plots.cascade import waterfall
from gpushap.plots.curves import ale, partial_dependence
from gpushap.plots.diagram import surrogate_tree
from gpushap.plots.dots import dependence
from gpushap.plots.forces import force
from gpushap.plots.local import anchor, break_down, lime
from gpushap.plots.matrices import interaction_heatmap, relations
from gpushap.plots.overlay import image
from gpushap.plots.rankings import h_statistic, permutation_importance
from gpushap.plots.stacked import stacked_force
from gpushap.plots.swarm import beeswarm

__all__ = [
    "ale",
    "anchor",
    "bar",
    "beeswarm",
    "break_down",
    "dependence",
    "force",
    "h_statistic",
    "image",
    "interaction_heatmap",
    "lime",
    "partial_dependence",
    "permutation_importance",
    "relations",
    "stacked_force",
    "surrogate_tree",
    "waterfall",
]
