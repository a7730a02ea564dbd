"""Random draws for many rows at once, each from its own key."""

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import keys_for
from loaders.plans.runs import edges_of
from loaders.transforms.pieces_of_rows import numbered, sums


def rekeyed(keys: Array, use: int) -> Array:
    """Return keys for another use, which are independent of these."""
    return keys_for(use + 1 << 40, keys)


def keys_within(keys: Array, counts: Array) -> Array:
    """Return so many keys for each key, end to end."""
    return keys_for(keys.repeat(counts), numbered(counts))


def uniform(keys: Array) -> Array:
    """Return a float from 0 up to 1 for each key."""
    fractions: Array = (keys >> np.uint64(11)).view(np.int64) * 2.0**-53
    return fractions


def chosen(keys: Array, counts: Array, sizes: Array) -> Array:
    """Return a mask with `counts` of each row's `sizes` places, end to end. All are as likely.

    A row draws as many places as it still lacks, until it has enough different ones. One that is
    to have most places draws those that it leaves out.
    """
    is_inverted = 2 * counts > sizes
    wanted = np.where(is_inverted, sizes - counts, counts)
    edges = edges_of(sizes)
    mask, rows, turn = np.zeros(edges[-1], bool), np.flatnonzero(wanted), 0
    last_drawn = np.empty(edges[-1], np.int32)
    lacking = wanted[rows]
    while len(rows):
        fractions = uniform(keys_within(rekeyed(keys[rows], turn), lacking))
        places = (fractions * sizes[rows].repeat(lacking)).astype(np.int64)
        places += edges[rows].repeat(lacking)
        # Of the draws that hit one place, one is left in `last_drawn`, and counts.
        last_drawn[places] = draws = np.arange(len(places), dtype=np.int32)
        is_new = (last_drawn[places] == draws) & ~mask[places]
        mask[places] = True
        lacking = lacking - sums(is_new, lacking)
        rows, lacking, turn = rows[lacking > 0], lacking[lacking > 0], turn + 1
    return mask ^ is_inverted.repeat(sizes) if is_inverted.any() else mask


def partitioned(keys: Array, counts: Array, totals: Array) -> Array:
    """Return `counts` lengths of 1 or more for each row, which add up to its total."""
    gaps = totals - 1
    cuts = np.flatnonzero(chosen(keys, counts - 1, gaps))
    ends = np.empty(counts.sum(), np.int64)
    is_last = np.zeros(len(ends), bool)
    is_last[counts.cumsum() - 1] = True
    ends[is_last] = totals.cumsum()
    ends[~is_last] = cuts + 1 + np.arange(len(counts)).repeat(counts - 1)
    return np.diff(ends, prepend=0)
