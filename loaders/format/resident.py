"""Rows that are all at hand, such as new text in memory, as one segment for each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from loaders.format.columns import Array
from loaders.format.rows import Rows


class _NothingToFetch:
    """Rows that are at hand take none of a stage's room, and need no reading ahead."""

    room = None

    def check_room(self, needed: int, what: str) -> None:
        """There is room for any window."""

    @staticmethod
    def is_room_wanted() -> bool:
        return False

    def bring(self, names: Sequence[str], stop: Event) -> None:
        """There is no file to read."""


class ResidentSegments:
    """This offers what `SegmentFiles` offers to a loader. Each array is [segments]."""

    is_resident = True
    source = _NothingToFetch()

    def __init__(self, rows: Rows) -> None:
        self.rows, self.schema = rows, rows.schema
        classes = rows.classes
        self.groups, first_classes = np.unique(classes[:, 0], return_index=True)
        self._class_edges = np.append(first_classes, len(classes))
        self.edges = self._running_sums(classes[:, -1])  # [segments + 1]: each one's first row
        class_tokens = classes[:, 1:-1].clip(0).sum(axis=1) * classes[:, -1]
        self.tokens = np.diff(self._running_sums(class_tokens))
        id_bytes = max(ids.values.itemsize for ids in rows.ids.values())
        self.sizes = self.tokens * id_bytes + np.diff(self.edges) * np.dtype(np.int64).itemsize
        self.names = ("",) * len(self.groups)  # no segment is a file of its own

    def _running_sums(self, by_class: Array) -> Array:
        """Return the sum of all values before each segment, and then the sum of all."""
        return np.asarray(np.append(0, by_class.cumsum())[self._class_edges])

    def __len__(self) -> int:
        return len(self.groups)

    def classes(self, number: int) -> Array:
        return self.rows.classes[self._class_edges[number] : self._class_edges[number + 1]]

    def tables(self, numbers: Array) -> list[Array]:
        return [self.classes(number) for number in numbers]

    def number_of(self, rows: Array) -> Array:
        """Return the segment that holds each row."""
        return self.edges.searchsorted(rows, "right") - 1

    def fit(self, numbers: Array) -> bool:
        return True

    def portions(self, numbers: Array) -> list[slice]:
        return [slice(0, len(numbers))]

    def segment(self, number: int) -> Rows:
        rows, (first, end) = self.rows, self.edges[number : number + 2].tolist()
        order = rows.order[first:end]
        return Rows(
            self.schema,
            {name: column.between(first, end) for name, column in rows.ids.items()},
            {name: column.between(first, end) for name, column in rows.text.items()},
            {name: column.between(first, end) for name, column in rows.fields.items()},
            rows.file[first:end],
            rows.line[first:end],
            self.classes(number),
            order - first if first else order,
            None if rows.loss is None else rows.loss.between(first, end),
        )


class ResidentReader:
    """Any row can be read at any time, so there is nothing to hold."""

    held: Any = None

    def hold(self, numbers: Array) -> None:
        """The segments are there already."""


@dataclass(frozen=True)
class OrderWithinSegments:
    """`order[places]` counts each row from the start of its own segment."""

    segments: ResidentSegments

    def __getitem__(self, places: Array) -> Array:
        firsts = self.segments.edges[self.segments.number_of(places)]
        return np.asarray(self.segments.rows.order[places].astype(np.int64) - firsts)
