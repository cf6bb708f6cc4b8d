"""CatBoost's target statistics, as further features that are looked up from a row's own.

A statistic belongs to a *projection*: some categorical features, and perhaps the outcomes of some splits.
CatBoost hashes their values v in turn by h = M (h + M v), with M a constant: a sum with a term for each.
"""

from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np

from gpushap.models.catboost_json import Json
from gpushap.models.catboost_labels import hashes
from gpushap.models.errors import NotAForest
from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.lookups import ABOVE, EQUAL, NOT_AT_MOST, WHOLE, Digit, Lookup, make_lookup

_MULTIPLIER, _NO_KEY = 0x4906BA494954CB65, 2**64 - 1
LABEL_OFFSET = 2**31  # CatBoost's hash of a label is signed, and a category's code is not


def label_codes(cells: Sequence[Hashable]) -> list[int | None]:
    return [None if key is None else key ^ LABEL_OFFSET for key in hashes(cells)]


def read_lookups(document: Json, first: int) -> list[Lookup]:
    """Its statistics, in its order, are the features from `first` on."""
    features = document["features_info"]
    numbered = sorted(enumerate(features["ctrs"], first), key=lambda each: repr(each[1]["elements"]))
    lookups = []
    for elements, group in groupby(numbered, lambda each: each[1]["elements"]):
        numbers, statistics = zip(*group, strict=True)
        tables = {
            name: _table(document["ctr_data"][name]) for name in {each["identifier"] for each in statistics}
        }
        keys = np.unique(np.concatenate([own for own, _ in tables.values()]))
        values = np.empty((len(keys) + 1, len(numbers)))
        for column, statistic in enumerate(statistics):
            own, counts = tables[statistic["identifier"]]
            found = _statistic(statistic, counts, document["ctr_data"][statistic["identifier"]])
            values[:, column] = found[-1]
            values[np.searchsorted(keys, own), column] = found[:-1]
        powers = range(len(elements) + 1, 1, -1)
        digits = [
            _digit(each, features, pow(_MULTIPLIER, p, 2**64))
            for each, p in zip(elements, powers, strict=True)
        ]
        shift = sum(digit.multiplier * LABEL_OFFSET for digit in digits if digit.kind == WHOLE) % 2**64
        lookups.append(make_lookup(digits, keys + np.uint64(shift), np.array(numbers), values))
    return lookups


def _table(stored: Json) -> tuple[Array, Array]:
    """The keys, and their counts with a last line of zeros."""
    entries, stride = stored["hash_map"], stored["hash_stride"]
    keys = np.fromiter(map(int, entries[::stride]), np.uint64)
    counts = np.array([entries[k::stride] for k in range(1, stride)], np.float64).T.reshape(len(keys), -1)
    return keys[keys != _NO_KEY], np.pad(counts[keys != _NO_KEY], [(0, 1), (0, 0)])


def _statistic(statistic: Json, counts: Array, stored: Json) -> Array:
    kind, border, total = statistic["ctr_type"], statistic["target_border_idx"], counts.sum(axis=1)
    if kind == "Borders":
        hits = counts[:, border + 1 :].sum(axis=1)
    elif kind == "Buckets":
        hits = counts[:, border]
    elif kind in ("Counter", "FeatureFreq"):
        hits, total = counts[:, 0], np.full(len(counts), stored["counter_denominator"])
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        hits, total = counts.T
    else:
        raise NotAForest(f"gpushap does not know CatBoost's statistic {kind}")
    above, below, shift, scale = (
        np.float32(statistic[name]) for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    return ((hits.astype(np.float32) + above) / (total.astype(np.float32) + below) + shift) * scale


def _digit(element: Json, features: Json, multiplier: int) -> Digit:
    if element["combination_element"] == "float_feature":
        own = _find(features["float_features"], element["float_feature_index"])
        kind = NOT_AT_MOST if nan_is_largest(own) else ABOVE
        return Digit(own["flat_feature_index"], kind, float(np.float32(element["border"])), multiplier)
    feature = _find(features["categorical_features"], element["cat_feature_index"])["flat_feature_index"]
    if element["combination_element"] == "cat_feature_value":
        return Digit(feature, WHOLE, 0.0, multiplier)
    return Digit(feature, EQUAL, float(element["value"] + LABEL_OFFSET), multiplier)


def _find(features: list[Json], index: int) -> Json:
    return next(feature for feature in features if feature["feature_index"] == index)


def nan_is_largest(feature: Json) -> bool:
    return feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
