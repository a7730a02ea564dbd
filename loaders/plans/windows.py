"""Which segments are shuffled together, in an epoch over a segmented split.

The epoch goes from window to window, so that a node needs only two windows at a time. Each holds
every group in its share, with segments from all over that group.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from threading import Lock

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import derive, keys_for
from loaders.plans.runs import changes, expand
from loaders.plans.sampling import draws_before

DEFAULT_WINDOW_MB = 4096.0
_MOST_VISITS = 1024  # in a window: each is a file to open and map


@dataclass(frozen=True)
class Visits:
    """A visit takes rows from one part of a view. Each array is [visits]."""

    parts: Array
    counts: Array
    drawn: Array | None  # if rows are sampled: how many its part has given before, in any epoch

    @classmethod
    def of(cls, groups: Array, counts: Array, epoch: int, quota: Array | None) -> "Visits":
        """Each argument is by part, but `quota` by group.

        A part that gives more rows than it has is visited several times, in different windows.
        """
        if quota is None:
            return cls(np.arange(len(counts)), counts, None)
        drawn = draws_before(epoch, groups, counts, quota)
        draws = draws_before(epoch + 1, groups, counts, quota) - drawn
        times = -(-draws // counts)
        parts, turn = np.arange(len(counts)).repeat(times), expand(0 * times, times)
        low, high = (draws[parts] * n // times[parts] for n in (turn, turn + 1))
        return cls(parts, high - low, drawn[parts] + low)

    def __getitem__(self, index: Array) -> "Visits":
        drawn = None if self.drawn is None else self.drawn[index]
        return Visits(self.parts[index], self.counts[index], drawn)


def largest_window(sizes: Array, window_bytes: int) -> int:
    """In bytes, of any epoch. A window may need room for two segments, however small it is."""
    return min(int(sizes.sum()), max(window_bytes, 2 * int(sizes.max(initial=0))))


def arrange(groups: Array, sizes: Array, window_bytes: int, key: int | None) -> list[Array]:
    """The visits of each window, ascending. `groups` (ascending) and `sizes` are by visit."""
    if not len(sizes):
        return []
    # A visit lies in the window that holds its middle, so a window may gain a segment's size.
    total, room = int(sizes.sum()), max(window_bytes - int(sizes.max()), window_bytes // 2, 1)
    count = max(
        1 if total <= window_bytes else math.ceil(total / room), -(-len(sizes) // _MOST_VISITS)
    )
    order = np.arange(len(sizes))
    if key is not None:
        places = np.empty(len(sizes))
        edges = list(pairwise(changes(groups).tolist()))
        # Each group starts at another point, or all that have one segment would meet half way.
        turns = keys_for(derive(key, "phases"), np.arange(len(edges))).argsort()
        for (first, end), turn in zip(edges, turns, strict=True):
            own = first + _spread(end - first, count, derive(key, int(groups[first])))
            places[own] = _points(sizes[own], (turn + 0.5) / len(edges))
        order = places.argsort(kind="stable")
    windows = (_points(sizes[order], 0.5) * count).astype(np.int64)
    return [np.sort(order[low:high]) for low, high in pairwise(changes(windows).tolist())]


def _spread(visits: int, windows: int, key: int) -> Array:
    """An order in which each of `windows` stretches has one of every `windows` neighbours."""
    numbers = np.arange(visits)
    shuffled = np.lexsort([keys_for(key, numbers), numbers // windows])
    sizes = np.minimum(windows, visits - numbers // windows * windows)
    jitter = (keys_for(derive(key, "jitter"), numbers) >> np.uint64(11)) / 2.0**53
    return np.asarray(shuffled[((numbers % windows + jitter) / sizes).argsort(kind="stable")])


def _points(sizes: Array, within: float) -> Array:
    """Of items end to end: the point so far through each, as a share of the whole."""
    return np.asarray((sizes.cumsum() - sizes * (1 - within)) / sizes.sum())


class LazyEdges:
    """Where each window starts in some count, worked out only as far as it is asked for."""

    def __init__(self, windows: int, size_of: Callable[[int], int]) -> None:
        self._windows, self._size_of = windows, size_of
        self._edges, self._lock = np.zeros(1, np.int64), Lock()

    def __len__(self) -> int:
        return self._windows

    def past(self, place: int) -> Array:
        """They go beyond `place`, or else to the end."""
        if self._edges[-1] <= place:
            with self._lock:
                while self._edges[-1] <= place and len(self._edges) <= self._windows:
                    size = self._size_of(len(self._edges) - 1)
                    self._edges = np.append(self._edges, self._edges[-1] + size)
        return self._edges

    def start(self, window: int) -> int:
        while len(edges := self._edges) <= window:
            self.past(int(edges[-1]))
        return int(edges[window])

    def window_of(self, places: Array) -> Array:
        return np.asarray(self.past(int(places.max())).searchsorted(places, "right") - 1)


def by_window(windows: Array) -> Iterator[tuple[int, slice]]:
    """Each run of one window's number."""
    edges = changes(windows).tolist()
    return ((int(windows[low]), slice(low, high)) for low, high in pairwise(edges))
