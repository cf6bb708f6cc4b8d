"""Several results, one after another, as one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpushap.errors import InputError
from gpushap.results.arithmetic import alike
from gpushap.results.explanation import Explanation, all_on_host, as_explanation, with_all_axes
from gpushap.results.folder import rows_in_a_part
from gpushap.results.layout import Layout
from gpushap.results.loading import load, parts_with
from gpushap.results.manifest import read_manifest
from gpushap.results.saving import layout_for_saving, write_folder

_Part = tuple[Explanation, pa.Table | None]  # with its kept columns


def concat(results: Iterable[Any], folder: str | os.PathLike[str] | None = None) -> Explanation | None:
    """The rows of Explanations or result folders, in turn. They must have the same scale and features.

    With `folder`, they are streamed to that result folder, kept columns included, and nothing is returned.
    """
    if isinstance(results, str | os.PathLike | Explanation) or not (results := list(results)):
        raise InputError("concat takes a list of one or more Explanations or result folders")
    heads = [load(each, rows=slice(0)) if _is_path(each) else _whole(each)[:0] for each in results]
    like = joined(heads)
    if folder is None:
        return joined([load(each) if _is_path(each) else _whole(each) for each in results])
    layouts = [
        read_manifest(each).layout if _is_path(each) else layout_for_saving(_whole(each)) for each in results
    ]
    layout, size = _common_layout(like, layouts), rows_in_a_part(like)
    parts = (
        part
        for each in results
        for part in (parts_with(each, layout.keep) if _is_path(each) else [(_whole(each), None)])
    )
    write_folder(folder, layout, size, like.omitted is not None, _recut(parts, like, size))
    return None


def _is_path(result: object) -> bool:
    return isinstance(result, str | os.PathLike)


def _whole(result: Any) -> Explanation:
    return with_all_axes(all_on_host(as_explanation(result)))


def _common_layout(like: Explanation, layouts: Sequence[Layout]) -> Layout:
    first, layout = layouts[0], layout_for_saving(like)
    if len({(tuple(each.keep), each.top_k, each.direction) for each in layouts}) > 1:
        raise InputError("the results differ in their kept columns or reasons, which one folder cannot hold")
    if layout.interactions == "matrix":
        place = like.feature_names.index
        entries = {tuple(sorted(pair, key=place)) for each in layouts for pair in each.pairs}
        layout = replace(
            layout, pairs=[list(pair) for pair in sorted(entries, key=lambda pair: list(map(place, pair)))]
        )
    index = (
        [None if name is None else str(name) for name in like.index.names]
        if any(each.index for each in layouts)
        else None
    )
    return replace(layout, keep=first.keep, top_k=first.top_k, direction=first.direction, index=index)


def _recut(parts: Iterable[_Part], like: Explanation, size: int) -> Iterator[_Part]:
    """Into parts of that many rows."""
    waiting, tables, count, is_first = [like], list[pa.Table](), 0, True

    def together() -> _Part:
        return joined(waiting), pa.concat_tables(tables, promote_options="permissive") if tables else None

    for e, kept in parts:
        start = 0
        while start < len(e):
            stop = min(start + size - count, len(e))
            waiting.append(e[start:stop])
            tables += [] if kept is None else [kept[start:stop]]
            count, start = count + stop - start, stop
            if count == size:
                yield together()
                waiting, tables, count, is_first = [like], [], 0, False
    if count or is_first:
        yield together()


def joined(pieces: Sequence[Explanation]) -> Explanation:
    """Of host explanations that have all their axes."""
    first = next((each for each in pieces if each.scale), pieces[0])
    pieces = [alike(replace(pieces[0], scale=first.scale), each) for each in pieces]
    first = pieces[0]
    if any(
        (each.axes, each.pairs, each.operation) != (first.axes, first.pairs, first.operation)
        for each in pieces
    ):
        raise InputError(
            "the results are of different kinds: their outputs, interactions or operations differ"
        )
    filled = [each for each in pieces if len(each)] or [first]

    def stacked(name: str, like: str) -> Any:
        """Exact values have errors of 0, and whole rows leave 0 out."""
        if all(getattr(each, name) is None for each in pieces):
            return None
        arrays = ((getattr(each, name), getattr(each, like)) for each in pieces)
        return np.concatenate([np.zeros_like(other) if own is None else own for own, other in arrays])

    def common(name: str, otherwise: Any) -> Any:
        return getattr(first, name) if len({getattr(each, name) for each in pieces}) == 1 else otherwise

    has_labels = any(each.row_labels is not None for each in pieces)
    if len({each.index.nlevels for each in pieces}) > 1:
        raise InputError("the results' indexes have different numbers of levels")
    return replace(
        first,
        **{name: stacked(name, name) for name in ("values", "base_values", "pair_values", "row_numbers")},
        error_std=stacked("error_std", "values"),
        omitted=stacked("omitted", "base_values"),
        inputs=None if any(each.inputs is None for each in pieces) else _inputs(filled),
        row_labels=filled[0].index.append([each.index for each in filled[1:]]) if has_labels else None,
        diagnostics={
            name: np.concatenate([each.diagnostics[name] for each in pieces])
            for name in first.diagnostics
            if all(name in each.diagnostics for each in pieces)
        },
        method=common("method", "mixed"),
        device=common("device", "mixed"),
        scale=common("scale", None),
        caveat=next((each.caveat for each in pieces if each.caveat), None),
    )


def _inputs(pieces: Sequence[Explanation]) -> Any:
    tables = [each.inputs for each in pieces]
    if all(hasattr(table, "tocsr") for table in tables):
        from scipy import sparse

        return sparse.vstack(tables, "csr")
    tables = [table.toarray() if hasattr(table, "tocsr") else table for table in tables]
    if not any(isinstance(table, pd.DataFrame) for table in tables):
        return np.concatenate(tables)
    columns = next(table.columns for table in tables if isinstance(table, pd.DataFrame))
    frames = [pd.DataFrame(table).set_axis(columns, axis=1) for table in tables]
    # Parts may list different categories, which pandas alone would turn into plain numbers or text.
    labelled = [name for name, kind in frames[0].dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    return pd.concat(frames).astype(dict.fromkeys(labelled, "category"))
