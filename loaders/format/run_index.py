"""Which of a few runs each of many places is in, several times faster than by binary search."""

import numpy as np

from loaders.format.columns import Array

_BUCKETS = 64  # for each run


class RunIndex:
    def __init__(self, starts: Array) -> None:
        """`starts` ascend, from 0 or more."""
        self._starts, self._nexts = starts, np.append(starts, np.iinfo(np.int64).max)
        end = int(starts.max(initial=0))
        self._shift = (end // (_BUCKETS * max(len(starts), 1))).bit_length()
        firsts = np.arange((end >> self._shift) + 1) << self._shift
        self._counts = starts.searchsorted(firsts, "right")  # by bucket: the runs started by then

    def runs(self, places: Array) -> Array:
        """Return the last run that starts at or before each place; -1 where none does."""
        counts = self._counts.take(places >> self._shift, mode="clip")
        late = np.flatnonzero(places >= self._nexts.take(counts))
        counts[late] = self._starts.searchsorted(places[late], "right")
        return np.asarray(counts - 1)

    def locate(self, places: Array) -> tuple[Array, Array]:
        """Return the run that holds each place, and how far into it the place lies."""
        runs = self.runs(places)
        return runs, places - self._starts.take(runs)
