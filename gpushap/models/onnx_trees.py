"""Imports an ONNX graph that is one tree ensemble (ai.onnx.ml, up to version 5) and no more."""

from typing import Any, NamedTuple

import numpy as np
import onnx

from gpushap.data.schema import Categories, Schema
from gpushap.models.errors import NotAForest
from gpushap.models.forest import CoverlessForest, Forest, build_forest
from gpushap.models.link import Link
from gpushap.models.onnx_graph import TREE_OPERATORS, OnnxFunction, attributes_of, classes_of, inputs_of
from gpushap.models.probes import probe_rows
from gpushap.models.trees import Tree
from gpushap.models.witness import rounding_of
from gpushap_kernels.arrays import Array

_SOURCE = "This ONNX model"
_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER", "LEAF")  # as TreeEnsemble numbers them
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC")
_HARMLESS = (
    "Identity",
    "Cast",
    "ZipMap",
    "Reshape",
    "Mul",
    "Normalizer",
)  # after the trees, if the probes agree
_MOST_NODES = 1 << 24  # once branches that several nodes share have been copied


class _Nodes(NamedTuple):
    """Splits and leaves. A leaf's children are -1."""

    roots: Array
    mode: Array
    feature: Array
    level: Array
    children: Array  # (nodes, 2): where the test holds, and where not
    missing_holds: Array
    value: Array  # (nodes, outputs)
    members: dict[int, Array]  # of each test of membership


def read_onnx(model: Any) -> Forest:
    """Checked against onnxruntime, which gives only the prediction."""
    node, kind = _only_ensemble(model)
    stored, classes = attributes_of(node), classes_of(model)
    is_new = node.op_type == "TreeEnsemble"
    transform, aggregate = stored.get("post_transform", "NONE"), stored.get("aggregate_function", "SUM")
    transform = dict(enumerate(_TRANSFORMS)).get(transform, transform)
    if transform not in _TRANSFORMS or aggregate not in ("SUM", "AVERAGE", 1, 0):
        raise NotAForest(f"{_SOURCE} does not add up its trees, or has a post_transform that is no link")
    nodes = _new_nodes(stored) if is_new else _old_nodes(stored)
    scale = 1 / len(nodes.roots) if aggregate in ("AVERAGE", 0) else 1
    value, intercept = nodes.value * scale, np.array(stored.get("base_values", [0.0]), float)
    link = Link({"NONE": "identity", "SOFTMAX": "softmax", "LOGISTIC": "logistic"}[transform])  # type: ignore[arg-type]
    if node.op_type == "TreeEnsembleClassifier" and value.shape[1] == 2:
        if len(scored := set(stored["class_ids"])) == 1:  # one score, which is the second class's
            value, intercept = value[:, [scored.pop()]], intercept[-1:]
            link = Link("logistic", 2.0) if transform == "SOFTMAX" else link
        elif transform != "NONE" and np.array_equal(value[:, 0], -value[:, 1]) and not intercept.sum():
            value, intercept = value[:, 1:], intercept[-1:]
            link = Link("logistic", 2.0) if transform == "SOFTMAX" else link
    dtype = "float64" if kind.elem_type == onnx.TensorProto.DOUBLE else "float32"
    labels, trees = _trees(nodes._replace(value=value))
    categories = {j: Categories(tuple(own.tolist()), "other", True) for j, own in labels.items()}
    schema = Schema(kind.shape.dim[1].dim_value, None, dtype, categories)  # type: ignore[arg-type]
    constant = np.broadcast_to(intercept, value.shape[1])
    forest = build_forest(trees, schema, constant, source=_SOURCE, link=link, classes=classes)
    _require_agreement(forest, OnnxFunction(model, threads=1))
    return CoverlessForest(**{name: vars(forest)[name] for name in Forest.__dataclass_fields__})


def _only_ensemble(model: Any) -> tuple[Any, Any]:
    """The trees' operator, and the type of the graph's input."""
    inputs, others = (
        inputs_of(model),
        [node for node in model.graph.node if node.op_type not in TREE_OPERATORS],
    )
    ensembles, kind = (
        [node for node in model.graph.node if node.op_type in TREE_OPERATORS],
        inputs[0].type.tensor_type,
    )
    same = {inputs[0].name}
    for node in others:
        is_copy = node.op_type == "Identity" or (
            node.op_type == "Cast" and attributes_of(node)["to"] == kind.elem_type
        )
        same |= set(node.output) if is_copy and node.input[0] in same else set()
    is_matrix = len(inputs) == 1 and len(kind.shape.dim) == 2 and kind.shape.dim[1].dim_value > 0
    is_real = kind.elem_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    if not (is_matrix and is_real and len(ensembles) == 1 and ensembles[0].input[0] in same):
        raise NotAForest(f"{_SOURCE} does not give one matrix of numbers, as it is, to one ensemble of trees")
    if unknown := sorted({node.op_type for node in others} - set(_HARMLESS)):
        raise NotAForest(f"{_SOURCE} has operators besides its trees ({', '.join(unknown)})")
    return ensembles[0], kind


def _old_nodes(stored: dict[str, Any]) -> _Nodes:
    tree, number = np.array(stored["nodes_treeids"]), np.array(stored["nodes_nodeids"])
    prefix, span = "class" if "class_ids" in stored else "target", number.max() + 1
    order = np.argsort(keys := tree * span + number)

    def place(trees: Any, numbers: Any) -> Array:
        return order[
            np.minimum(
                np.searchsorted(keys, np.asarray(trees) * span + numbers, sorter=order), len(order) - 1
            )
        ]

    mode = np.array([_MODES.index(name.removeprefix("BRANCH_")) for name in stored["nodes_modes"]])
    children = np.column_stack([place(tree, stored[f"nodes_{side}nodeids"]) for side in ("true", "false")])
    children[mode == _LEAF] = -1
    classes = stored.get("classlabels_strings") or stored.get("classlabels_int64s")
    value = np.zeros((len(tree), stored.get("n_targets") or len(classes or [0])))
    leaves = place(stored[f"{prefix}_treeids"], stored[f"{prefix}_nodeids"])
    np.add.at(value, (leaves, stored[f"{prefix}_ids"]), stored[f"{prefix}_weights"])
    missing = np.array(stored.get("nodes_missing_value_tracks_true") or np.zeros(len(tree)), bool)
    feature, level = np.array(stored["nodes_featureids"]), np.array(stored["nodes_values"], float)
    return _Nodes(np.unique(tree, return_index=True)[1], mode, feature, level, children, missing, value, {})


def _new_nodes(stored: dict[str, Any]) -> _Nodes:
    mode, n_leaves = stored["nodes_modes"].astype(int), len(stored["leaf_weights"])
    sides = [
        np.array(stored[f"nodes_{s}nodeids"]) + len(mode) * np.array(stored[f"nodes_{s}leafs"])
        for s in ("true", "false")
    ]
    value = np.zeros((len(mode) + n_leaves, stored.get("n_targets", 1)))
    value[len(mode) + np.arange(n_leaves), stored["leaf_targetids"]] = stored["leaf_weights"]
    listed = np.asarray(stored.get("membership_values", []), float)
    sets = (part[~np.isnan(part)] for part in np.split(listed, np.flatnonzero(np.isnan(listed))))
    missing = stored.get("nodes_missing_value_tracks_true") or np.zeros(len(mode))

    def padded(array: Any, fill: int) -> Array:
        return np.append(array, np.full((n_leaves, *np.shape(array)[1:]), fill), axis=0)

    return _Nodes(
        np.array(stored["tree_roots"]),
        padded(mode, _LEAF),
        padded(stored["nodes_featureids"], 0),
        padded(stored["nodes_splits"].astype(float), 0),
        padded(np.column_stack(sides), -1),
        padded(missing, 0) != 0,
        value,
        dict(zip(np.flatnonzero(mode == _MEMBER).tolist(), sets, strict=False)),
    )


def _trees(nodes: _Nodes) -> tuple[dict[int, Array], list[Tree]]:
    """With the values that each feature is tested for, which become its categories."""
    mode, feature, children, members = nodes.mode, nodes.feature, nodes.children.copy(), dict(nodes.members)
    members |= {node: nodes.level[[node]] for node in np.flatnonzero((mode == _EQ) | (mode == _NEQ)).tolist()}
    # A chain of tests for one feature's values that all lead to one branch is a test of membership.
    for node in sorted(members, reverse=True):
        while mode[node] == _EQ and mode[later := children[node, 1]] == _EQ and later > node:
            if (
                feature[later] != feature[node]
                or children[later, 0] != children[node, 0]
                or nodes.missing_holds[later] > nodes.missing_holds[node]
            ):
                break
            members[node], children[node, 1] = np.append(members[node], members[later]), children[later, 1]
    listed: dict[int, list[Array]] = {}
    for node, own in members.items():
        listed.setdefault(int(feature[node]), []).append(own)
    labels = {j: np.unique(np.concatenate(sets)) for j, sets in listed.items()}
    if np.isin(feature[mode <= _GT], list(labels)).any():
        raise NotAForest(f"{_SOURCE} tests a feature both for equality and against thresholds")
    is_swapped = np.isin(mode, (_GTE, _GT, _NEQ))
    threshold = np.where(np.isin(mode, (_LT, _GTE)), np.nextafter(nodes.level, -np.inf), nodes.level)
    missing_left = (nodes.missing_holds | (mode == _NEQ)) != is_swapped
    children[is_swapped] = children[is_swapped, ::-1]

    reached = [_reached(children, root, _MOST_NODES) for root in nodes.roots]
    adds = [np.flatnonzero(nodes.value[own].any(axis=0)) for own in reached]
    is_wide, trees = any(len(outputs) > 1 for outputs in adds), []
    for own, outputs in zip(reached, adds, strict=True):
        is_split, output = mode[own] != _LEAF, 0 if is_wide else int(outputs.max(initial=0))
        left = np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)
        sets = {
            at: np.searchsorted(labels[feature[own[at]]], members[own[at]])
            for at in np.flatnonzero(is_split & (mode[own] >= _EQ)).tolist()
        }
        value = nodes.value[own] if is_wide else nodes.value[own, output]
        right, cover = np.where(is_split, left + 1, -1), np.ones(len(own))
        trees.append(
            Tree(left, right, feature[own], threshold[own], value, cover, missing_left[own], sets, output)
        )
    return labels, trees


def _reached(children: Array, root: int, most: int) -> Array:
    """A tree's nodes, breadth first. One that several splits lead to is listed for each."""
    levels = [np.array([root])]
    while len(below := children[levels[-1]].ravel()) and below.max() >= 0:
        levels.append(below[below >= 0])
        if (most := most - len(levels[-1])) < 0 or len(levels) > len(children):
            raise NotAForest(f"{_SOURCE} has branches that meet again too often to be laid out as trees")
    return np.concatenate(levels)


def _require_agreement(forest: Forest, predict: OnnxFunction) -> None:
    codes = probe_rows(forest)
    rows, raw = codes.copy(), forest.raw_output(codes)
    for j, categories in forest.schema.categories.items():
        labels = np.array([*categories.labels, max(categories.labels) + 1, np.nan])  # type: ignore[type-var, operator]
        rows[:, j] = labels[np.nan_to_num(codes[:, j], nan=-1).astype(int)]
    assert forest.link is not None
    ours, theirs = forest.link(raw), np.asarray(predict(rows))
    theirs = theirs[:, 1:] if (ours.shape[1], theirs.shape[1]) == (1, 2) else theirs
    allowed = rounding_of(forest, raw) + 1e-6 * (forest.link != Link())
    if ours.shape != theirs.shape or not (np.abs(ours - theirs) <= allowed).all():
        raise NotAForest(f"{_SOURCE} does not predict as its trees alone do")
