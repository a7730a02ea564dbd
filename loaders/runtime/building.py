"""From an epoch's batches to arrays: find their spans, source by source, and build them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loaders.batches.builder import Arrays
from loaders.format.columns import Array
from loaders.plans.epoch import EpochPlan, Units
from loaders.plans.runs import changes, edges_of, expand, places_by_value
from loaders.plans.source import Source
from loaders.plans.spans import BatchRows
from loaders.plans.windows import Window
from loaders.runtime.setup import Lane, Setup


@dataclass(frozen=True)
class LaneRows:
    """The rows that one lane gives to some batches, in their order there."""

    lane: Lane
    segments: Array  # that they are read from
    ahead: Array | None  # the segments that come next
    rows: BatchRows
    places: Array  # [rows] among all rows of those batches
    sources: Array  # [rows]

    def chosen(self, rows: Array | slice, places: Array) -> "LaneRows":
        """Return some of the rows, which then have these places."""
        return LaneRows(
            self.lane, self.segments, self.ahead, self.rows[rows], places, self.sources[rows]
        )


@dataclass(frozen=True)
class Stretch:
    """Batches in a row, over which no source moves to another window.

    Lanes are read one after another, so none holds its room in a stage while another waits.
    """

    setup: Setup
    sizes: Array  # [batches]
    lanes: list[LaneRows]

    def between(self, low: int, high: int) -> "Stretch":
        """Return the stretch of some of its batches."""
        if high - low == len(self.sizes):
            return self
        first, end = int(self.sizes[:low].sum()), int(self.sizes[:high].sum())
        lanes = []
        for found in self.lanes:
            rows = slice(*found.places.searchsorted([first, end]))
            if rows.start < rows.stop:
                lanes.append(found.chosen(rows, found.places[rows] - first))
        return Stretch(self.setup, self.sizes[low:high], lanes)

    def only(self, is_kept: Array) -> "Stretch":
        """Return the stretch of the batches that a mask has."""
        if is_kept.all():
            return self
        by_row = is_kept.repeat(self.sizes)
        new_places, lanes = by_row.cumsum() - 1, []
        for found in self.lanes:
            if len(rows := np.flatnonzero(by_row[found.places])):
                lanes.append(found.chosen(rows, new_places[found.places[rows]]))
        return Stretch(self.setup, self.sizes[is_kept], lanes)

    def label_counts(self) -> Array:
        """Return the labels in each batch."""
        by_row = np.empty(int(self.sizes.sum()), np.int64)
        for found in self.lanes:
            with found.lane.reader.holding(found.segments):
                labels = found.lane.builder.label_counts(found.rows)
            assert labels is not None
            by_row[found.places] = labels
        return np.add.reduceat(by_row, edges_of(self.sizes)[:-1])

    def build(self) -> list[Arrays]:
        setup, sizes = self.setup, self.sizes
        if len(self.lanes) <= 1:
            return self._built(self.lanes[0], sizes) if self.lanes else []
        merging = setup.options.merging(setup.splits[0])
        if setup.options.HAS_FIXED_SHAPE:
            parts = [(x.places, self._built(x, np.array([len(x.places)]))[0]) for x in self.lanes]
            return merging.batches(parts, sizes)
        edges, batch_of = edges_of(sizes), np.arange(len(sizes)).repeat(sizes)
        by_batch: list[list[tuple[Array, Arrays]]] = [[] for _ in sizes]
        for found in self.lanes:
            numbers = batch_of[found.places]
            runs, places = changes(numbers), found.places - edges[numbers]
            built = self._built(found, np.diff(runs))
            for (low, high), part in zip(pairwise(runs.tolist()), built, strict=True):
                by_batch[numbers[low]].append((places[low:high], part))
        return list(map(merging.batch, by_batch, sizes.tolist()))

    def contents(self) -> Iterator[tuple[int, Array, Array]]:
        """Yield each source of one batch, with its spans' rows in the batch and stored rows."""
        for found in self.lanes:
            with found.lane.reader.holding(found.segments):
                within, stored = found.lane.builder.contents(found.rows)
            for source, spans in places_by_value(found.sources[within]):
                yield source, found.places[within[spans]], stored[spans]

    def read_ahead(self) -> None:
        for found in self.lanes:
            if found.ahead is not None:
                found.lane.reader.read_ahead(found.ahead)

    def _built(self, found: LaneRows, sizes: Array) -> list[Arrays]:
        with found.lane.reader.holding(found.segments):
            batches = found.lane.builder.build(found.rows, sizes)
        if self.setup.mix:
            for batch, (low, high) in zip(batches, pairwise(edges_of(sizes).tolist()), strict=True):
                batch["source_index"] = found.sources[low:high]
        return batches


def stretches(setup: Setup, plan: EpochPlan, units: Units) -> Iterator[Stretch]:
    """Yield the batches of these units, in as few stretches as their windows allow."""
    sources, cuts = plan.schedule.sources, [np.array([0, units.batches[-1] + 1])]
    if any(lane.segments is None for lane in setup.lanes):
        for source, places in places_by_value(units.sources):
            if setup.lanes[source].segments is None:
                moves = sources[source].window_changes(units.numbers[places])
                batches, before = units.batches[places[moves]], units.batches[places[moves - 1]]
                # A batch that reads two windows is a stretch of its own.
                cuts += [batches, batches[batches == before] + 1]
    edges = units.batches.searchsorted(np.unique(np.concatenate(cuts)))
    for low, high in pairwise(edges.tolist()):
        yield _stretch(setup, plan, units[low:high])


def _stretch(setup: Setup, plan: EpochPlan, units: Units) -> Stretch:
    by_lane: dict[Lane, list[tuple[int, Array]]] = {}
    for number, places in places_by_value(units.sources):
        by_lane.setdefault(setup.lanes[number], []).append((number, places))

    unit_sizes, found = np.empty(len(units.numbers), np.int64), []
    for lane, members in by_lane.items():
        segments, ahead, parts = lane.segments, None, []
        if segments is None:
            ((number, places),) = members
            segments, ahead = _segments(plan.schedule.sources[number], units.numbers[places])
        with lane.reader.holding(segments):
            for number, places in members:
                chosen = units[places]
                source = plan.schedule.sources[number]
                rows, unit_sizes[places] = source.batch_rows(chosen.numbers, chosen.limits)
                parts.append(rows)
        places = np.concatenate([places for _, places in members])
        found.append((lane, segments, ahead, BatchRows.joined(parts), places, len(members) > 1))

    edges, lanes = edges_of(unit_sizes), []
    for lane, segments, ahead, rows, places, is_mixed in found:
        if is_mixed:  # the rows lie source by source
            order, sizes = places.argsort(kind="stable"), unit_sizes[places]
            by_row = order if units.limits is None else expand(edges_of(sizes)[order], sizes[order])
            rows, places = rows[by_row], places[order]
        sources = units.sources[places]
        if units.limits is not None:  # a unit is a batch
            sizes = unit_sizes[places]
            sources, places = sources.repeat(sizes), expand(edges[places], sizes)
        lanes.append(LaneRows(lane, segments, ahead, rows, places, sources))
    return Stretch(setup, np.diff(edges[changes(units.batches)]), lanes)


def _segments(source: Source, units: Array) -> tuple[Array, Array | None]:
    """Return the segments that these units are read from, and those to read ahead."""
    parts = source.dealer.rows.split.parts

    def segments_of(windows: list[Window]) -> Array:
        # The rows of a scattered window may lie in more segments than can be open at once.
        held = [window.parts for window in windows if not window.is_scattered]
        return np.unique(parts.segments[np.concatenate([np.empty(0, np.int64), *held])])

    read, following = source.windows_read(units)
    return segments_of(read), None if following is None else segments_of([following])
