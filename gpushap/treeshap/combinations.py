"""Who gets the credit for a feature that is looked up from several players, as CatBoost's combinations are.

Against a background the walk finds each member's exact part. Without one, the model does not say how the
training rows would go if only some members were known. So, as in CatBoost's own values, each set of
categorical members plays as one, and its value is shared evenly among them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.plans.lookups import WHOLE, Lookup


class Cast(NamedTuple):
    player_of_feature: Array  # the sets that play as one follow the real players
    joints: list[Lookup]
    shares: Any = None  # sparse (real players, all players), if there are such sets


def cast_players(
    lookups: Sequence[Lookup], player_of_feature: Array, count: int, has_background: bool
) -> Cast:
    player, joints, sets = player_of_feature.copy(), [], dict[tuple[int, ...], int]()
    for lookup in lookups:
        members = [digit.feature for digit in lookup.digits if has_background or digit.kind == WHOLE]
        own = tuple(np.unique(player_of_feature[members]).tolist())
        is_set = len(own) > 1 and not has_background
        player[lookup.features] = sets.setdefault(own, count + len(sets)) if is_set else own[0]
        joints += [lookup] * (len(own) > 1 and has_background)
    if not sets:
        return Cast(player, joints)
    from scipy import sparse

    everyone = [*((each,) for each in range(count)), *sets]
    sizes = np.array(list(map(len, everyone)))
    columns = (1 / sizes).repeat(sizes), np.concatenate(everyone), np.append(0, np.cumsum(sizes))
    return Cast(player, joints, sparse.csc_array(columns, (count, len(everyone))).tocsr())


def shares_of_pairs(shares: Any, pairs: Array | None) -> Any:
    """From all players' interactions to the real players', or to their values and some pairs."""
    from scipy import sparse

    both = sparse.kron(shares, shares, "csr")
    if pairs is None:
        return both
    return sparse.vstack(
        [sparse.kron(shares, np.ones((1, shares.shape[1]))), both[pairs @ [shares.shape[0], 1]]]
    )


def shared_pairs(shares: Any, pairs: Array) -> Array:
    """The real players who can interact, given the pairs of all players who can."""
    linked = np.eye(shares.shape[1])
    linked[*pairs.T] = linked[*pairs.T[::-1]] = 1
    return np.argwhere(np.triu(shares @ (shares @ linked).T, 1))
