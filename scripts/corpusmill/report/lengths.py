"""Row lengths in tokens, from a split's table of classes: no row is read."""

import math
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import MISSING, Array

BINS = 40
TAIL = 0.995  # the axis ends at this quantile, so that one long row does not flatten the chart


@dataclass(frozen=True)
class Lengths:
    """One column. Bin i holds lengths from i * width; the last also holds all longer ones."""

    shortest: int
    median: int
    p95: int
    longest: int
    width: int
    counts: Array  # int64 [bins]

    def bins(self, lengths: Array) -> Array:
        return np.asarray(np.minimum(lengths // self.width, len(self.counts) - 1))

    def label(self, bin: int) -> str:
        low, high = bin * self.width, (bin + 1) * self.width - 1
        high = max(high, self.longest) if bin == len(self.counts) - 1 else high
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def lengths(classes: Array, side: int) -> Lengths | None:
    """None if no row has this side."""
    present = classes[:, 1 + side] != MISSING
    if not present.any():
        return None
    values, inverse = np.unique(classes[present, 1 + side], return_inverse=True)
    rows = _summed(inverse, classes[present, -1], len(values))
    ranks = np.cumsum(rows)
    median, p95, end = values[np.searchsorted(ranks, ranks[-1] * np.array([0.5, 0.95, TAIL]))]
    width = round_step((end + 1) / BINS)
    bins = int(end // width) + 1
    counts = _summed(np.minimum(values // width, bins - 1), rows, bins)
    return Lengths(int(values[0]), int(median), int(p95), int(values[-1]), width, counts)


def joint(classes: Array, source: Lengths, target: Lengths) -> Array:
    """int64 [source bins, target bins]: the rows that have both sides."""
    both = classes[classes[:, 1] != MISSING]
    shape = len(source.counts), len(target.counts)
    cells = source.bins(both[:, 1]) * shape[1] + target.bins(both[:, 2])
    return _summed(cells, both[:, -1], math.prod(shape)).reshape(shape)


def round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20, ... that is at least `least`."""
    power = 10 ** int(math.log10(max(least, 1)))
    return int(next(step * power for step in (1, 2, 5, 10) if step * power >= least))


def _summed(bins: Array, rows: Array, size: int) -> Array:
    return np.bincount(bins, rows, size).astype(np.int64)
