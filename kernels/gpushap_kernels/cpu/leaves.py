"""A leaf's part in the `PIECE` sums of a table, for each of some patterns.

The part depends only on the row's *pattern*, which has a bit for each player on the path, set if the row
fails that player (after Woodelf, by Nadel and Wettenstein). Without a background, it is the integral in
`plans.walk`. With one, it is the formula in `plans.interventional`, summed over the background's distinct
patterns: rows of the patterns a and b reach the leaf only if a & b is 0, with those in b present and those in
a absent.

Both functions take `count` of `patterns` or, with `every`, all below `count`. `bits` holds each sum's first
player's bit in a pattern and then each sum's second's, which is 0 for a value. `z` is alike, as in `Paths`.
"""

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.lanes import filled, in_range, item, load, ones, store, where
from gpushap_kernels.jit import compact, helper
from gpushap_kernels.plans.clusters import PIECE

MOST_POINTS = 8  # of a quadrature rule: one vector
OFF_PATH = 1 << 32  # the bit of a player who is not on the path
# After the sums' players, `z` has that of each bit, and then scratch.
Z_OF_BIT = 2 * PIECE
_PRODUCTS = Z_OF_BIT + 32
_RATIOS = _PRODUCTS + MOST_POINTS
Z_SIZE = _RATIOS + 2 * PIECE * MOST_POINTS


@helper
def integrate(
    patterns: Array, count: int, every: bool, players: int, rules: Array, bits: Array, z: Array, out: Array
) -> None:
    compact()
    points = (players + 1) >> 1
    rule, one = points * 4 * MOST_POINTS, filled(load(z, 0, PIECE), 1)
    first, second = load(bits, 0, PIECE), load(bits, PIECE, PIECE)
    own, other = load(z, 0, PIECE), load(z, PIECE, PIECE)
    for q in range(points):
        t, rest, at = item(rules, rule + q), item(rules, rule + MOST_POINTS + q), _RATIOS + 2 * PIECE * q
        store(z, at, (one - own) / (own * rest + t))
        store(z, at + PIECE, where(in_range(second, 0, 1), one, (one - other) / (other * rest + t) * 0.5))
    for i in range(count):
        pattern = i if every else item(patterns, i)
        product, rests = (
            load(rules, rule + 2 * MOST_POINTS, MOST_POINTS),
            load(rules, rule + MOST_POINTS, MOST_POINTS),
        )
        for bit in range(players):
            passing = load(rules, rule * (~pattern >> bit & 1), MOST_POINTS)  # the rule of no points is all 0
            product = product * (rests * item(z, Z_OF_BIT + bit) + passing)
        store(z, _PRODUCTS, product)
        passes, other_passes = in_range(first & pattern, 0, 1), in_range(second & pattern, 0, 1)
        total = filled(one, 0)
        for q in range(points):
            failing, at = item(rules, rule + 3 * MOST_POINTS + q), _RATIOS + 2 * PIECE * q
            ratio = where(passes, load(z, at, PIECE), failing)
            ratio = ratio * where(other_passes, load(z, at + PIECE, PIECE), failing * 0.5)
            total = total + ratio * item(z, _PRODUCTS + q)
        store(out, i * PIECE, total)


@helper
def weigh_background(
    patterns: Array,
    count: int,
    every: bool,
    others: Array,
    weights: Array,
    n_others: int,
    integrals: Array,
    bits: Array,
    out: Array,
) -> None:
    """`others` are the background's distinct patterns."""
    compact()
    is_value, line = in_range(load(bits, PIECE, PIECE), 0, 1), integrals.shape[1]
    members, zero = load(bits, 0, PIECE) | load(bits, PIECE, PIECE), filled(load(integrals, 0, PIECE), 0)
    for i in range(count):
        store(out, i * PIECE, zero)
    for other in range(n_others):
        b = item(others, other)
        free, lacking = (count - 1) & ~b, members & ~b
        i = free if every else count - 1
        while i >= 0:
            a = i if every else item(patterns, i)
            if a & b == 0:
                at = (ones(b) + 2) * line + ones(a) + 2
                present = where(is_value, item(integrals, at - line), item(integrals, at - 2 * line) / 2)
                absent = where(is_value, -item(integrals, at - 1), item(integrals, at - 2) / 2)
                part = where(in_range(members & b, 0, 1), absent, item(integrals, at - line - 1) / -2)
                part = where(
                    in_range(lacking, 0, 1), present, where(in_range(lacking & ~a, 0, 1), part, zero)
                )
                store(out, i * PIECE, load(out, i * PIECE, PIECE) + part * item(weights, other))
            i = (i - 1) & free if every and i else i - 1  # the next subset of `free`, or the next row
