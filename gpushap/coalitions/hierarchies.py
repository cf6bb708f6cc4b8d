"""A hierarchy of a table's columns, as SciPy's linkage matrix has it, and its games."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.formats import find_format
from gpushap.coalitions.owen import Request, members
from gpushap.data.background import Masker, as_background, shares
from gpushap.data.shapes import layout_of
from gpushap.data.table import as_table
from gpushap.errors import InputError
from gpushap.runtime.memory import require_memory
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime


class Clustered(Masker):
    """A background, and a linkage matrix over its columns."""

    def __init__(self, data: Any, clustering: Any = "correlation") -> None:
        self.data = data
        self.clustering = _linkage(data, clustering) if isinstance(clustering, str) else clustering


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """The players in a line, in which every group is a run."""

    order: Array  # the player at each place
    joins: Array  # for each two neighbours, the line of the linkage that joins them; later lines are higher
    is_fused: Array  # for each line of the linkage
    _splits: dict[tuple[int, int], int | None] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.order)

    def split(self, start: int, stop: int) -> int | None:
        if (start, stop) not in self._splits:
            gap = start + int(self.joins[start : stop - 1].argmax())
            self._splits[start, stop] = None if self.is_fused[self.joins[gap]] else gap + 1
        return self._splits[start, stop]

    def node(self, start: int, stop: int) -> int:
        """A group's number in the linkage."""
        if stop - start == 1:
            return int(self.order[start])
        return len(self.is_fused) + 1 + int(self.joins[start : stop - 1].max())

    def among(self, active: Array) -> "Dendrogram":
        """Without the players who cannot matter, which changes no other's value."""
        places = np.flatnonzero(active[self.order])
        if len(places) == self.size:
            return self
        joins = np.maximum.reduceat(self.joins[: places[-1]], places[:-1]) if len(places) > 1 else places[:0]
        return Dendrogram(self.order[places], joins, self.is_fused)


def read_linkage(linkage: Any, count: int) -> Dendrogram:
    """As in shap, a group whose distance is negative is never parted."""
    try:
        lines = np.asarray(linkage, np.float64)
    except (TypeError, ValueError):
        lines = np.zeros(0)
    if lines.ndim != 2 or lines.shape[0] != count - 1 or lines.shape[1] < 3:
        raise InputError(
            f"clustering must be a metric's name, or a linkage matrix of the shape ({count - 1}, 4) for the "
            f"{count} features, but it has the shape {lines.shape}"
        )
    is_each_once = np.array_equal(np.sort(lines[:, :2], axis=None), np.arange(2 * count - 2))
    if not is_each_once or (np.arange(count, 2 * count - 1) <= lines[:, :2].T).any():
        raise InputError("a linkage matrix must join each feature, and each earlier line's group, just once")
    halves, sizes = lines[:, :2].astype(np.int64).tolist(), [1] * count
    for left, right in halves:
        sizes.append(sizes[left] + sizes[right])
    starts, joins = [0] * len(sizes), np.empty(count - 1, np.int64)
    for line, (left, right) in reversed(list(enumerate(halves))):
        starts[left], starts[right] = starts[count + line], starts[count + line] + sizes[left]
        joins[starts[right] - 1] = line
    return Dendrogram(np.argsort(starts[:count]), joins, lines[:, 2] < 0)


class TableGames:
    """Some of a game's rows."""

    def __init__(self, game: Game, rows: slice, dendrogram: Dendrogram) -> None:
        self._game, self._first = game, rows.start
        self.hierarchies = [dendrogram.among(active) for active in game.active_players(rows)]

    def worth(self, requests: list[Request]) -> Array:
        engine, counts = self._game.engine, np.array([len(wanted) for _, wanted in requests])
        worths, starts = np.empty((counts.sum(), engine.n_outputs)), counts.cumsum() - counts
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            coalitions = np.zeros((len(alike), count, len(engine.players.names)), bool)
            for own, (row, wanted) in zip(coalitions, (requests[at] for at in alike), strict=True):
                own[:, self.hierarchies[row].order] = members(wanted, self.hierarchies[row].size)
            found = self._game.worth(coalitions, np.array([self._first + requests[at][0] for at in alike]))
            worths[starts[alike, None] + np.arange(count)] = runtime.to_host(found)
        return worths


def linkage_of_segments(segments: Array) -> Array:
    """Joins an image's segments by the nearness of their centres."""
    from scipy.cluster.hierarchy import ward
    from scipy.spatial.distance import pdist

    centres = centres_of(segments)
    return ward(pdist(centres)) if len(centres) > 1 else np.zeros((0, 4))


def centres_of(segments: Array) -> Array:
    """(segments, 2), in rising order of label."""
    segment = np.unique(segments.ravel(), return_inverse=True)[1]
    sums = [np.bincount(segment, axis.ravel()) for axis in np.indices(segments.shape)]
    return np.transpose(sums / np.bincount(segment))


def _linkage(data: Any, metric: str) -> Array:
    """Single linkage, as in shap. A missing value counts as its column's mean, and text as codes."""
    from scipy.cluster.hierarchy import single
    from scipy.spatial.distance import pdist

    background = as_background(data)
    if background.data is None:
        raise InputError("this method needs a background: pass some rows of typical data, or a masker")
    layout = layout_of(background.data)
    rows = layout.flat(background.data, "the background") if layout else background.data
    form = find_format(rows, None)
    table = as_table(rows, form.schema)
    columns = runtime.to_host(form.read(table)[1])[shares(background, table.n_rows) > 0].T.astype(np.float64)
    if len(columns) == 1:
        return np.zeros((0, 4))
    require_memory((len(columns),) * 2, columns.dtype, "pass a linkage matrix, or use maskers.Image")
    known = np.isfinite(columns)
    means = np.where(known, columns, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    try:
        distances = pdist(np.where(known, columns, means[:, None]), metric)
    except ValueError as error:
        raise InputError(f"cannot cluster by {metric!r}: {error}") from None
    is_defined = np.isfinite(distances)  # a constant column has no correlation
    return single(np.where(is_defined, distances.clip(0), distances[is_defined].max(initial=0) + 1))
