"""The segments of a split: what is known of them before any is opened, and some that are open."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.format.manifest import Manifest, damaged
from loaders.format.mapping import map_files
from loaders.format.origin import WRONG_HEAD, Head, SegmentSource, in_blocks
from loaders.format.rows import Rows, StoredArrays
from loaders.format.run_index import RunIndex
from loaders.format.schema import Schema
from loaders.format.segment_file import CLASSES, SegmentFile, head_digest

_ONLY = np.zeros((), np.int64)


@dataclass(frozen=True)
class OpenSegments:
    """Some runs of a split's rows, whose arrays of one name all lie in one NumPy array."""

    firsts: Array  # [runs]: each one's first row, ascending
    ends: Array  # [runs]
    contents: Mapping[str, Array]  # by the name of an array
    bases: Mapping[str, Array]  # by name, [runs]: where each one's array starts in that content

    @cached_property
    def _index(self) -> RunIndex:
        return RunIndex(self.firsts)

    def locate(self, rows: Array) -> "LocatedRows | None":
        """Return None unless all of these rows of the split are here."""
        if len(self.firsts) == 1 and len(rows):  # as for most small splits, with no search
            is_here = self.firsts[0] <= rows.min() and rows.max() < self.ends[0]
            return self.in_only_run(rows) if is_here else None
        which = self._index.runs(rows)
        if len(rows) and (which.min() < 0 or (rows >= self.ends.take(which)).any()):
            return None
        return LocatedRows(self, which, rows - self.firsts.take(which))

    def in_only_run(self, rows: Array) -> "LocatedRows":
        """Find rows that are known to be here, where there is one run."""
        return LocatedRows(self, _ONLY, rows - self.firsts)


class LocatedRows(NamedTuple):
    segments: OpenSegments
    which: Array  # [rows], or one for all of them: the run that each is in
    within: Array  # [rows]

    def array(self, name: str) -> tuple[Array, Array]:
        """Return the content that holds an array, and where that array starts for each row."""
        return self.segments.contents[name], self.segments.bases[name].take(self.which)

    def take(self, name: str) -> Array:
        """Return the rows' values in an array that has one for each row."""
        content, bases = self.array(name)
        return content.take(bases + self.within)


class NothingToFetch:
    """The source of segments that take none of a stage's room, and need no reading ahead."""

    room = None

    def check_room(self, needed: int, what: str) -> None:
        """There is room for any window."""

    @staticmethod
    def is_room_wanted() -> bool:
        return False

    def bring(self, names: Sequence[str], stop: Event) -> None:
        """There is no file to read."""


class SegmentTable(ABC):
    """The segments of a split's rows, or of its dropped rows. Each array is [segments]."""

    is_resident = False  # all are open for good
    source: SegmentSource | NothingToFetch
    schema: Schema
    types: Mapping[str, str]  # the name and NumPy type of each array that any of them has
    names: Sequence[str]  # of their files
    sizes: Array  # the bytes that each takes of a window
    groups: Array
    tokens: Array
    edges: Array  # [segments + 1]: each one's first row
    shifts: Mapping[str, Array]  # by the name of an array: what to add to each one's values

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def tables(self, numbers: Array) -> list[Array]:
        """Return the class tables of these segments, without reading a row."""

    @abstractmethod
    def open(self, numbers: Array) -> OpenSegments:
        """Open at least these segments, which ascend, for as long as any of their arrays lives."""

    @abstractmethod
    def segment(self, number: int) -> Rows:
        """Return one segment as a split of its own."""

    def number_of(self, rows: Array) -> Array:
        """Return the segment that holds each row."""
        return self.edges.searchsorted(rows, "right") - 1

    def fit(self, numbers: Array) -> bool:
        """Tell whether all of them can be open at once."""
        room = self.source.room
        return room is None or in_blocks(self.sizes[np.unique(numbers)]).sum() <= room

    def portions(self, numbers: Array) -> list[slice]:
        """Cut `numbers` into runs that leave most of a stage's room to others."""
        edges, taken, most = [0], 0, (self.source.room or math.inf) / 4
        for at, size in enumerate(in_blocks(self.sizes[numbers]).tolist()):
            if at and taken + size > most:
                edges, taken = [*edges, at], 0
            taken += size
        return [slice(low, high) for low, high in pairwise([*edges, len(numbers)]) if low < high]


class SegmentFiles(SegmentTable):
    """The segments that a manifest lists. A file is opened only when a row of it is."""

    source: SegmentSource

    def __init__(self, manifest: Manifest, folder: str, source: SegmentSource) -> None:
        self._listed = listed = manifest.segments[folder]
        self.source, self.schema = source, manifest.row_schema
        self.types, self.names = listed.arrays, listed.files
        self.sizes = np.array([manifest.files[name].bytes for name in self.names], np.int64)
        self.groups = np.array(listed.groups, np.int64)
        self.tokens = np.array(listed.tokens, np.int64)
        self.edges = np.cumsum([0, *listed.rows])
        # A segment counts input files from its first, so that a new input changes no other segment.
        self.shifts = {"file.npy": np.array(listed.first_files, np.int64)}

    def tables(self, numbers: Array) -> list[Array]:
        listed = self._listed
        heads = [Head(self.names[n], listed.head_bytes[n], listed.heads[n]) for n in numbers]
        files = (SegmentFile(np.frombuffer(x, np.uint8)) for x in self.source.heads(heads))
        return list(map(self._classes, numbers, files))

    def _classes(self, number: int, file: SegmentFile) -> Array:
        classes = np.array(file.array(CLASSES))
        classes[:, 0] = self.groups[number]
        return classes

    def open(self, numbers: Array) -> OpenSegments:
        """An array that a segment lacks reads as the zeros at the start of the content."""
        content, starts, files = self._mapped(numbers)
        contents = {name: content.view(dtype) for name, dtype in self.types.items()}
        bases = {}
        for name, view in contents.items():
            places = zip(starts, (file.start(name) for file in files), strict=True)
            offsets = [0 if within is None else start + within for start, within in places]
            bases[name] = np.array(offsets, np.int64) // view.itemsize
        return OpenSegments(self.edges[numbers], self.edges[numbers + 1], contents, bases)

    def _mapped(self, numbers: Array) -> tuple[Array, list[int], list[SegmentFile]]:
        """Return the files in one range of addresses, where each starts in it, and each alone."""
        names = [self.names[number] for number in numbers]
        return self.source.open(names, partial(self._map, numbers))

    def _map(
        self, numbers: Array, folder: Path, release: Callable[[], object]
    ) -> tuple[Array, list[int], list[SegmentFile]]:
        paths, sizes = [folder / self.names[n] for n in numbers], self.sizes[numbers].tolist()
        most_rows = int((self.edges[numbers + 1] - self.edges[numbers]).max(initial=0))
        content, starts = map_files(paths, sizes, 8 * (most_rows + 1), release)
        files = [SegmentFile(content[at:][:size]) for at, size in zip(starts, sizes, strict=True)]
        for path, file, number in zip(paths, files, numbers, strict=True):
            head = file.content[: self._listed.head_bytes[number]]
            if head_digest(head.tobytes()) != self._listed.heads[number]:
                raise damaged(path, WRONG_HEAD)
        return content, starts, files

    def arrays(self, number: int) -> tuple[StoredArrays, SegmentFile]:
        """Return one segment's arrays with the split's numbers of its group and its input files."""
        _, _, (file,) = self._mapped(np.array([number]))
        arrays = {name: found for name in self.types if (found := file.array(name)) is not None}
        arrays |= {name: arrays[name] + shift[number] for name, shift in self.shifts.items()}
        if CLASSES in arrays:
            arrays[CLASSES] = self._classes(number, file)
        return StoredArrays(self.schema, arrays, self.names[number]), file

    def segment(self, number: int) -> Rows:
        return self.arrays(number)[0].rows()
