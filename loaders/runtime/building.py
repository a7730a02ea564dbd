"""From an epoch's batches to arrays: find their spans, source by source, and build them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.batches.padding import per_batch
from loaders.format.columns import Array
from loaders.plans.epoch import EpochPlan, Units
from loaders.plans.runs import changes, edges_of, expand, indices_by_value
from loaders.plans.source import Source
from loaders.plans.spans import BatchRows, Spans
from loaders.plans.windows import Window
from loaders.runtime.reader import Reader
from loaders.runtime.setup import Setup


@dataclass(frozen=True)
class FoundRows:
    """The rows that one reader gives to some batches, in their order there."""

    reader: Reader
    builder: Builder  # one of the reader's
    segments: Array  # that they are read from
    ahead: Array | None  # the segments that come next
    rows: BatchRows
    indices: Array  # [rows] among all rows of those batches
    sources: Array  # [rows]

    def chosen(self, rows: Array | slice, indices: Array) -> "FoundRows":
        """Return some of the rows, which then have these indices."""
        return replace(self, rows=self.rows[rows], indices=indices, sources=self.sources[rows])


@dataclass(frozen=True)
class Stretch:
    """Batches in a row, over which no source moves to another window.

    Readers work one after another, so none holds its room in a stage while another waits.
    """

    setup: Setup
    sizes: Array  # [batches]
    by_reader: list[FoundRows]

    def between(self, low: int, high: int) -> "Stretch":
        """Return the stretch of some of its batches."""
        if high - low == len(self.sizes):
            return self
        first, end = int(self.sizes[:low].sum()), int(self.sizes[:high].sum())
        by_reader = []
        for found in self.by_reader:
            rows = slice(*found.indices.searchsorted([first, end]))
            if rows.start < rows.stop:
                by_reader.append(found.chosen(rows, found.indices[rows] - first))
        return Stretch(self.setup, self.sizes[low:high], by_reader)

    def only(self, is_kept: Array) -> "Stretch":
        """Return the stretch of the batches that a mask has."""
        if is_kept.all():
            return self
        by_row = is_kept.repeat(self.sizes)
        new_indices, by_reader = by_row.cumsum() - 1, []
        for found in self.by_reader:
            if len(rows := np.flatnonzero(by_row[found.indices])):
                by_reader.append(found.chosen(rows, new_indices[found.indices[rows]]))
        return Stretch(self.setup, self.sizes[is_kept], by_reader)

    def label_counts(self) -> Array:
        """Return the labels in each batch."""
        by_row = np.empty(int(self.sizes.sum()), np.int64)
        for found in self.by_reader:
            with found.reader.holding(found.segments):
                labels, spans = found.builder.label_counts(found.rows), found.rows.spans
            assert labels is not None
            if spans.is_erased is not None:
                labels = labels * ~spans.is_erased
            if spans.counts is not None:
                labels = np.add.reduceat(labels, spans.edges[:-1])
            by_row[found.indices] = labels
        return np.add.reduceat(by_row, edges_of(self.sizes)[:-1])

    def build(self) -> list[Arrays]:
        setup, sizes = self.setup, self.sizes
        if len(self.by_reader) <= 1:
            return self._built(self.by_reader[0], sizes) if self.by_reader else []
        merging = setup.options.merging(setup.splits[0])
        if setup.options.HAS_FIXED_SHAPE:
            parts = [
                (x.indices, self._built(x, np.array([len(x.indices)]))[0]) for x in self.by_reader
            ]
            return merging.batches(parts, sizes)
        edges, batch_of = edges_of(sizes), np.arange(len(sizes)).repeat(sizes)
        by_batch: list[list[tuple[Array, Arrays]]] = [[] for _ in sizes]
        for found in self.by_reader:
            numbers = batch_of[found.indices]
            runs, indices = changes(numbers), found.indices - edges[numbers]
            built = self._built(found, np.diff(runs))
            for (low, high), part in zip(pairwise(runs.tolist()), built, strict=True):
                by_batch[numbers[low]].append((indices[low:high], part))
        return list(map(merging.batch, by_batch, sizes.tolist()))

    def contents(self) -> Iterator[tuple[int, Array, Spans]]:
        """Yield each source of one batch, with the row in the batch of each span, and the spans."""
        for found in self.by_reader:
            with found.reader.holding(found.segments):
                within, order = found.builder.contents(found.rows)
            spans = found.rows.spans
            if spans.is_erased is not None:
                within, order = within[~spans.is_erased[order]], order[~spans.is_erased[order]]
            listed = Spans(spans.rows[order], spans.starts[order], spans.lengths[order])
            for source, chosen in indices_by_value(found.sources[within]) if len(within) else ():
                yield source, found.indices[within[chosen]], listed[chosen]

    def read_ahead(self) -> None:
        for found in self.by_reader:
            found.reader.read_ahead(found.ahead)

    def _built(self, found: FoundRows, sizes: Array) -> list[Arrays]:
        with found.reader.holding(found.segments):
            batches = found.builder.build(found.rows, sizes)
        if self.setup.mix:
            for batch, sources in zip(batches, per_batch(found.sources, sizes), strict=True):
                batch["source_index"] = sources
        return batches


def stretches(setup: Setup, plan: EpochPlan, units: Units) -> Iterator[Stretch]:
    """Yield the batches of these units, in as few stretches as their windows allow."""
    sources, cuts = plan.schedule.sources, [np.array([0, units.batches[-1] + 1])]
    if any(reader.fixed_segments is None for reader in setup.readers):
        for source, indices in indices_by_value(units.sources):
            if setup.readers[source].fixed_segments is None:
                moves = sources[source].window_changes(units.numbers[indices])
                batches, before = units.batches[indices[moves]], units.batches[indices[moves - 1]]
                # A batch that reads two windows is a stretch of its own.
                cuts += [batches, batches[batches == before] + 1]
    edges = units.batches.searchsorted(np.unique(np.concatenate(cuts)))
    for low, high in pairwise(edges.tolist()):
        yield _stretch(setup, plan, units[low:high])


def _stretch(setup: Setup, plan: EpochPlan, units: Units) -> Stretch:
    sharing: dict[Reader, list[tuple[int, Array]]] = {}
    for number, indices in indices_by_value(units.sources):
        sharing.setdefault(setup.readers[number], []).append((number, indices))

    unit_sizes, found = np.empty(len(units.numbers), np.int64), []
    for reader, members in sharing.items():
        (number, indices), parts = members[0], []  # a reader that has windows has one source
        source = plan.schedule.sources[number]
        segments, ahead = segments_read(reader, source, units.numbers[indices])
        with reader.holding(segments):
            for number, indices in members:
                chosen = units[indices]
                source = plan.schedule.sources[number]
                rows, unit_sizes[indices] = source.batch_rows(chosen.numbers, chosen.limits)
                parts.append(rows)
        indices = np.concatenate([indices for _, indices in members])
        found.append((reader, segments, ahead, BatchRows.joined(parts), indices, len(members) > 1))

    edges, by_reader = edges_of(unit_sizes), []
    for reader, segments, ahead, rows, indices, is_mixed in found:
        if is_mixed:  # the rows lie source by source
            order, sizes = indices.argsort(kind="stable"), unit_sizes[indices]
            by_row = order if units.limits is None else expand(edges_of(sizes)[order], sizes[order])
            rows, indices = rows[by_row], indices[order]
        sources = units.sources[indices]
        if units.limits is not None:  # a unit is a batch
            sizes = unit_sizes[indices]
            sources, indices = sources.repeat(sizes), expand(edges[indices], sizes)
        by_reader.append(FoundRows(reader, reader.builder, segments, ahead, rows, indices, sources))
    return Stretch(setup, np.diff(edges[changes(units.batches)]), by_reader)


def segments_read(reader: Reader, source: Source, units: Array) -> tuple[Array, Array | None]:
    """Return the segments that these units are read from, and those to read ahead."""
    if reader.fixed_segments is not None:
        return reader.fixed_segments, None
    parts = source.dealer.rows.split.parts

    def segments_of(windows: list[Window]) -> Array:
        # The rows of a scattered window may lie in more segments than can be open at once.
        held = [window.parts for window in windows if not window.is_scattered]
        return np.unique(parts.segments[np.concatenate([np.empty(0, np.int64), *held])])

    read, following = source.windows_read(units)
    return segments_of(read), None if following is None else segments_of([following])
