"""Arithmetic on runs of consecutive numbers, which stand in for arrays as long as a corpus."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from threading import Lock

import numpy as np

from loaders.format.columns import Array

NEVER = 2**62  # a count that no run reaches


def edges_of(counts: Array) -> Array:
    """Return where runs start, end to end, and then where they end: 2 and 3 give 0, 2, 5."""
    edges = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=edges[1:])
    return edges


def locate(edges: Array, indices: Array) -> tuple[Array, Array]:
    """Return the run that holds each index, and how far into it the index lies."""
    run = edges.searchsorted(indices, "right") - 1
    return run, indices - edges[run]


def expand(starts: Array, counts: Array) -> Array:
    """Return range(start, start + count) for each run, end to end."""
    numbers: Array = (starts - (counts.cumsum() - counts)).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


def numbered(counts: Array) -> Array:
    """Return 0, 1, 2 and so on within each run: counts of 2 and 3 give 0, 1, 0, 1, 2."""
    return expand(np.zeros_like(counts), counts)


def changes(*columns: Array) -> Array:
    """Return the edges of the runs in which no column changes."""
    edge = np.zeros(len(columns[0]) + 1, bool)
    edge[0] = edge[-1] = True
    for column in columns:
        edge[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(edge)


def overlaps(edges: Array, starts: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Cut stretches at `edges`, and return each piece's run, its start in that, and its length."""
    first, skips = locate(edges, starts)
    counts = edges.searchsorted(starts + lengths) - first
    runs = expand(first, counts)
    bounds = edges_of(counts)
    lows, highs = np.zeros_like(runs), edges[1:][runs] - edges[runs]
    lows[bounds[:-1]] = skips
    highs[bounds[1:] - 1] = starts + lengths - edges[first + counts - 1]
    return runs, lows, highs - lows


def equal_runs(values: Array) -> Iterator[tuple[int, slice]]:
    """Yield each run of equal values, as that value and its slice."""
    edges = changes(values).tolist()
    return ((int(values[low]), slice(low, high)) for low, high in pairwise(edges))


def indices_by_value(values: Array) -> Iterator[tuple[int, Array]]:
    """Yield each value of some small numbers, with the ascending indices that hold it."""
    largest = values.max(initial=0)
    if len(values) and not largest:
        return iter([(0, np.arange(len(values)))])
    # NumPy sorts narrow keys by radix, several times faster.
    order = values.astype(np.min_scalar_type(largest)).argsort(kind="stable")
    return ((value, order[run]) for value, run in equal_runs(values[order]))


class LazyEdges:
    """The edges of runs whose sizes cost something to learn, worked out only as far as asked."""

    def __init__(self, runs: int, size_of: Callable[[int], int]) -> None:
        self._runs, self._size_of = runs, size_of
        self._edges, self._lock = np.zeros(1, np.int64), Lock()

    def past(self, index: int) -> Array:
        """Return the edges up to one that lies beyond `index`, or else all of them."""
        if self._edges[-1] <= index:
            with self._lock:
                while self._edges[-1] <= index and len(self._edges) <= self._runs:
                    size = self._size_of(len(self._edges) - 1)
                    self._edges = np.append(self._edges, self._edges[-1] + size)
        return self._edges

    def start(self, run: int) -> int:
        while len(edges := self._edges) <= run:
            self.past(int(edges[-1]))
        return int(edges[run])

    def run_of(self, indices: Array) -> Array:
        return np.asarray(self.past(int(indices.max())).searchsorted(indices, "right") - 1)
