"""A split that is a list of segments, read as one. A file is opened only when a row of it is."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from loaders.format.columns import MISSING, Array, Column, Field, Gathered, ScalarColumn
from loaders.format.manifest import DROPPED, SPLITS, Manifest, damaged
from loaders.format.mapping import map_files
from loaders.format.origin import WRONG_HEAD, ArtifactFolder, Head, SegmentSource, in_blocks
from loaders.format.resident import OrderWithinSegments, ResidentReader, ResidentSegments
from loaders.format.rows import Dropped, Rows, StoredArrays
from loaders.format.run_index import RunIndex
from loaders.format.schema import ColumnSpec
from loaders.format.segment_file import CLASSES, SegmentFile, head_digest
from loaders.migrations.flat_splits import flat_dropped, flat_rows

_SINGLES = 4096  # segments that stay mapped for `split[i]`
_ONLY = np.zeros((), np.int64)


class SegmentFiles:
    """The segments of a split's rows, or of its dropped rows. Each array is [segments]."""

    is_resident = False

    def __init__(self, manifest: Manifest, folder: str, source: SegmentSource) -> None:
        self.listed, self.source = manifest.segments[folder], source
        self.names, self.schema = self.listed.files, manifest.row_schema
        self.sizes = np.array([manifest.files[name].bytes for name in self.names])
        self.groups, self.tokens = np.array(self.listed.groups), np.array(self.listed.tokens)
        self.first_files = np.array(self.listed.first_files)
        self.edges = np.cumsum([0, *self.listed.rows])  # [segments + 1]: each one's first row

    def __len__(self) -> int:
        return len(self.names)

    def classes(self, number: int) -> Array:
        return self.tables(np.array([number]))[0]

    def tables(self, numbers: Array) -> list[Array]:
        """Their class tables, from the files' heads alone."""
        listed = self.listed
        heads = [Head(self.names[n], listed.head_bytes[n], listed.heads[n]) for n in numbers]
        files = (SegmentFile(np.frombuffer(x, np.uint8)) for x in self.source.heads(heads))
        return [self.with_group(n, x.array(CLASSES)) for n, x in zip(numbers, files, strict=True)]

    def number_of(self, rows: Array) -> Array:
        """The segment that holds each row."""
        return self.edges.searchsorted(rows, "right") - 1

    def with_group(self, number: int, classes: Array | None) -> Array:
        assert classes is not None
        classes = classes.copy()
        classes[:, 0] = self.groups[number]
        return classes

    def fit(self, numbers: Array) -> bool:
        """Whether all of them can be open at once."""
        room = self.source.room
        return room is None or in_blocks(self.sizes[np.unique(numbers)]).sum() <= room

    def portions(self, numbers: Array) -> list[slice]:
        """`numbers` in runs that leave most of a stage's room to others."""
        edges, taken, most = [0], 0, (self.source.room or math.inf) / 4
        for at, size in enumerate(in_blocks(self.sizes[numbers]).tolist()):
            if at and taken + size > most:
                edges, taken = [*edges, at], 0
            taken += size
        return [slice(low, high) for low, high in pairwise([*edges, len(numbers)]) if low < high]

    def mapped(self, numbers: Array) -> "MappedSegments":
        """`numbers` ascend."""
        names = [self.names[number] for number in numbers]
        return self.source.open(names, partial(MappedSegments, self, numbers))

    def arrays(self, number: int) -> tuple[StoredArrays, SegmentFile]:
        """One segment as a split of its own."""
        (file,) = self.mapped(np.array([number])).files

        def array(name: str) -> Array | None:
            found = file.array(name)
            if name == CLASSES:
                return self.with_group(number, found)
            return (
                found + self.first_files[number]
                if found is not None and name == "file.npy"
                else found
            )

        return StoredArrays(self.schema, array, self.names[number]), file

    def segment(self, number: int) -> Rows:
        return self.arrays(number)[0].rows()


class MappedSegments:
    """Some segments in one range of addresses. An array that a segment lacks reads as zeros."""

    def __init__(
        self, segments: SegmentFiles, numbers: Array, folder: Path, release: Callable[[], object]
    ) -> None:
        self.numbers = numbers
        self._firsts, self._ends = segments.edges[numbers], segments.edges[numbers + 1]
        paths, sizes = (
            [folder / segments.names[n] for n in numbers],
            segments.sizes[numbers].tolist(),
        )
        zeros = 8 * (1 + int((self._ends - self._firsts).max(initial=0)))
        content, starts = map_files(paths, sizes, zeros, release)
        self.files = [SegmentFile(content[at:][:n]) for at, n in zip(starts, sizes, strict=True)]
        for path, file, number in zip(paths, self.files, numbers, strict=True):
            head = file.content[: segments.listed.head_bytes[number]]
            if head_digest(head.tobytes()) != segments.listed.heads[number]:
                raise damaged(path, WRONG_HEAD)
        self._index = RunIndex(self._firsts)
        self._views, self._bases = {}, {}
        for name, dtype in segments.listed.arrays.items():
            self._views[name] = view = content.view(dtype)
            bases = []
            for file, start in zip(self.files, starts, strict=True):
                within = file.start(name)
                bases.append(0 if within is None else (start + within) // view.itemsize)
            self._bases[name] = np.array(bases, np.int64)

    def locate(self, rows: Array) -> "MappedRows | None":
        """None unless all of these rows of the split are here."""
        if len(self.numbers) == 1 and len(rows):  # as for most small splits, with no search
            first, end = self._firsts[0], self._ends[0]
            is_here = first <= rows.min() and rows.max() < end
            return MappedRows(self, _ONLY, rows - first) if is_here else None
        which = self._index.runs(rows)
        if len(rows) and (which.min() < 0 or (rows >= self._ends.take(which)).any()):
            return None
        return MappedRows(self, which, rows - self._firsts.take(which))

    def array(self, name: str, which: Array) -> tuple[Array, Array]:
        """All the content in an array's type, and where that array starts in each segment."""
        return self._views[name], self._bases[name].take(which)


@dataclass(frozen=True)
class MappedRows:
    mapped: MappedSegments
    which: Array  # [rows], or one for all of them: a position among the mapped segments
    within: Array  # [rows]

    def take(self, name: str) -> Array:
        """Of an array that has a value for each row."""
        content, bases = self.mapped.array(name, self.which)
        return content.take(bases + self.within)


class SegmentReader:
    """Keeps the segments that it is told to hold mapped, and maps others for as long as needed."""

    def __init__(self, segments: SegmentFiles) -> None:
        self.segments = segments
        self.held: MappedSegments | None = None
        self._single = lru_cache(_SINGLES)(partial(_single, segments))

    def hold(self, numbers: Array) -> None:
        self.held = None  # first, so that its room is free
        self.held = self.segments.mapped(numbers)

    def locate(self, rows: Array) -> MappedRows | None:
        """None where they must be copied with `visit`.

        A mapped file keeps its room in a stage. Whoever kept one while waiting for room for the
        next could stop every process of the node.
        """
        held = self.held
        found = held.locate(rows) if held else None
        if found or self.segments.source.room:
            return found
        numbers = np.unique(self.segments.number_of(rows))
        one = len(numbers) == 1
        return (self._single(int(numbers[0])) if one else self.segments.mapped(numbers)).locate(
            rows
        )

    def visit(self, rows: Array, copy: Callable[[MappedRows, Array], None]) -> None:
        """`copy` gets the rows of a few segments at a time, and their positions in `rows`."""
        numbers, which = np.unique(self.segments.number_of(rows), return_inverse=True)
        for portion in self.segments.portions(numbers):
            own = np.flatnonzero((portion.start <= which) & (which < portion.stop))
            found = self.segments.mapped(numbers[portion]).locate(rows[own])
            assert found
            copy(found, own)
            del found

    def take(self, name: str, rows: Array) -> Array:
        """Of an array that has a value for each row."""
        if found := self.locate(rows):
            return found.take(name)
        values = np.empty(len(rows), self.segments.listed.arrays[name])
        self.visit(rows, lambda found, own: values.put(own, found.take(name)))
        return values


def _single(segments: SegmentFiles, number: int) -> MappedSegments:
    return segments.mapped(np.array([number]))


@dataclass(frozen=True)
class _SegmentedColumn:
    reader: SegmentReader
    spec: ColumnSpec

    @property
    def _has_nulls(self) -> bool:
        spec = self.spec
        return spec.is_nullable and spec.missing_file in self.reader.segments.listed.arrays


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
        copies = [np.zeros(1, self.reader.segments.listed.arrays[self.spec.values_file])]

        def copy(found: MappedRows, own: Array) -> None:
            values, firsts, lengths[own] = self._in_place(
                found, skips if skips is None else skips[own]
            )
            sizes = lengths[own].clip(0, limits[own])
            offsets = sizes.cumsum() - sizes
            starts[own] = sum(map(len, copies)) + offsets
            copies.append(values[(firsts - offsets).repeat(sizes) + np.arange(sizes.sum())])

        self.reader.visit(rows, copy)
        return Gathered(np.concatenate(copies), starts, lengths)

    def _in_place(self, found: MappedRows, skips: Array | None) -> Gathered:
        offsets, firsts = found.mapped.array(self.spec.offsets_file, found.which)
        at = firsts + found.within
        starts = offsets.take(at)
        if skips is not None:
            starts += skips
        lengths = offsets[1:].take(at) - starts
        if self._has_nulls:
            lengths[found.take(self.spec.missing_file)] = MISSING
        values, bases = found.mapped.array(self.spec.values_file, found.which)
        return Gathered(values, starts + bases, lengths)


class SegmentedScalars(_SegmentedColumn, ScalarColumn):
    def take(self, rows: Array) -> tuple[Array, Array]:
        values = self.reader.take(self.spec.values_file, rows)
        if self._has_nulls:
            return values, self.reader.take(self.spec.missing_file, rows)
        return values, np.zeros(len(rows), bool)


@dataclass(frozen=True)
class SegmentedNumbers:
    """As an array of the split: `numbers[rows]`."""

    reader: SegmentReader
    name: str

    def __getitem__(self, rows: Any) -> Array:
        listed, segments = np.asarray(rows, np.int64).ravel(), self.reader.segments
        values = self.reader.take(self.name, listed).astype(np.int64)
        if self.name == "file.npy":  # stored from the segment's first, so a new file moves none
            values += segments.first_files[segments.number_of(listed)]
        return values.reshape(np.shape(rows))


class SegmentedRows:
    """A split's columns, as in `Rows`, but that `order` counts within each segment.

    Each instance has a reader of its own, so one loop's window does not move another's.
    """

    ids: Mapping[str, Column]
    text: Mapping[str, Column]
    fields: Mapping[str, Field]
    loss: Column | None
    file: Array | SegmentedNumbers
    line: Array | SegmentedNumbers
    order: OrderWithinSegments | SegmentedNumbers
    reader: ResidentReader | SegmentReader

    def __init__(self, segments: SegmentFiles | ResidentSegments, classes: Array) -> None:
        self.segments, self.classes, self.schema = segments, classes, segments.schema
        if isinstance(segments, ResidentSegments):
            self._take_columns(segments)
        else:
            self._map_columns(segments)

    @classmethod
    def at_hand(cls, rows: Rows) -> "SegmentedRows":
        return cls(ResidentSegments(rows), rows.classes)

    def _take_columns(self, segments: ResidentSegments) -> None:
        rows = segments.rows
        self.ids, self.text, self.fields, self.loss = rows.ids, rows.text, rows.fields, rows.loss
        self.file, self.line, self.order = rows.file, rows.line, OrderWithinSegments(segments)
        self.reader = ResidentReader()

    def _map_columns(self, segments: SegmentFiles) -> None:
        self.reader = reader = SegmentReader(segments)
        stored = [x for x in self.schema.columns if x.values_file in segments.listed.arrays]
        self.ids = {x.name: SegmentedRagged(reader, x) for x in stored if x.kind == "ids"}
        self.text = {x.name: SegmentedRagged(reader, x) for x in stored if x.kind == "text"}
        self.loss = next((SegmentedRagged(reader, x) for x in stored if x.kind == "spans"), None)
        self.fields = {
            x.name: SegmentedRagged(reader, x) if x.is_ragged else SegmentedScalars(reader, x)
            for x in stored
            if x.kind == "field"
        }
        self.file, self.line, self.order = (
            SegmentedNumbers(reader, f"{name}.npy") for name in ("file", "line", "order")
        )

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
    if migrated := flat_rows(artifact, manifest, split):
        return SegmentedRows.at_hand(migrated)
    folder = f"{SPLITS}/{split}"
    # A plain view of the map: np.memmap's hooks would cost more than a small gather.
    classes = np.asarray(np.load(artifact / folder / CLASSES, "r", allow_pickle=False))
    segments = SegmentFiles(manifest, folder, source or ArtifactFolder(artifact))
    return SegmentedRows(segments, classes)


def each_segment(rows: SegmentedRows) -> Iterator[Rows]:
    return map(rows.segment, range(rows.segment_count))


def open_dropped(artifact: Path, manifest: Manifest, split: str) -> Iterator[Dropped]:
    """Yield a split's dropped rows, segment by segment. There is none if it lost no row."""
    yield from flat_dropped(artifact, manifest, split)
    folder = f"{DROPPED}/{split}"
    if folder in manifest.segments:
        segments = SegmentFiles(manifest, folder, ArtifactFolder(artifact))
        for number, rows in enumerate(segments.listed.rows):
            arrays, file = segments.arrays(number)
            dropped = arrays.dropped(np.full(rows, segments.groups[number]))
            codes: Sequence[int] = [manifest.reasons.index(reason) for reason in file.reasons]
            yield replace(dropped, reason=np.array(codes)[dropped.reason])
