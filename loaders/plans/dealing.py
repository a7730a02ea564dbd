"""Which segments are shuffled together.

A pass over a source goes from window to window, so that a node needs only two windows at a time.
Each holds every group in its share, with segments from all over that group.
"""

import math
from itertools import pairwise

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import derive, keys_for, uniform
from loaders.plans.runs import changes

DEFAULT_WINDOW_MB = 4096.0
MOST_SEGMENTS = 1024  # in a window: each is a file to open and map


def fair_share(sizes: list[int], total: int) -> int:
    """Return the most that each may take of a total, as sources do of one window's bytes.

    A small one leaves what it does not need to the others: sizes of 10, 500 and 900 share a
    total of 100 as 10, 45 and 45.
    """
    left = total
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > left:
            return max(left // (len(sizes) - done), 1)
        left -= size
    return total


def is_one_window(sizes: Array, window_bytes: int) -> bool:
    """Return whether segments of these sizes always make a single window."""
    return len(sizes) <= 1 or (int(sizes.sum()) <= window_bytes and len(sizes) <= MOST_SEGMENTS)


def largest_window(sizes: Array, window_bytes: int) -> int:
    """Return the most bytes in any window. However small, one may need room for two segments."""
    return min(int(sizes.sum()), max(window_bytes, 2 * int(sizes.max(initial=0))))


def arrange(groups: Array, sizes: Array, window_bytes: int, key: int | None) -> list[Array]:
    """Return the segments of each window, ascending. `groups` and `sizes` are by segment.

    With a key, `groups` must ascend. Without one, each window is a run of neighbours.
    """
    if not len(sizes):
        return []
    # A segment lies in the window that holds its middle, so a window may gain a segment's size.
    total, room = int(sizes.sum()), max(window_bytes - int(sizes.max()), window_bytes // 2, 1)
    count = max(
        1 if total <= window_bytes else math.ceil(total / room), -(-len(sizes) // MOST_SEGMENTS)
    )
    order = np.arange(len(sizes))
    if key is not None:
        points = np.empty(len(sizes))
        edges = list(pairwise(changes(groups).tolist()))
        # Each group starts at another point, or all that have one segment would meet half way.
        places = keys_for(derive(key, "phases"), np.arange(len(edges))).argsort()
        for (first, end), place in zip(edges, places, strict=True):
            members = first + _spread(end - first, count, derive(key, int(groups[first])))
            points[members] = _points(sizes[members], (place + 0.5) / len(edges))
        order = points.argsort(kind="stable")
    windows = (_points(sizes[order], 0.5) * count).astype(np.int64)
    return [np.sort(order[low:high]) for low, high in pairwise(changes(windows).tolist())]


def _spread(segments: int, windows: int, key: int) -> Array:
    """Return an order whose `windows` stretches each have one of every so many neighbours."""
    numbers = np.arange(segments)
    shuffled = np.lexsort([keys_for(key, numbers), numbers // windows])
    sizes = np.minimum(windows, segments - numbers // windows * windows)
    jitter = uniform(keys_for(derive(key, "jitter"), numbers))
    return np.asarray(shuffled[((numbers % windows + jitter) / sizes).argsort(kind="stable")])


def _points(sizes: Array, within: float) -> Array:
    """Return the point so far through each of some items end to end, as a share of the whole."""
    return np.asarray((sizes.cumsum() - sizes * (1 - within)) / sizes.sum())
