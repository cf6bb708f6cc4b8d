"""The sections of the report, each made from one survey of the result."""

from functools import partial

import numpy as np
import pandas as pd

from gpushap import plots
from gpushap.analysis.clustering import arrange, typical_rows
from gpushap.analysis.columns import column_of
from gpushap.analysis.relations import Relations, relations_from
from gpushap.analysis.survey import Survey, outputs_of
from gpushap.plots.matrices import side_of
from gpushap.plots.style import list_height
from gpushap.plots.wording import level, number, rows_remark
from gpushap.report.parts import Picture, Section, Table, draw
from gpushap.report.provenance import provenance
from gpushap.results.explanation import Explanation
from gpushap.runtime.storage import Place

_WIDE, _TILE = 10.0, 5.8  # inches
_LISTED, _TABULATED, _DEPENDENCES, _RELATED = 15, 1000, 6, 10
_CLUSTERS, _CLUSTERED_ROWS = 5, 2000


def sections(found: Survey, folder: Place | None, compared: list[Section]) -> list[Section]:
    has_base = not np.isnan(found.sample.base_values).any()
    makers = (
        (_summary, _dependence, _clusters, _relations, _notable_rows)
        if has_base
        else (_summary, _dependence, _relations)
    )
    return [
        _importance(found),
        *compared,
        *filter(None, (make(found) for make in makers)),
        provenance(found, folder),
    ]


def _height(found: Survey, most: int) -> float:
    return list_height(min(len(found.ranking), most))


def _importance(found: Survey) -> Section:
    ranking = found.ranking.iloc[:_TABULATED]
    total = found.ranking.sum() or 1
    lines = [
        [str(rank), str(name), number(value), f"{value / total:.1%}"]
        for rank, (name, value) in enumerate(ranking.items(), 1)
    ]
    which = "All features" if len(ranking) == len(found.ranking) else f"The leading {len(ranking):,} features"
    if isinstance(found.by_output, pd.DataFrame):
        which += f", for output {found.ranking.name}"
    return Section(
        "importance",
        "Importance",
        "How far each feature moves a prediction, up or down, on average over all rows.",
        wide=[draw(partial(plots.bar, found, _LISTED), (_WIDE, _height(found, _LISTED)), "Importance bars")],
        tables=[Table(["Rank", "Feature", "Mean |attribution|", "Share"], lines, (0, 2, 3), which)],
    )


def _summary(found: Survey) -> Section:
    size = (_WIDE, _height(found, _LISTED) + 0.3)
    return Section(
        "summary",
        "Summary",
        "Each dot is one row. To the right of zero the feature raised that row's prediction, and to the left "
        "it lowered it.",
        wide=[draw(partial(plots.beeswarm, found, _LISTED), size, "Attributions of the leading features")],
    )


def _dependence(found: Survey) -> Section:
    columns = {j: column_of(found.sample, j) for j in found.leading(_LISTED)}
    tiles = [
        draw(partial(plots.dependence, found, j), (_TILE, 3.9), f"Dependence on {columns[j].name}")
        for j in [j for j, column in columns.items() if not column.missing.all()][:_DEPENDENCES]
    ]
    text = (
        "A feature's attribution against its value. Vertical spread comes from interactions, and the colour "
        "is the feature that accounts for most of it."
    )
    absent = "The result holds no values of the leading features, so there is nothing to plot against."
    return Section("dependence", "Dependence", text if tiles else absent, tiles=tiles)


def _clusters(found: Survey) -> Section:
    rows = found.sample[:_CLUSTERED_ROWS]
    labels = arrange(rows, _CLUSTERS)[1]
    typical = typical_rows(rows, labels)
    outputs = outputs_of(typical)
    step = float(np.abs(typical.values).max())
    lines = [
        [str(k), f"{size / len(rows):.1%}", level(outputs[k], step), _reasons(typical[k])]
        for k, size in enumerate(np.bincount(labels))
    ]
    plot = partial(plots.stacked_force, found, _CLUSTERS, max_rows=_CLUSTERED_ROWS)
    return Section(
        "clusters",
        "Clusters",
        "Rows that get their predictions for similar reasons, by hierarchical clustering of the attributions "
        f"of {rows_remark(len(rows), found.n_rows)}.",
        wide=[draw(plot, (_WIDE, 4.2), "Stacked force plot of the clustered rows")],
        tables=[Table(["Cluster", "Rows", "Mean prediction", "Largest mean attributions"], lines, (0, 1, 2))],
    )


def _reasons(row: Explanation) -> str:
    largest = np.argsort(-np.abs(row.values), kind="stable")[:3]
    return ", ".join(f"{row.feature_names[j]} ({number(row.values[j], signed=True)})" for j in largest)


def _relations(found: Survey) -> Section | None:
    if found.pairs is None or len(found.ranking) < 2:
        return None
    relations = relations_from(found.pairs, others=np.nan)
    size = (_TILE, side_of(min(len(found.ranking), _RELATED)) - 0.6)
    tiles = [draw(partial(plots.interaction_heatmap, found, _RELATED), size, "Interactions", "Interactions")]
    tiles += [
        draw(
            partial(plots.relations, relations, kind, _RELATED), size, f"The {kind} matrix", kind.capitalize()
        )
        for kind in ("synergy", "redundancy", "independence")
    ]
    return Section(
        "relations",
        "Relations",
        "Given another feature, a feature's attribution splits into three shares. Synergy needs the other "
        "feature, redundancy repeats it, and independence is the rest. They are computed from all rows.",
        tiles=tiles,
        tables=[_closest_pairs(relations)],
    )


def _closest_pairs(relations: Relations) -> Table:
    names = relations.synergy.index
    shares = np.stack([relations.synergy, relations.redundancy, relations.independence], axis=-1)
    independence = np.where(np.eye(len(names), dtype=bool), np.nan, shares[..., 2])
    closest = np.unravel_index(
        np.argsort(independence, axis=None, kind="stable")[:_RELATED], independence.shape
    )
    lines = [
        [names[i], names[j], *(f"{share:.1%}" for share in shares[i, j])]
        for i, j in zip(*closest, strict=True)
        if independence[i, j] < 1
    ]
    return Table(["Feature", "Given", "Synergy", "Redundancy", "Independence"], lines, (2, 3, 4))


def _notable_rows(found: Survey) -> Section:
    sample = found.sample
    median = np.argsort(outputs_of(sample), kind="stable")[len(sample) // 2]
    opposed = np.minimum(np.maximum(sample.values, 0).sum(axis=1), np.maximum(-sample.values, 0).sum(axis=1))
    sampled = " in the sample" if len(sample) < found.n_rows else ""
    notable = {
        "the highest prediction": found.highest,
        "the lowest prediction": found.lowest,
        f"the median prediction{sampled}": sample[[median]],
        f"the strongest opposing forces{sampled}": sample[[np.argmax(opposed)]],
    }
    tiles: dict[int, Picture] = {}
    for reason, row in notable.items():
        at = int(row.row_numbers[0])
        if at not in tiles:
            size = (_TILE, _height(found, 8) + 0.3)
            tiles[at] = draw(
                partial(plots.waterfall, row, 8), size, f"Waterfall of row {at}", f"Row {at:,}: {reason}"
            )
    text = "The steps from the base value to a row's prediction. Rows are counted from 0."
    return Section("rows", "Notable rows", text, tiles=list(tiles.values()))
