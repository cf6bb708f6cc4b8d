"""Drops features that repeat others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpushap.analysis.relations import Relations
from gpushap.errors import InputError
from gpushap.validation import real_number

_REASONS = ["redundant_with", "redundancy", "mean_synergy", "mean_synergy_of_kept"]


@dataclass(frozen=True, eq=False)
class Selection:
    """Both lists are in the order of the features. `reasons` has a line for each dropped one."""

    kept: list[str]
    dropped: list[str]
    reasons: pd.DataFrame


def select_features(relations: Relations, threshold: float = 0.5) -> Selection:
    """Of two features whose redundancy passes `threshold`, drops the one with less mean synergy.

    A pair's redundancy is the larger of its two directions. Features are taken in falling order of mean
    synergy, and one is dropped only for a feature that has been kept, so its stand-in is never lost too.
    """
    require_threshold(threshold)
    if not isinstance(relations, Relations):
        raise InputError(f"expected the result of feature_relations, not a {type(relations).__name__}")
    names, directed = list(relations.redundancy.index), relations.redundancy.to_numpy()
    if np.isnan(directed).any():
        raise InputError("selection needs the relations of all pairs: use feature_relations(model, X)")
    redundancy = np.maximum(directed, directed.T)
    synergy = relations.synergy.to_numpy().sum(axis=1) / max(len(names) - 1, 1)  # the diagonal is zero
    kept: list[int] = []
    reasons = {}
    for i in np.argsort(-synergy, kind="stable").tolist():
        j = kept[int(np.argmax(redundancy[i, kept]))] if kept else None
        if j is not None and redundancy[i, j] > threshold:
            reasons[i] = (names[j], redundancy[i, j], synergy[i], synergy[j])
        else:
            kept.append(i)
    dropped = [names[i] for i in sorted(reasons)]
    table = pd.DataFrame([reasons[i] for i in sorted(reasons)], pd.Index(dropped, name="dropped"), _REASONS)
    return Selection([names[i] for i in sorted(kept)], dropped, table)


def require_threshold(threshold: object) -> None:
    real_number("threshold", threshold, 0, 1, "[]")
