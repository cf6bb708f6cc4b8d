"""A small tree that imitates a model, and how well it does."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpushap.coalitions.engine import Game
from gpushap.data.schema import Categories, Schema
from gpushap.data.table import as_table
from gpushap.errors import InputError
from gpushap.inspection.features import Feature, read_feature
from gpushap.inspection.growing import Node, Split, grow
from gpushap.inspection.study import Options, predict_rows, study
from gpushap.models.forest import Forest, build_forest
from gpushap.models.trees import Tree
from gpushap.runtime.arrays import beside
from gpushap.validation import real_number, whole_number
from gpushap_kernels.arrays import AnyArray, Array
from gpushap_kernels.cuda import runtime


@dataclass(frozen=True, eq=False)
class SurrogateTree:
    # One row for each node, the root first: its parent, the feature and test that lead to it, whether it
    # is a leaf, and the rows that it was fitted on.
    nodes: pd.DataFrame
    values: Array  # each node's mean output: (nodes,), or (nodes, outputs)
    fidelity: float  # R squared against the model, on the rows held out, or on all if none were
    training_fidelity: float
    n_held_out: int
    output_names: tuple[str, ...] | None
    _forest: Forest = field(repr=False)

    @property
    def rules(self) -> pd.DataFrame:
        """Each leaf's conditions, rows and value, or a value for each output."""
        paths: list[list[tuple[str, str]]] = [[]]
        for node in self.nodes.iloc[1:].itertuples():
            paths.append(_narrowed(paths[node.parent], node.feature, node.test))
        texts = [" and ".join(map(" ".join, path)) or "always" for path in paths]
        names = [f"value {name}" for name in self.output_names] if self.output_names else ["value"]
        rules = pd.DataFrame({"rule": texts, "rows": self.nodes["rows"]})
        return rules.join(pd.DataFrame(self.values, columns=names))[self.nodes["leaf"]]

    def predict(self, X: Any) -> AnyArray:
        matrix = as_table(X, self._forest.schema).matrix()
        outputs = self._forest.raw_output(runtime.to_host(matrix))
        return beside(matrix, outputs[:, 0] if self.output_names is None else outputs)


def surrogate_tree(
    model: Any,
    X: Any,
    *,
    max_depth: int = 3,
    min_rows: int = 5,
    holdout: float = 0.2,
    seed: int = 0,
    **options: Unpack[Options],
) -> SurrogateTree:
    """Fits a tree to the model's outputs on `X`, with at least `min_rows` rows in each leaf.

    A random share `holdout` of the rows is kept out of the fit, to measure its fidelity.
    """
    whole_number("max_depth", max_depth, 1)
    whole_number("min_rows", min_rows, 1)
    whole_number("seed", seed, 0)
    real_number("holdout", holdout, 0, 1, "[)")
    game = study(model, X, options)
    targets = predict_rows(game)
    count = round(holdout * len(targets))
    if holdout and min(count, len(targets) - count) < 2:
        raise InputError(
            f"{len(targets)} row(s) are too few to hold out {100 * holdout:g}%: pass more, or holdout=0"
        )
    held_out, fitted = np.split(np.random.default_rng(seed).permutation(len(targets)), [count])

    features = [read_feature(game, column) for column in range(game.rows.shape[1])]
    columns = [_as_numbers(feature) for feature in features]
    is_categorical = [feature.levels is not None for feature in features]
    nodes = grow([column[fitted] for column in columns], is_categorical, targets[fitted], max_depth, min_rows)
    forest, names = _as_forest(game, features, nodes), game.engine.output_names
    imitation = forest.raw_output(np.column_stack(columns))
    fidelities = [
        _r_squared(targets[rows], imitation[rows]) for rows in (held_out if count else fitted, fitted)
    ]
    values = np.array([node.value[0] if names is None else node.value for node in nodes])
    return SurrogateTree(
        _as_frame(features, nodes), values, fidelities[0], fidelities[1], count, names, forest
    )


def _as_numbers(feature: Feature) -> Array:
    if feature.levels is None:
        return feature.values.astype(np.float64)
    return np.where(feature.known, feature.levels.of_row, np.nan)


def _r_squared(targets: Array, imitation: Array) -> float:
    """Over all outputs together. Constant targets give 1 if they are met, and otherwise 0."""
    if not np.ptp(targets, axis=0).any():
        return float(np.allclose(targets, imitation, rtol=1e-9, atol=0))
    return float(1 - np.square(targets - imitation).sum() / np.square(targets - targets.mean(axis=0)).sum())


def _as_forest(game: Game, features: list[Feature], nodes: list[Node]) -> Forest:
    splits = [node.split or Split(0, 0, 0, None, False, False) for node in nodes]
    tree = Tree(
        left=[node.left for node in nodes],
        right=[node.left + 1 if node.split else -1 for node in nodes],
        feature=[split.column for split in splits],
        threshold=[split.threshold for split in splits],
        value=[node.value for node in nodes],
        cover=[node.n_rows for node in nodes],
        missing_left=[split.missing_left for split in splits],
        categories={at: split.categories for at, split in enumerate(splits) if split.categories is not None},
    )
    table = game.table
    schema = Schema(
        len(features),
        table.names if table.schema.names or isinstance(table.inputs, pd.DataFrame) else None,
        table.schema.dtype,
        {one.column: Categories(tuple(one.levels.labels), "missing", True) for one in features if one.levels},
        table.schema.absent_is_missing,
    )
    return build_forest([tree], schema, np.zeros(game.engine.n_outputs), source="the surrogate tree")


def _as_frame(features: list[Feature], nodes: list[Node]) -> pd.DataFrame:
    arrivals = [(-1, "", "")]
    for parent, node in enumerate(nodes):
        if node.split:
            feature = features[node.split.column]
            arrivals += [(parent, feature.name, test) for test in _tests(feature, node.split)]
    frame = pd.DataFrame(arrivals, columns=["parent", "feature", "test"])
    return frame.assign(leaf=[node.split is None for node in nodes], rows=[node.n_rows for node in nodes])


def _narrowed(path: list[tuple[str, str]], feature: str, test: str) -> list[tuple[str, str]]:
    """The path with one more test, and without the looser one of the same kind that it implies."""
    implied = tuple(kind for kind in ("<= ", "> ", "in ") if test.startswith(kind))
    kept = [(name, earlier) for name, earlier in path if name != feature or not earlier.startswith(implied)]
    return [*kept, (feature, test)]


def _tests(feature: Feature, split: Split) -> list[str]:
    """In words, for the left child and the right."""
    if feature.levels is not None:
        labels = ", ".join(map(str, feature.levels.labels[split.categories]))
        return [f"in {{{labels}}}", f"not in {{{labels}}}"]
    if split.threshold == np.inf:
        return ["is not missing", "is missing"]
    threshold = repr(split.threshold).removesuffix(".0")
    tests = [f"<= {threshold}", f"> {threshold}"]
    if split.saw_missing:
        tests[not split.missing_left] += " or missing"
    return tests
