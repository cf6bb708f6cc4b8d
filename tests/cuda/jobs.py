"""Random forests with every kind of split, their games by brute force, and a way to force each kernel."""

import functools
from contextlib import contextmanager
from unittest import mock

import numpy as np

import gpushap
from gpushap.data.schema import Schema
from gpushap.models.forest import build_forest
from gpushap.models.link import Link
from gpushap.models.trees import Tree
from gpushap.treeshap import solver
from gpushap_kernels.cuda import interventional, programs, stretches
from gpushap_kernels.plans.clusters import Subtrees
from gpushap_kernels.plans.interventional import plan_interventional
from gpushap_kernels.plans.schedule import Deferral, Schedule, Section
from gpushap_kernels.plans.table_values import Tables
from gpushap_kernels.plans.walk import plan_walk
from tests import oracles

TREE_KERNELS = [{"REAL": real, "ON_CHIP": on} for real in (np.float32, np.float64) for on in (True, False)]


def random_tree(rng, features, depth, output=0, width=None, stop=0.2):
    """Feature 0 is categorical. With `stop=None`, a chain that takes the features in turn."""
    left, feature, cover, level = [-1], [0], [1.0], [0]
    for node, own in enumerate(level):
        ends = node % 2 if stop is None else own > 1 and rng.random() < stop
        if own < depth and not ends:
            share = rng.uniform(0.1, 0.9) if stop else 0.03
            left[node], feature[node] = len(left), rng.integers(features) if stop else own % features
            left += [-1, -1]
            feature += [0, 0]
            cover += [cover[node] * share, cover[node] * (1 - share)]
            level += [own + 1] * 2
    left, size = np.array(left), len(left)
    splits = [node for node in range(size) if left[node] >= 0 and feature[node] == 0]
    return Tree(
        left,
        np.where(left < 0, -1, left + 1),
        np.array(feature),
        rng.normal(size=size).round(1) - (0 if stop else 2),
        rng.normal(size=size if width is None else (size, width)),
        np.array(cover),
        rng.random(size) < 0.5,
        {node: np.flatnonzero(rng.random(40) < 0.5) for node in splits},
        output,
    )


def random_rows(rng, n, features):
    rows = rng.normal(size=(n, features)).round(1)
    rows[:, 0] = rng.integers(42, size=n)
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


def forest_of(trees, features, outputs=1, link="identity"):
    return build_forest(trees, Schema(features), np.zeros(outputs), source="a test forest", link=Link(link))


def random_job(seed=0, features=5, depth=5, n_trees=6, outputs=2, rows=7, link="identity"):
    """The trees, their forest, some rows and a background."""
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, features, depth, output=i % outputs) for i in range(n_trees)]
    data = random_rows(rng, rows, features), random_rows(rng, 5, features)
    return trees, forest_of(trees, features, outputs, link), *data


def expectation(trees, outputs, rows, present=True):
    """The trees' sum, (rows, outputs), with the features that are not `present` following the covers."""
    present = np.broadcast_to(present, rows.shape)

    def below(tree, node):
        if (first := tree.left[node]) < 0:
            value = tree.value[node]
            return value if np.ndim(value) else value * (np.arange(outputs) == tree.output)
        x = rows[:, tree.feature[node]]
        goes = np.isin(x, tree.categories[node]) if node in tree.categories else x <= tree.threshold[node]
        goes = np.where(np.isnan(x), tree.missing_left[node], goes)
        share = np.where(present[:, tree.feature[node]], goes, tree.cover[first] / tree.cover[node])[:, None]
        return share * below(tree, first) + (1 - share) * below(tree, first + 1)

    return sum(below(tree, 0) for tree in trees)


def worth(trees, outputs, rows, background=None):
    """Of each coalition, for `oracles`."""
    coalitions = oracles.all_coalitions(rows.shape[1])
    own, present = np.repeat(rows, len(coalitions), axis=0), np.tile(coalitions, (len(rows), 1))
    if background is None:
        flat = expectation(trees, outputs, own, present)
    else:
        flat = np.mean([expectation(trees, outputs, np.where(present, own, b)) for b in background], axis=0)
    return flat.reshape(len(rows), len(coalitions), outputs)


@contextmanager
def forced(route, kept=(True,), on_chip=True, tiny=False):
    """Every tree takes the route, in a section for each of `kept`. `tiny` makes many groups and stretches.

    The route "entries" is that of tables which hold only the entries of a call's rows.
    """

    def make_schedule(game, sums, machine, reference, rescaled, terms):
        def sections(chosen, keep):
            if route == "interventional":
                plans = plan_interventional(game, chosen, reference, keeps_outputs=not rescaled)
                return [Section(functools.partial(lambda x: x, plan), 1.0, keep) for plan in plans]
            if route == "walk":
                return [Section(lambda: plan_walk(game, sums, chosen, machine.dtype), 1.0, keep)]
            subtrees = Subtrees(game, sums, 16)
            cut = subtrees.describe(subtrees.cheapest_cut(100 if tiny else 20_000))
            tables = Tables(game, sums, cut, chosen, machine.dtype, reference)
            deferral = Deferral(tables, np.inf, 1, 1, False) if route == "entries" else None
            return [Section(lambda: tables.in_full(1), 1.0, keep, deferral)]

        each = zip(np.array_split(np.arange(len(game.parts)), len(kept)), kept, strict=True)
        return Schedule(game, sums, machine.dtype, [one for pair in each for one in sections(*pair)])

    small = {"GROUP_STEPS": 20, "STRETCH_STEPS": 13, "SUM_BYTES": 64} if tiny else {}
    with (
        mock.patch.object(solver, "make_schedule", make_schedule),
        mock.patch.object(programs, "ON_CHIP_BYTES", programs.ON_CHIP_BYTES * on_chip),
        mock.patch.object(interventional, "GROUP_WALKS", 7 if tiny else interventional.GROUP_WALKS),
        mock.patch.dict(vars(stretches), small),
    ):
        yield


def exercise(route):
    """Launches every specialisation of a tree kernel, over several blocks of which the last is ragged."""
    _, forest, rows, background = random_job(rows=131, n_trees=4)
    data = background if route == "interventional" else None
    for precision in ("float32", "float64"):
        for on_chip in (True, False):
            with forced(route, (True, True), on_chip, tiny=True):
                gpushap.TreeExplainer(forest, data, device="cuda", precision=precision)(
                    rows, interactions=True
                )
