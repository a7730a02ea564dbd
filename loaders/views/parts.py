"""A view of a segmented split, as the rows that it has of each segment."""

import numpy as np

from loaders.format.columns import Array
from loaders.format.rows import classify, merged_classes
from loaders.format.segments import SegmentedRows
from loaders.plans.runs import edges_of, overlaps
from loaders.views.selection import Selection


class ViewParts:
    """A part is some rows of one segment. Parts are in stored order, and each array is [parts]."""

    def __init__(self, rows: SegmentedRows, selection: Selection) -> None:
        self.rows, self._selection, files = rows, selection, rows.segments
        self._positions = None  # the view's, part by part, unless that is their own order
        if selection.spans:
            spans = np.array([(span.start, len(span)) for span in selection.spans])
            self.segments, _, self.counts = overlaps(files.edges, *spans.T)
            self.is_whole = self.counts == np.diff(files.edges)[self.segments]
        else:
            stored = selection.stored(np.arange(len(selection)))
            segments = files.edges.searchsorted(stored, "right") - 1
            self._positions = segments.argsort(kind="stable")
            self.segments, self.counts = np.unique(segments, return_counts=True)
            self.is_whole = np.zeros(len(self.segments), bool)
        self.groups, self.sizes = files.groups[self.segments], files.sizes[self.segments]
        self._firsts = edges_of(self.counts)

    def __len__(self) -> int:
        return len(self.segments)

    def positions(self, parts: Array, within: Array) -> Array:
        """In the view, of rows that are numbered within their parts."""
        at: Array = self._firsts.take(parts) + within
        return at if self._positions is None else self._positions[at]

    def classified(self, part: int) -> tuple[Array, Array | None]:
        """Its class table and its order. A whole segment's order is the stored one."""
        if self.is_whole[part]:
            return self.rows.segments.classes(self.segments[part]), None
        within = np.arange(self.counts[part])
        stored = self._selection.stored(self.positions(np.array([part]), within))
        lengths = [self.rows.ids[side].lengths(stored) for side in self.rows.schema.sides]
        return classify(np.full(len(stored), self.groups[part]), lengths)

    def classes(self) -> Array:
        """Of the whole view. Whole groups are in the split's own table."""
        table = self.rows.classes
        size = max(self.rows.segments.groups) + 1
        whole = np.bincount(self.groups[self.is_whole], minlength=size)
        is_all = whole == np.bincount(self.rows.segments.groups)
        is_all &= whole == np.bincount(self.groups, minlength=size)
        table = table[is_all[table[:, 0]]]
        rest = np.flatnonzero(~is_all[self.groups])
        for first in range(0, len(rest), 64):
            table = merged_classes([table, *(self.classified(n)[0] for n in rest[first:][:64])])
        return table
