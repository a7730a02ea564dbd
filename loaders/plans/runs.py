"""Arithmetic on runs of consecutive numbers, which stand in for arrays as long as a corpus."""

import numpy as np

from loaders.format.columns import Array


def edges_of(counts: Array) -> Array:
    """int64 [runs + 1]: where each run starts when they lie end to end, then where they end."""
    edges = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=edges[1:])
    return edges


def locate(edges: Array, places: Array) -> tuple[Array, Array]:
    """The run that holds each place, and how far into it the place lies."""
    run = edges.searchsorted(places, "right") - 1
    return run, places - edges[run]


def expand(starts: Array, counts: Array) -> Array:
    """range(start, start + count) for each run, end to end."""
    numbers: Array = (starts - (counts.cumsum() - counts)).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


def changes(*columns: Array) -> Array:
    """The edges of the runs in which no column changes."""
    edge = np.zeros(len(columns[0]) + 1, bool)
    edge[[0, -1]] = True
    for column in columns:
        edge[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(edge)


def overlaps(edges: Array, starts: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Stretches cut at `edges`: each piece's run, its start within that run, and its length."""
    first, skips = locate(edges, starts)
    counts = edges.searchsorted(starts + lengths) - first
    runs = expand(first, counts)
    bounds = edges_of(counts)
    lows, highs = np.zeros_like(runs), edges[1:][runs] - edges[runs]
    lows[bounds[:-1]] = skips
    highs[bounds[1:] - 1] = starts + lengths - edges[first + counts - 1]
    return runs, lows, highs - lows
