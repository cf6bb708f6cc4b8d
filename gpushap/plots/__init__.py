"""Plots in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes. `text` gives HTML."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        'plots need matplotlib: install gpushap with its "plot" extra', name="matplotlib"
    )

from gpushap.errors import lacking
from gpushap.plots.bars import bar
from gpushap.plots.cascade import waterfall
from gpushap.plots.changes import cohorts, drift
from gpushap.plots.curves import ale, partial_dependence
from gpushap.plots.diagram import surrogate_tree
from gpushap.plots.dots import dependence
from gpushap.plots.forces import force
from gpushap.plots.grid import heatmap
from gpushap.plots.habits import scatter
from gpushap.plots.local import anchor, break_down, lime
from gpushap.plots.matrices import interaction_heatmap, relations
from gpushap.plots.overlay import image
from gpushap.plots.paths import decision
from gpushap.plots.rankings import h_statistic, permutation_importance
from gpushap.plots.stacked import stacked_force
from gpushap.plots.swarm import beeswarm
from gpushap.plots.tokens import text
from gpushap.plots.violins import violin
from gpushap.utils import initjs

__getattr__ = lacking(__name__)
__all__ = [
    "ale",
    "anchor",
    "bar",
    "beeswarm",
    "break_down",
    "cohorts",
    "decision",
    "dependence",
    "drift",
    "force",
    "h_statistic",
    "heatmap",
    "image",
    "initjs",
    "interaction_heatmap",
    "lime",
    "partial_dependence",
    "permutation_importance",
    "relations",
    "scatter",
    "stacked_force",
    "surrogate_tree",
    "text",
    "violin",
    "waterfall",
]
