"""One epoch of a mix, as a plan and a builder.

Where sources mix row by row, a slot is a turn. Otherwise a turn is a batch, and has `width` slots,
of which its rows take the first. Sources are read one after another, so none holds its place in a
stage while another waits for one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.batches.merging import Merging
from loaders.format.columns import Array
from loaders.plans.phases import NEVER, Phases
from loaders.plans.plan import Bounds, EpochPlan
from loaders.plans.runs import changes, edges_of, expand
from loaders.runtime.sources import MixSource


@dataclass(frozen=True)
class MixShape:
    by_row: bool
    width: int  # the most rows in a batch
    drop_last: bool
    is_fixed: bool  # all rows have one shape
    row_labels: int | None  # if all rows have as many
    merging: Merging


@dataclass(frozen=True)
class _Found:
    """Some turns that one source's epoch serves, with the files that they need open."""

    source: int
    turns: Array  # their places among those that were asked for
    builder: Builder
    rows: Array


class MixedEpoch(Bounds):
    """It is the bounds and the builder. Its turns are those from `first` up to the time `end`."""

    def __init__(
        self, sources: Sequence[MixSource], phases: Phases, shape: MixShape, first: int, end: float
    ) -> None:
        self._sources, self._phases, self._shape = sources, phases, shape
        self._first, self._end, self._known, self._is_counted = first, end, 0, False
        self._planned: list[Callable[[int], tuple[EpochPlan, Builder]]]
        self._planned = [lru_cache(3)(source.course.planned) for source in sources]
        self._blank: Callable[[Arrays], None] | None = None

    def at_most(self, batches: int) -> int:
        shape = self._shape
        size = shape.width if shape.by_row else 1
        full, rest = divmod(self._turns(batches * size), size)
        return full + (rest > 0 and not shape.drop_last)

    def slots(self, batches: Array) -> tuple[Array, Array]:
        width = self._shape.width
        starts = batches * width
        if self._shape.by_row:
            return starts, np.minimum(self._turns(int(starts.max()) + width) - starts, width)
        sizes = np.empty_like(batches)
        for source, epoch, own, numbers in self._by_source(batches):
            sizes[own] = self._planned[source](epoch)[0].bounds.slots(numbers)[1]
        return starts, sizes

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        shape, edges = self._shape, edges_of(sizes)
        if not shape.by_row:
            batches: list[Any] = [None] * len(sizes)
            for found in self._found(*np.divmod(rows[edges[:-1]], shape.width), sizes):
                built = self._built(found, sizes[found.turns])
                for number, batch in zip(found.turns.tolist(), built, strict=True):
                    batches[number] = batch
            return batches
        if shape.is_fixed:
            parts = [
                (found.turns, self._built(found, np.array([len(found.turns)]))[0])
                for found in self._found_rows(rows)
            ]
            return shape.merging.batches(parts, sizes)
        batch_of = np.arange(len(sizes)).repeat(sizes)
        by_batch: list[list[tuple[Array, Arrays]]] = [[] for _ in sizes]
        for found in self._found_rows(rows):
            numbers = batch_of[found.turns]
            runs, places = changes(numbers), found.turns - edges[numbers]
            built = self._built(found, np.diff(runs))
            for (low, high), part in zip(pairwise(runs.tolist()), built, strict=True):
                by_batch[numbers[low]].append((places[low:high], part))
        return list(map(shape.merging.batch, by_batch, sizes.tolist()))

    def blank(self, batch: Arrays) -> None:
        assert self._blank
        self._blank(batch)

    def label_counts(self, rows: Array) -> Array | None:
        counts = np.full(len(rows), self._shape.row_labels or 0)
        for places, found in self._each(rows) if self._shape.row_labels is None else ():
            if (own := found.builder.label_counts(found.rows)) is None:
                return None
            counts[places] = own
        return counts

    def contents(self, rows: Array) -> tuple[Array, Array]:
        """A stored row's number has its source's in the lowest place: see `divmod`."""
        places, stored = [], []
        for own, found in self._each(rows):
            within, numbers = found.builder.contents(found.rows)
            places.append(own[within])
            stored.append(numbers * len(self._sources) + found.source)
        return np.concatenate(places), np.concatenate(stored)

    def _turns(self, at_most: int) -> int:
        """How many the epoch has, but no more than asked for."""
        if self._known < at_most and not self._is_counted:
            asked = min(self._first + 2 * at_most, NEVER)
            end = self._phases.turn_at(self._end, asked)
            self._known, self._is_counted = max(end - self._first, 0), end < asked
        return min(self._known, at_most)

    def _built(self, found: _Found, sizes: Array) -> list[Arrays]:
        batches, numbers = (
            found.builder.build(found.rows, sizes),
            np.full(sizes.max(), found.source),
        )
        self._blank = found.builder.blank
        for batch in batches:
            batch["source_index"] = numbers[: len(batch["index"])]
        return batches

    def _each(self, slots: Array) -> Iterator[tuple[Array, _Found]]:
        """With the places of the rows among the slots."""
        if self._shape.by_row:
            yield from ((found.turns, found) for found in self._found_rows(slots))
            return
        edges = changes(slots - np.arange(len(slots)), slots // self._shape.width)
        firsts, sizes = edges[:-1], np.diff(edges)
        for found in self._found(*np.divmod(slots[firsts], self._shape.width), sizes):
            yield expand(firsts[found.turns], sizes[found.turns]), found

    def _found_rows(self, turns: Array) -> Iterator[_Found]:
        return self._found(turns, np.zeros_like(turns), np.ones_like(turns))

    def _found(self, turns: Array, skips: Array, sizes: Array) -> Iterator[_Found]:
        for source, epoch, own, batches in self._by_source(turns):
            plan, builder = self._planned[source](epoch)
            starts = plan.bounds.slots(batches)[0] + skips[own]
            for run, rows in plan.in_stretches(starts, sizes[own]):
                yield _Found(source, own[run], builder, rows)

    def _by_source(self, turns: Array) -> Iterator[tuple[int, int, Array, Array]]:
        """Each source and epoch, its places among the turns, and its batches there."""
        sources, units = self._phases.at(self._first + turns)
        order = sources.argsort(kind="stable")
        for first, end in pairwise(changes(sources[order]).tolist()):
            own = order[first:end]
            source = int(sources[own[0]])
            epochs, batches = self._sources[source].locate(units[own])
            for low, high in pairwise(changes(epochs).tolist()):
                yield source, int(epochs[low]), own[low:high], batches[low:high]
