"""Which source gives each unit of one epoch.

A schedule has an entry for each unit, and its entries count from 0 in the epoch.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.passes import RowLimits
from loaders.plans.runs import equal_runs, expand
from loaders.plans.source import Source
from loaders.plans.spans import TO_THE_END

_BLOCK = 1 << 15  # entries of an epoch of quotas that are put in order at once, roughly


class Schedule(ABC):
    sources: Sequence[Source]

    @abstractmethod
    def count_up_to(self, wanted: int) -> int:
        """Return a number of entries that the epoch has: at least `wanted`, or else all of them."""

    @abstractmethod
    def at(self, entries: Array) -> tuple[Array, Array]:
        """Return the source of each entry, and the number of its unit in that source."""

    @abstractmethod
    def next_units(self, entry: int) -> tuple[Array, Array]:
        """Return each source's next unit from an entry on, and how many of its rows are taken."""

    @abstractmethod
    def entries_of(self, source: int, units: Array) -> Array:
        """Undo `at`: return the entry of each of these units of a source, which ascend."""

    def row_limits(self, sources: Array, units: Array) -> RowLimits | None:
        """Return which rows of these units the epoch has, unless it has them all."""
        return None


class OnePass(Schedule):
    """The epoch of a split is one pass of its only source. It is counted only as far as asked."""

    def __init__(self, source: Source, is_over: bool) -> None:
        self.sources, self._is_over = [source], is_over

    def count_up_to(self, wanted: int) -> int:
        return 0 if self._is_over else self.sources[0].left(wanted)

    def at(self, entries: Array) -> tuple[Array, Array]:
        return np.zeros_like(entries), entries

    def next_units(self, entry: int) -> tuple[Array, Array]:
        return np.array([entry]), np.array([0])

    def entries_of(self, source: int, units: Array) -> Array:
        return units


class Quotas(Schedule):
    """Each source gives a stretch of its rows, and all are spread evenly over the epoch.

    Of a source's n units, the k-th comes (k + 1/2) / n of the way through. `starts` and `ends` are
    [sources, 2]: a unit, and a number of rows into it.
    """

    def __init__(self, sources: Sequence[Source], starts: Array, ends: Array) -> None:
        self.sources, self._starts, self._ends = sources, starts, ends
        is_empty = (starts == ends).all(axis=1)
        self._counts = np.where(is_empty, 0, ends[:, 0] - starts[:, 0] + (ends[:, 1] > 0))
        self._total = int(self._counts.sum())
        self._blocks = self._total // _BLOCK + 1
        self._block = lru_cache(2)(partial(_block, self._counts, self._blocks))

    def count_up_to(self, wanted: int) -> int:
        return self._total

    def at(self, entries: Array) -> tuple[Array, Array]:
        sources, before = np.empty_like(entries), np.empty_like(entries)
        unplaced = np.arange(len(entries))
        while len(unplaced):
            had, block_sources, numbers = self._block_of(int(entries[unplaced].min()))
            within = entries[unplaced] - had.sum()
            is_here = within < len(numbers)
            indices, within, unplaced = unplaced[is_here], within[is_here], unplaced[~is_here]
            sources[indices], before[indices] = block_sources[within], numbers[within]
        return sources, self._starts[sources, 0] + before

    def _block_of(self, entry: int) -> tuple[Array, Array, Array]:
        number = entry * self._blocks // self._total
        while _had(self._counts, self._blocks, number).sum() > entry:
            number -= 1
        while _had(self._counts, self._blocks, number + 1).sum() <= entry:
            number += 1
        return self._block(number)

    def next_units(self, entry: int) -> tuple[Array, Array]:
        had = self._counts
        if entry < self._total:
            had, sources, _ = self._block_of(entry)
            had = had + np.bincount(sources[: entry - had.sum()], minlength=len(had))
        units, skips = self._starts[:, 0] + had, np.where(had, 0, self._starts[:, 1])
        is_done = had == self._counts
        end_units, end_skips = self._ends.T
        return np.where(is_done, end_units, units), np.where(is_done, end_skips, skips)

    def entries_of(self, source: int, units: Array) -> Array:
        before, entries = units - self._starts[source, 0], np.empty_like(units)
        # This is the last block before which `_had` gives the source no more than `before`.
        blocks = (2 * self._blocks * before + self._blocks - 1) // (2 * self._counts[source])
        for block, run in equal_runs(blocks):
            had, sources, _ = self._block(block)
            entries[run] = had.sum() + np.flatnonzero(sources == source)[before[run] - had[source]]
        return entries

    def row_limits(self, sources: Array, units: Array) -> RowLimits:
        starts, ends = self._starts[sources], self._ends[sources]
        return (
            np.where(units == starts[:, 0], starts[:, 1], 0),
            np.where(units == ends[:, 0], ends[:, 1], TO_THE_END),
        )

    def is_done(self, source: int, unit: int) -> bool:
        """Return whether a source whose next unit is this one has given all its share."""
        return bool(unit >= self._starts[source, 0] + self._counts[source])


def _had(counts: Array, blocks: int, block: int) -> Array:
    """Return the units that each source gives before one of so many equal parts of the way."""
    return np.asarray((2 * block * counts + blocks) // (2 * blocks))


def _block(counts: Array, blocks: int, block: int) -> tuple[Array, Array, Array]:
    """Return `_had`, and for each entry of the block, its source and that one's units before it."""
    had = _had(counts, blocks, block)
    sizes = _had(counts, blocks, block + 1) - had
    sources, numbers = np.arange(len(counts)).repeat(sizes), expand(had, sizes)
    order = ((numbers + 0.5) / counts[sources]).argsort(kind="stable")
    return had, sources[order], numbers[order]
