"""Groups rows that the model treats alike: hierarchical clustering of their attributions."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.sparse import csr_array

from gpushap.analysis.blocks import Output, Result, blocks, one_output, plain
from gpushap.analysis.survey import outputs_of, survey
from gpushap.errors import InputError
from gpushap.results.explanation import Explanation
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

MOST_ROWS = 10_000  # the hierarchy takes memory and time in the square of its rows


@dataclass(frozen=True, eq=False)
class Clusters:
    """Clusters are numbered from 0, along `order`."""

    labels: Array  # (rows,): the cluster of each row of the result
    sizes: Array  # (clusters,)
    typical: Explanation  # a row for each cluster: the mean of its rows' attributions
    order: Array  # the row numbers of the rows in the hierarchy, with similar rows side by side


def cluster(result: Result, n_clusters: int = 5, *, output: Output = None, max_rows: int = 2000) -> Clusters:
    """Clusters the rows of an Explanation or a result folder by their attributions, with Ward's method.

    With more than `max_rows` rows, the hierarchy is built on a sample of that size, and every row then joins
    the cluster with the nearest mean. There are fewer than `n_clusters` if fewer rows are distinct.
    """
    require_hierarchy(n_clusters, max_rows)
    found = survey(result, output, max_rows)
    order, found_labels = arrange(found.sample, n_clusters)
    centres = typical_rows(found.sample, found_labels).values
    labels = np.empty(found.n_rows, np.int32)
    whole = len(order) == found.n_rows
    labels[found.places] = found_labels
    sums, done = np.zeros((len(centres), 2 + centres.shape[1])), 0
    for block in blocks(result):
        block, own = plain(one_output(block, output)), labels[done : done + len(block)]
        if not whole:
            own[:] = np.argmin((centres**2).sum(axis=1) - 2 * block.values @ centres.T, axis=1)
        sums += _sums(block, own, len(centres))
        done += len(block)
    sizes = np.bincount(labels, minlength=len(centres))
    filled = sizes > 0  # a mean can lose all its rows to its neighbours
    typical = _as_rows(sums[filled] / sizes[filled, None], found.sample)
    renumbered = (np.cumsum(filled, dtype=np.int32) - 1)[labels]
    return Clusters(renumbered, sizes[filled], typical, found.sample.row_numbers[order])


def require_hierarchy(n_clusters: int, max_rows: int) -> None:
    whole_number("n_clusters", n_clusters)
    whole_number("max_rows", max_rows)
    if max_rows > MOST_ROWS:
        raise InputError(f"a hierarchy can be built on at most {MOST_ROWS:,} rows, not max_rows={max_rows:,}")


def arrange(rows: Explanation, n_clusters: int) -> tuple[Array, Array]:
    """An order of plain rows in which similar ones are neighbours, and each row's cluster."""
    if len(rows) == 1:
        return np.zeros(1, np.intp), np.zeros(1, np.intp)
    merges = hierarchy.linkage(rows.values.astype(np.float64), "ward")
    _put_higher_first(merges, outputs_of(rows))
    order = hierarchy.leaves_list(merges)
    labels = np.empty(len(rows), np.intp)
    height = merges[-n_clusters, 2] if n_clusters < len(rows) else 0  # of the last merge to be made
    labels[order] = pd.factorize(hierarchy.fcluster(merges, height, "distance")[order])[0]
    return order, labels


def _put_higher_first(merges: Array, outputs: Array) -> None:
    """Either branch of a merge may come first. The one with the higher mean output does."""
    sums, counts = outputs.tolist(), [1] * len(outputs)
    for merge in merges:
        a, b = int(merge[0]), int(merge[1])
        if sums[a] / counts[a] < sums[b] / counts[b]:
            merge[:2] = b, a
        sums.append(sums[a] + sums[b])
        counts.append(counts[a] + counts[b])


def typical_rows(rows: Explanation, labels: Array) -> Explanation:
    """The mean explanation of each cluster."""
    sizes = np.bincount(labels)
    return _as_rows(_sums(rows, labels, len(sizes)) / sizes[:, None], rows)


def _sums(rows: Explanation, labels: Array, count: int) -> Array:
    """(clusters, 2 + features): the base values, what is omitted, and then the attributions."""
    members = csr_array((np.ones(len(rows)), (labels, np.arange(len(rows)))), (count, len(rows)))
    omitted = np.zeros(len(rows)) if rows.omitted is None else rows.omitted
    return members @ np.column_stack([rows.base_values, omitted, rows.values])


def _as_rows(means: Array, like: Explanation) -> Explanation:
    return replace(
        like,
        values=means[:, 2:],
        omitted=None if like.omitted is None else means[:, 1],
        base_values=means[:, 0],
        error_std=None,
        row_labels=None,
        inputs=None,
        row_numbers=np.arange(len(means)),
    )
