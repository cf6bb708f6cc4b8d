"""A small weighted background that stands for a large one."""

from typing import Any

import numpy as np
import pandas as pd

from gpushap.coalitions.formats import find_format
from gpushap.coalitions.subgame import random_stream
from gpushap.data.background import Background, as_background, shares
from gpushap.data.table import as_table
from gpushap.runtime.threads import serial_blas
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array
from gpushap_kernels.cuda import runtime

_MOST_STEPS = 100


def kmeans(X: Any, k: int, round_values: bool = True, *, seed: int = 0) -> Background:
    """At most `k` cluster centres, each weighted by its share of the rows, as the same kind of table.

    Columns are standardised for clustering, so their units do not matter. A centre takes its cluster's most
    common label in a text or categorical column, and is missing where most of the cluster is. With
    `round_values` each number moves to the nearest one in its column, so that codes and counts stay valid.
    """
    whole_number("k", k)
    given = as_background(X)
    form = find_format(given.data, None)
    table = as_table(given.data, form.schema)
    weights = shares(given, table.n_rows)
    form, matrix = form.read(table)
    matrix, weights = runtime.to_host(matrix)[weights > 0], weights[weights > 0]
    coded = form.labels
    points = np.column_stack([_coordinates(column, weights, j in coded) for j, column in enumerate(matrix.T)])
    with serial_blas():
        cluster = _cluster(points, weights, int(k), random_stream(seed))
    members = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    centres = np.empty((len(members), matrix.shape[1]), matrix.dtype)
    for j, column in enumerate(matrix.T):
        centres[:, j] = [_centre(column[rows], weights[rows], j in coded) for rows in members]
        if round_values and j not in coded:
            centres[:, j] = _nearest(centres[:, j], column)
    summary = form.written(runtime.to_device(centres) if table.on_device else centres)
    return Background(summary, np.array([weights[rows].sum() for rows in members]))


def _coordinates(column: Array, weights: Array, is_coded: bool) -> Array:
    """A column's part of the space in which rows are clustered."""
    if is_coded:
        common = pd.Series(weights).groupby(column).sum().nlargest(16).index.to_numpy()
        return np.asarray(column[:, None] == common, np.float64)
    known = np.isfinite(column)
    if not known.any():
        return np.zeros(len(column))
    centred = np.where(known, column - np.average(column[known], weights=weights[known]), 0)
    return np.asarray(centred / (np.sqrt(weights @ centred**2) or 1))


def _cluster(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Lloyd's algorithm, from centres drawn far apart (k-means++)."""
    centres: list[Array] = []
    distance = np.ones(len(points))
    while len(centres) < k and (chances := weights * distance).any():
        centres.append(points[rng.choice(len(points), p=chances / chances.sum())])
        to_newest = ((points - centres[-1]) ** 2).sum(axis=1)
        distance = np.minimum(distance, to_newest) if len(centres) > 1 else to_newest
    means, cluster = np.array(centres), np.full(len(points), -1)
    for _ in range(_MOST_STEPS):
        previous, cluster = cluster, np.argmin((means**2).sum(axis=1) / 2 - points @ means.T, axis=1)
        if (cluster == previous).all():
            break
        mass = np.bincount(cluster, weights, len(means))[:, None]
        sums = np.column_stack([np.bincount(cluster, weights * axis, len(means)) for axis in points.T])
        np.divide(sums, mass, out=means, where=mass > 0)
    return cluster


def _centre(values: Array, weights: Array, is_coded: bool) -> float:
    known = np.isfinite(values)
    if is_coded or weights[known].sum() < weights.sum() / 2:
        distinct, place = np.unique(values if is_coded else values[~known], return_inverse=True)
        return float(distinct[np.argmax(np.bincount(place, weights if is_coded else weights[~known]))])
    return float(np.average(values[known], weights=weights[known]))


def _nearest(centres: Array, column: Array) -> Array:
    seen = np.unique(column[np.isfinite(column)])
    if not len(seen):
        return centres
    nearest = seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, np.nan_to_num(centres))]
    return np.where(np.isfinite(centres), nearest, centres)
