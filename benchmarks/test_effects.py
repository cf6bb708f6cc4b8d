"""Partial dependence and H on the flights, beside the ways in which they are computed today."""

import itertools
import timeit

import numpy as np
import pytest
from sklearn import inspection

import gpushap
from benchmarks import workloads
from benchmarks.test_trees import median_seconds


@pytest.fixture
def model():
    return workloads.xgboost_model("flights", 6)


def once(function):
    """For a peer that takes about a minute, in a process that is already warm."""
    start = timeit.default_timer()
    return function(), timeit.default_timer() - start


def dependence_job(model, settings, smoke, timed):
    X = workloads.flights()[0][: 50 if smoke else 100_000]
    points = 4 if smoke else 100
    return (
        X,
        points,
        *timed(lambda: gpushap.partial_dependence(model, X, grid=points, device=settings.device)),
    )


def test_partial_dependence_beside_scikit_learn(model, settings, smoke, timed, record):
    X, _, ours, seconds = dependence_job(model, settings, smoke, timed)

    def brute():
        return [
            inspection.partial_dependence(model, X, [name], custom_values={name: one.grid}, method="brute")
            for name, one in ours.items()
        ]

    theirs, their_seconds = once(brute)
    for one, other in zip(ours.values(), theirs, strict=True):
        np.testing.assert_allclose(one.average, other.average[0], atol=1e-3)
    record.figure(f"partial dependence of 14 features, {len(X):,} rows", seconds, "s")
    record.figure(
        "partial dependence, against scikit-learn's brute method", their_seconds / seconds, "×", at_least=100
    )


def test_partial_dependence_beside_woodelf(model, settings, smoke, timed, record):
    peer = pytest.importorskip("woodelf.pdp")
    X, points, _, seconds = dependence_job(model, settings, smoke, timed)
    their_seconds = median_seconds(
        lambda: peer.woodelf_pdp(model, X, points, verbose=False), 1 if smoke else 3
    )
    theirs, grids = peer.woodelf_pdp(model, X, points, centered=False, verbose=False)
    ours = gpushap.partial_dependence(model, X, "dep_delay", grids["dep_delay"], device=settings.device)
    np.testing.assert_allclose(ours.average, theirs["dep_delay"], atol=1e-3)
    record.figure("partial dependence, against woodelf", their_seconds / seconds, "×", at_least=1)


def pairwise_h_through_predict(model, rows):
    """Each partial dependence function is computed once, in one call of rows x rows samples."""

    def centred(columns):
        samples = np.tile(rows, (len(rows), 1, 1))
        samples[:, :, columns] = rows[:, None, columns]
        means = (
            model.predict(samples.reshape(-1, rows.shape[1])).reshape(len(rows), -1).mean(axis=1, dtype=float)
        )
        return means - means.mean()

    alone, found = [centred([j]) for j in range(rows.shape[1])], []
    for j, k in itertools.combinations(range(rows.shape[1]), 2):
        together = centred([j, k])
        found.append(np.sum((together - alone[j] - alone[k]) ** 2) / np.sum(together**2))
    return found


def test_h_beside_predict(model, settings, smoke, timed, record):
    X = workloads.flights()[0][: 20 if smoke else 1000]
    ours, seconds = timed(lambda: gpushap.h_statistic(model, X, device=settings.device))
    theirs, their_seconds = once(lambda: pairwise_h_through_predict(model, X.to_numpy()))
    assert not ours.subsampled
    np.testing.assert_allclose(ours.pairwise.to_numpy()[np.triu_indices(14, 1)], theirs, rtol=1e-3, atol=1e-4)
    record.figure(f"H of all 91 pairs, {len(X):,} rows", seconds, "s")
    record.figure("H, against predict", their_seconds / seconds, "×", at_least=20)
