"""A split, which is a list of segments, read as one set of columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from loaders.format.columns import MISSING, Array, Column, Field, Gathered, Ragged, ScalarColumn
from loaders.format.manifest import DROPPED, SPLITS, Manifest
from loaders.format.mapping import map_array
from loaders.format.origin import ArtifactFolder, SegmentSource
from loaders.format.rows import Dropped, Rows
from loaders.format.schema import LOSS, ColumnSpec
from loaders.format.segment_file import CLASSES
from loaders.format.segment_table import LocatedRows, OpenSegments, SegmentFiles, SegmentTable
from loaders.migrations.flat_splits import flat_dropped, flat_segments

_SINGLES = 4096  # segments that stay mapped for `split[i]`


class SegmentReader:
    """Keeps the segments that it is told to hold mapped, and maps others for as long as needed."""

    def __init__(self, segments: SegmentTable) -> None:
        self.segments = segments
        self.held: OpenSegments | None = None
        self._single = lru_cache(_SINGLES)(partial(_single, segments))

    def hold(self, numbers: Array) -> None:
        self.held = None  # first, so that its room is free
        self.held = self.segments.open(numbers)

    def locate(self, rows: Array) -> LocatedRows | None:
        """Return where the rows are mapped, or None if they must be copied with `visit`.

        A mapped file keeps its room in a stage. Whoever kept one while waiting for room for the
        next could stop every process of the node.
        """
        held = self.held
        found = held.locate(rows) if held else None
        if found or self.segments.source.room:
            return found
        numbers = self.segments.number_of(rows)
        if numbers.size > 1:
            numbers = np.unique(numbers)
        if len(numbers) == 1:
            return self._single(int(numbers[0])).in_only_run(rows)
        return self.segments.open(numbers).locate(rows)

    def visit(self, rows: Array, copy: Callable[[LocatedRows, Array], None]) -> None:
        """`copy` gets the rows of a few segments at a time, and their positions in `rows`."""
        numbers, which = np.unique(self.segments.number_of(rows), return_inverse=True)
        for portion in self.segments.portions(numbers):
            indices = np.flatnonzero((portion.start <= which) & (which < portion.stop))
            found = self.segments.open(numbers[portion]).locate(rows[indices])
            assert found
            copy(found, indices)
            del found

    def take(self, name: str, rows: Array) -> Array:
        """Return the rows' values in an array that has one for each row."""
        if found := self.locate(rows):
            return found.take(name)
        values = np.empty(len(rows), self.segments.types[name])
        self.visit(rows, lambda found, indices: values.put(indices, found.take(name)))
        return values


def _single(segments: SegmentTable, number: int) -> OpenSegments:
    return segments.open(np.array([number]))


@dataclass(frozen=True)
class _SegmentedColumn:
    reader: SegmentReader
    spec: ColumnSpec

    @property
    def _has_nulls(self) -> bool:
        spec = self.spec
        return spec.is_nullable and spec.missing_file in self.reader.segments.types


class SegmentedRagged(_SegmentedColumn):
    def lengths(self, rows: Array) -> Array:
        return self.gather(rows, most=0).lengths

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        found = self.reader.locate(rows)
        return self._in_place(found, skips) if found else self._copied(rows, skips, most)

    def _copied(self, rows: Array, skips: Array | None, most: Array | int | None) -> Gathered:
        starts, lengths = np.empty((2, len(rows)), np.int64)
        limits = np.broadcast_to(2**62 if most is None else most, rows.shape)
        copies = [np.zeros(1, self.reader.segments.types[self.spec.values_file])]

        def copy(found: LocatedRows, indices: Array) -> None:
            values, firsts, lengths[indices] = self._in_place(
                found, skips if skips is None else skips[indices]
            )
            sizes = lengths[indices].clip(0, limits[indices])
            offsets = sizes.cumsum() - sizes
            starts[indices] = sum(map(len, copies)) + offsets
            copies.append(values[(firsts - offsets).repeat(sizes) + np.arange(sizes.sum())])

        self.reader.visit(rows, copy)
        return Gathered(np.concatenate(copies), starts, lengths)

    def _in_place(self, found: LocatedRows, skips: Array | None) -> Gathered:
        offsets, firsts = found.array(self.spec.offsets_file)
        values, bases = found.array(self.spec.values_file)
        _, starts, lengths = Ragged(values, offsets).gather(firsts + found.within, skips)
        if self._has_nulls:
            lengths[found.take(self.spec.missing_file)] = MISSING
        return Gathered(values, starts + bases, lengths)


class SegmentedScalars(_SegmentedColumn, ScalarColumn):
    def take(self, rows: Array) -> tuple[Array, Array]:
        values = self.reader.take(self.spec.values_file, rows)
        if self._has_nulls:
            return values, self.reader.take(self.spec.missing_file, rows)
        return values, np.zeros(len(rows), bool)


@dataclass(frozen=True)
class SegmentedNumbers:
    """One number for each row of a split, which is read as `numbers[rows]`."""

    reader: SegmentReader
    name: str

    def __getitem__(self, rows: Any) -> Array:
        listed, segments = np.asarray(rows, np.int64).ravel(), self.reader.segments
        values = self.reader.take(self.name, listed).astype(np.int64)
        if self.name in segments.shifts:
            values += segments.shifts[self.name][segments.number_of(listed)]
        return values.reshape(np.shape(rows))


class SegmentedRows:
    """A split's columns, as in `Rows`, but that `order` counts within each segment.

    Each instance has a reader of its own, so one loop's window does not move another's.
    """

    def __init__(self, segments: SegmentTable, classes: Array) -> None:
        self.segments, self.classes, self.schema = segments, classes, segments.schema
        self.reader = reader = SegmentReader(segments)
        stored = [x for x in self.schema.columns if x.values_file in segments.types]
        ragged = {
            kind: {x.name: SegmentedRagged(reader, x) for x in stored if x.kind == kind}
            for kind in ("ids", "text", "spans")
        }
        self.ids: Mapping[str, Column] = ragged["ids"]
        self.text: Mapping[str, Column] = ragged["text"]
        self.spans: Mapping[str, Column] = ragged["spans"]
        self.loss = self.spans.get(LOSS)
        self.fields: Mapping[str, Field] = {
            x.name: SegmentedRagged(reader, x) if x.is_ragged else SegmentedScalars(reader, x)
            for x in stored
            if x.kind == "field"
        }
        self.file, self.line, self.order = (
            SegmentedNumbers(reader, f"{name}.npy") for name in ("file", "line", "order")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentedRows, (self.segments, self.classes)

    def __len__(self) -> int:
        return int(self.segments.edges[-1])

    @property
    def segment_count(self) -> int:
        return len(self.segments)

    def segment(self, number: int) -> Rows:
        return self.segments.segment(number)


def open_rows(
    artifact: Path, manifest: Manifest, split: str, source: SegmentSource | None = None
) -> SegmentedRows:
    """Segments come from `source`, or else from the artifact's folder."""
    if (flat := flat_segments(artifact, manifest, split)) is not None:
        return SegmentedRows(flat, flat.classes)
    folder = f"{SPLITS}/{split}"
    segments = SegmentFiles(manifest, folder, source or ArtifactFolder(artifact))
    return SegmentedRows(segments, map_array(artifact / folder / CLASSES))


def each_segment(rows: SegmentedRows) -> Iterator[Rows]:
    return map(rows.segment, range(rows.segment_count))


def open_dropped(artifact: Path, manifest: Manifest, split: str) -> Iterator[Dropped]:
    """Yield a split's dropped rows, segment by segment. There is none if it lost no row."""
    yield from flat_dropped(artifact, manifest, split)
    folder = f"{DROPPED}/{split}"
    if folder in manifest.segments:
        segments = SegmentFiles(manifest, folder, ArtifactFolder(artifact))
        for number, rows in enumerate(manifest.segments[folder].rows):
            arrays, file = segments.arrays(number)
            dropped = arrays.dropped(np.full(rows, segments.groups[number]))
            codes: Sequence[int] = [manifest.reasons.index(reason) for reason in file.reasons]
            yield replace(dropped, reason=np.array(codes)[dropped.reason])
