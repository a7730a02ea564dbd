"""Random draws for many rows at once, each from its own key."""

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import keys_along, keys_for
from loaders.plans.runs import edges_of, expand


def rekeyed(keys: Array, use: int) -> Array:
    """Return keys for another use, which are independent of these."""
    return keys_for((use + 1) << 40, keys)


def chosen(keys: Array, counts: Array, sizes: Array) -> Array:
    """Return a mask with `counts` of each row's `sizes` places, end to end. All are as likely.

    This is Floyd's way, for all draws at once. A row's draws reach up to each of its last `counts`
    places in turn, and one that hits a taken place takes the highest that it could reach instead.
    """
    edges = edges_of(sizes)
    starts, highest = edges[:-1].repeat(counts), expand(edges[1:] - counts, counts)
    places = starts + (keys_along(keys, counts) * (highest - starts + 1) >> 32)
    draws = np.arange(len(places), dtype=np.int32)
    first_hits = np.full(edges[-1], len(draws), np.int32)  # by place: the first draw that hits it
    np.minimum.at(first_hits, places, draws)
    mask = first_hits < len(draws)
    # A place that is taken instead turns away the draw that hits it, which can only be a later one.
    turned_away = np.flatnonzero(first_hits.take(places) != draws)
    while len(turned_away):
        instead = highest.take(turned_away)
        mask[instead] = True
        turned_away = first_hits.take(instead)
        turned_away = turned_away[turned_away < len(draws)]
    return mask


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
