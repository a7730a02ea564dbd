"""Arrays that hold all of a split's rows, such as new text in memory, in place as segments."""

from dataclasses import replace

import numpy as np

from loaders.format.columns import Array
from loaders.format.rows import Rows, StoredArrays
from loaders.format.segment_file import CLASSES
from loaders.format.segment_table import NothingToFetch, OpenSegments, SegmentTable


class ResidentSegments(SegmentTable):
    """Each group's rows are one segment. The arrays' `order` counts from the split's first row."""

    is_resident = True
    source = NothingToFetch()

    def __init__(self, stored: StoredArrays) -> None:
        self._stored, self.schema = stored, stored.schema
        self.types = {name: array.dtype.str for name, array in stored.arrays.items()}
        self.classes = classes = stored.arrays[CLASSES]
        self.groups, first_classes = np.unique(classes[:, 0], return_index=True)
        self._class_edges = np.append(first_classes, len(classes))
        self.edges = self._running_sums(classes[:, -1])
        class_tokens = classes[:, 1:-1].clip(0).sum(axis=1) * classes[:, -1]
        self.tokens = np.diff(self._running_sums(class_tokens))
        self.names = ("",) * len(self.groups)  # no segment is a file of its own
        # They take next to nothing of a window, so that they share one. In windows of their own,
        # an epoch would give all of one corpus or language, and then all of the next.
        self.sizes = np.ones(len(self.groups), np.int64)
        self.shifts = {"order.npy": -self.edges[:-1]}
        bases = dict.fromkeys(stored.arrays, np.zeros(1, np.int64))
        self._open = OpenSegments(self.edges[:1], self.edges[-1:], stored.arrays, bases)

    def _running_sums(self, by_class: Array) -> Array:
        """Return the sum of all values before each segment, and then the sum of all."""
        return np.asarray(np.append(0, by_class.cumsum())[self._class_edges])

    def tables(self, numbers: Array) -> list[Array]:
        return [self.classes[self._class_edges[n] : self._class_edges[n + 1]] for n in numbers]

    def open(self, numbers: Array) -> OpenSegments:
        return self._open

    def segment(self, number: int) -> Rows:
        first, end = self.edges[number : number + 2].tolist()
        rows, (classes,) = self._stored.between(first, end).rows(), self.tables(np.array([number]))
        return replace(rows, classes=classes, order=rows.order - first if first else rows.order)
