"""A view of a split, as the rows that it has of each segment."""

import warnings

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
            segments = files.number_of(stored)
            self._positions = segments.argsort(kind="stable")
            self.segments, self.counts = np.unique(segments, return_counts=True)
            self.is_whole = np.zeros(len(self.segments), bool)
        self.groups, self.sizes = files.groups[self.segments], files.sizes[self.segments]
        self._firsts = edges_of(self.counts)
        self._classified: dict[int, tuple[Array, Array]] = {}  # or each epoch would fetch them anew

    def __len__(self) -> int:
        return len(self.segments)

    def positions(self, parts: Array, within: Array) -> Array:
        """Return the positions in the view of rows that are numbered within their parts."""
        at: Array = self._firsts.take(parts) + within
        return at if self._positions is None else self._positions[at]

    def all_positions(self, part: int) -> Array:
        """Return the position in the view of each row of one part."""
        return self.positions(np.array([part]), np.arange(self.counts[part]))

    def holding(self, stored: Array) -> Array:
        """Return the part that holds each of these stored rows, which the view has."""
        return np.asarray(self.segments.searchsorted(self.rows.segments.number_of(stored)))

    def in_view_order(self) -> Array | None:
        """Return the parts as the view goes through them.

        None if it comes back to one that it left.
        """
        if self._positions is None:
            return np.arange(len(self))
        firsts, lasts = self._positions[self._firsts[:-1]], self._positions[self._firsts[1:] - 1]
        if np.array_equal(lasts - firsts + 1, self.counts):
            return firsts.argsort()
        if not self.rows.segments.fit(self.segments):
            warnings.warn(
                f"This view goes to and fro among {len(self):,} segments, which stage_mb cannot "
                "hold, so in its own order it fetches them again for every few batches. Sort its "
                "row numbers, or give shuffle=True.",
                stacklevel=2,
            )
        return None

    def classified(self, part: int) -> tuple[Array, Array | None]:
        """Return a part's class table and its order, which is None for a whole segment."""
        if self.is_whole[part]:
            return self.rows.segments.tables(self.segments[[part]])[0], None
        if part not in self._classified:
            self._classify(np.array([part]))
        return self._classified[part]

    def tables(self, parts: Array) -> list[Array]:
        """Return the class table of each of these parts. Their files are fetched side by side."""
        whole, files = parts[self.is_whole[parts]], self.rows.segments
        tables = dict(zip(whole.tolist(), files.tables(self.segments[whole]), strict=True))
        self._classify(np.setdiff1d(parts, [*tables, *self._classified]).astype(np.int64))
        return [tables[n] if n in tables else self._classified[n][0] for n in parts.tolist()]

    def id_counts(self) -> Array:
        """Return the stored ids of each part. The manifest has those of a whole segment."""
        counts, partial = self.rows.segments.tokens[self.segments], np.flatnonzero(~self.is_whole)
        tables = self.tables(partial) if len(partial) else []
        counts[partial] = [table[:, 1:-1].sum(axis=1) @ table[:, -1] for table in tables]
        return counts

    def _classify(self, parts: Array) -> None:
        """Work out and keep the class table and the order of each of these parts, which ascend."""
        files, sides = self.rows.segments, self.rows.schema.sides
        rows = SegmentedRows(files, self.rows.classes)  # with a reader that no other thread moves
        try:
            for portion in files.portions(self.segments[parts]):
                rows.reader.hold(np.unique(self.segments[parts[portion]]))
                for part in parts[portion].tolist():
                    stored = self._selection.stored(self.all_positions(part))
                    lengths = [rows.ids[side].lengths(stored) for side in sides]
                    groups = np.full(len(stored), self.groups[part])
                    self._classified[part] = classify(groups, lengths)
        finally:
            rows.reader.held = None

    def classes(self) -> Array:
        """Return the class table of the whole view. Whole groups are in the split's own table."""
        table = self.rows.classes
        size = max(self.rows.segments.groups, default=0) + 1
        whole = np.bincount(self.groups[self.is_whole], minlength=size)
        is_all = whole == np.bincount(self.rows.segments.groups, minlength=size)
        is_all &= whole == np.bincount(self.groups, minlength=size)
        table = table[is_all[table[:, 0]]]
        rest = np.flatnonzero(~is_all[self.groups])
        for first in range(0, len(rest), 64):
            table = merged_classes([table, *self.tables(rest[first:][:64])])
        return table
