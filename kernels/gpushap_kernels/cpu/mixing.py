"""The distinct mixed samples for a model that must be called, and the weighted means of what it returns.

A *pair* is one row with one background row, and pairs are numbered in that order. Two coalitions give a pair
the same sample unless they differ in a column where the two rows do.
"""

from typing import NamedTuple

import numpy as np

from gpushap_kernels.arrays import Array
from gpushap_kernels.jit import allocating_kernel, kernel

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Mixture(NamedTuple):
    """Both tables are integers as wide as their floats, so that NaN equals NaN, and 0 differs from -0."""

    rows: Array
    background: Array
    present: Array  # (1 or rows, coalitions, columns) bool
    bits: Array  # the same, in words of 64 columns


def mixture(rows: Array, present: Array, background: Array) -> Mixture:
    packed = np.packbits(present, axis=2, bitorder="little")
    bits = np.zeros((*packed.shape[:2], -(-packed.shape[2] // 8) * 8), np.uint8)
    bits[:, :, : packed.shape[2]] = packed
    whole = np.dtype(f"i{rows.itemsize}")
    return Mixture(
        _fixed(rows).view(whole), _fixed(background).view(whole), _fixed(present), bits.view(np.uint64)
    )


def find_distinct(mixed: Mixture, pairs: slice) -> tuple[Array, Array]:
    """The (pair, coalition) that makes each distinct sample, and the sample of each (pair, coalition)."""
    count = mixed.present.shape[1]
    slots = np.empty((pairs.stop - pairs.start, count), np.int32)
    sources = np.empty((slots.size, 2), np.int64)
    return sources[: _find_distinct(mixed, pairs.start, (2 * count).bit_length(), slots, sources)], slots


def mix(mixed: Mixture, sources: Array) -> Array:
    samples = np.empty((len(sources), mixed.rows.shape[1]), mixed.rows.dtype)
    _mix(mixed, sources, samples)
    return samples.view(f"f{samples.itemsize}")


def gather(outputs: Array, slots: Array, first_pair: int, weights: Array, totals: Array) -> None:
    """Adds the pairs' weighted outputs to `totals` (rows, coalitions, outputs), singly and in order."""
    _gather(_fixed(outputs), slots, first_pair, _fixed(weights), totals)


def accumulate(outputs: Array, weights: Array, first: int, totals: Array) -> None:
    """Adds the float64 outputs of the samples from `first` on, weighted, to `totals` (cells, outputs).

    A cell has a sample for each weight. Each is added on its own and in order, so the bits do not depend on
    where tiles end.
    """
    _accumulate(_fixed(outputs), _fixed(weights), first, totals)


def _fixed(array: Array) -> Array:
    """Contiguous and read-only, so that one compilation serves whatever users pass."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@allocating_kernel
def _find_distinct(mixed: Mixture, first_pair: int, table_bits: int, slots: Array, sources: Array) -> int:
    n_background, (count, words) = len(mixed.background), mixed.bits.shape[1:]
    differing, table = np.empty(words, np.uint64), np.full(1 << table_bits, -1, np.int64)
    # The samples that are just a background row, and after them just the row, serve other pairs too.
    unmixed, found = np.full(n_background + 1, -1, np.int32), 0
    for at in range(len(slots)):
        row, other = divmod(first_pair + at, n_background)
        bits, differing[:] = mixed.bits[row % len(mixed.bits)], 0
        if other == 0:
            unmixed[n_background] = -1
        for column in range(mixed.rows.shape[1]):
            differs = mixed.rows[row, column] != mixed.background[other, column]
            differing[column >> 6] |= np.uint64(differs) << np.uint64(column & 63)
        for c in range(count):
            digest = taken = left = np.uint64(0)
            for word in range(words):
                key = bits[c, word] & differing[word]
                digest, taken, left = (digest + key) * _SPREAD, taken | key, left | (key ^ differing[word])
                digest ^= digest >> np.uint64(32)
            slot = found
            if not taken or not left:
                end = n_background if taken else other
                slot = unmixed[end] = found if unmixed[end] < 0 else unmixed[end]
            else:
                place = np.int64(digest * _SPREAD >> np.uint64(64 - table_bits))
                while table[place] >= at * count:  # a smaller entry is an earlier pair's, and so is free
                    twin, apart = table[place] - at * count, np.uint64(0)
                    for word in range(words):
                        apart |= (bits[c, word] ^ bits[twin, word]) & differing[word]
                    if not apart:
                        slot = slots[at, twin]
                        break
                    place = (place + 1) & (len(table) - 1)
                table[place] = at * count + c
            slots[at, c], sources[found, 0], sources[found, 1] = slot, first_pair + at, c
            found += slot == found
    return found


@kernel
def _mix(mixed: Mixture, sources: Array, samples: Array) -> None:
    done = 0
    while done < len(samples):
        pair = sources[done, 0]
        row, other = divmod(pair, len(mixed.background))
        own, absent, present = (
            mixed.rows[row],
            mixed.background[other],
            mixed.present[row % len(mixed.present)],
        )
        while done < len(samples) and sources[done, 0] == pair:
            sample, coalition = samples[done], present[sources[done, 1]]
            for column in range(len(own)):
                mine, theirs = own[column], absent[column]
                sample[column] = mine if coalition[column] else theirs
            done += 1


@kernel
def _gather(outputs: Array, slots: Array, first_pair: int, weights: Array, totals: Array) -> None:
    for at in range(len(slots)):
        row, other = divmod(first_pair + at, len(weights))
        for c in range(slots.shape[1]):
            for k in range(outputs.shape[1]):
                totals[row, c, k] += weights[other] * outputs[slots[at, c], k]


@kernel
def _accumulate(outputs: Array, weights: Array, first: int, totals: Array) -> None:
    done = 0
    while done < len(outputs):
        cell, background_row = divmod(first + done, len(weights))
        run = min(len(weights) - background_row, len(outputs) - done)
        for k in range(outputs.shape[1]):
            total = totals[cell, k]
            for step in range(run):
                total += weights[background_row + step] * outputs[done + step, k]
            totals[cell, k] = total
        done += run
