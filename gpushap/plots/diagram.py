"""A surrogate tree, drawn from its root on the left to a line for each leaf."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from gpushap.analysis.blocks import Output
from gpushap.errors import InputError
from gpushap.inspection.surrogate import SurrogateTree
from gpushap.plots import style, wording
from gpushap.plots.effect_axes import chosen_output, require_result
from gpushap.plots.finishing import plot
from gpushap_kernels.arrays import Array

_MOST_LEAVES = 64
_LEVEL_INCHES = 1.9
_LEAF_LEVELS = 0.9  # the room for a leaf's text


@plot()
def surrogate_tree(result: SurrogateTree, *, output: Output = None, ax: Axes | None = None) -> Axes:
    """Each branch with its condition, and each leaf with its mean output and its rows."""
    require_result(result, SurrogateTree, "surrogate_tree")
    values, what = chosen_output(result.values, result, output)
    nodes, leaves = result.nodes, np.flatnonzero(result.nodes["leaf"])
    if len(leaves) > _MOST_LEAVES:
        raise InputError(
            f"the tree has {len(leaves):,} leaves, but a plot holds {_MOST_LEAVES}: "
            "read its rules, or lower max_depth"
        )
    depth, line = _places(nodes["parent"].to_numpy())
    width = max(depth.max(), 1) + _LEAF_LEVELS
    ax = style.prepare(ax, 1 + 0.5 * len(leaves), max(_LEVEL_INCHES * width, 6))
    for at, node in enumerate(nodes.iloc[1:].itertuples(), 1):
        start, thickness = depth[at] - 1, 1 + 3 * node.rows / nodes["rows"][0]
        ax.plot([start, start, depth[at]], line[[node.parent, at, at]], color=style.REST, linewidth=thickness)
        style.write(ax, wording.short(node.feature, 26), (start, line[at]), (5, 8), weight="bold", fontsize=8)
        style.write(ax, wording.short(node.test, 26), (start, line[at]), (5, -9), fontsize=8)
    colours = style.VALUES(Normalize()(values[leaves]))
    ax.scatter(depth[leaves], line[leaves], 110, colours, zorder=3, clip_on=False)
    step = np.ptp(values[leaves]) or abs(values[0])
    for leaf in leaves:
        text = f"{wording.level(values[leaf], step)}   ({nodes['rows'][leaf]:,} rows)"
        style.write(ax, text, (depth[leaf], line[leaf]), (10, 0))
    ax.set(xlim=(-0.05, width), ylim=(len(leaves) - 0.5, -0.5))
    ax.set_axis_off()
    rows = f"{result.n_held_out:,} rows held out" if result.n_held_out else "the rows fitted"
    style.note(ax, f"leaves: mean {what}", f"fidelity R² = {result.fidelity:.3f} on {rows}")
    return ax


def _places(parents: Array) -> tuple[Array, Array]:
    """Each node's depth, and its line: a leaf has its own, and a split lies midway between its children."""
    depth, line, taken = np.zeros(len(parents), int), np.zeros(len(parents)), 0

    def place(node: int) -> None:
        nonlocal taken
        children = np.flatnonzero(parents == node)
        depth[children] = depth[node] + 1
        for child in children.tolist():
            place(child)
        line[node] = line[children].mean() if len(children) else taken
        taken += not len(children)

    place(0)
    return depth, line
