"""What a plan hands to a builder: for each row of a batch, the spans of stored rows in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import edges_of, expand

TO_THE_END = 2**40  # a length that passes the end of any row or batch


@dataclass(frozen=True)
class Spans:
    """A span is `lengths` places of a row, from the place `starts` on.

    Places are those of the layout's `Extent`. A padded row's span may pass the end of its row,
    so that a plan need not read a length to name a whole row.
    """

    rows: Array  # [spans]
    starts: Array  # [spans]
    lengths: Array  # [spans]
    counts: Array | None = None  # [rows of the batches]: the spans in each, unless each has one
    chances: Array | None = None  # [spans], where a slot decides how a transform draws its row
    is_erased: Array | None = None  # bool [spans], where padding takes the place of excluded rows

    @classmethod
    def whole(cls, rows: Array) -> "Spans":
        return cls(rows, np.zeros(len(rows), np.int64), np.full(len(rows), TO_THE_END))

    @classmethod
    def joined(cls, parts: Sequence["Spans"]) -> "Spans":
        if len(parts) == 1:
            return parts[0]
        counts = [part.counts for part in parts if part.counts is not None]
        chances = [part.chances for part in parts if part.chances is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.starts for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate(counts) if counts else None,
            np.concatenate(chances) if chances else None,
        )

    def of_rows(self, rows: Array) -> "Spans":
        """Return the same spans, with their rows numbered in another way."""
        return Spans(rows, self.starts, self.lengths, self.counts, self.chances)

    @cached_property
    def edges(self) -> Array:
        """[rows of the batches + 1]: each one's first span, and then the number of spans."""
        return np.arange(len(self.rows) + 1) if self.counts is None else edges_of(self.counts)

    def __getitem__(self, chosen: Array | slice) -> "Spans":
        """Return the spans of these rows of the batches."""
        if self.counts is None:
            chances = None if self.chances is None else self.chances[chosen]
            return Spans(
                self.rows[chosen], self.starts[chosen], self.lengths[chosen], None, chances
            )
        counts = self.counts[chosen]
        spans: Array | slice
        if isinstance(chosen, slice):
            spans = slice(self.edges[chosen.start], self.edges[chosen.stop])
        else:
            spans = expand(self.edges[chosen], counts)
        is_erased = None if self.is_erased is None else self.is_erased[spans]
        starts, lengths = self.starts[spans], self.lengths[spans]
        return Spans(self.rows[spans], starts, lengths, counts, is_erased=is_erased)

    def for_each(self, by_row: Array) -> Array:
        """Return each span's value, given one for each row of the batches."""
        return by_row if self.counts is None else by_row.repeat(self.counts)


@dataclass(frozen=True)
class BatchRows:
    """The rows of some batches, end to end. Their spans name stored rows."""

    spans: Spans
    index: Array  # [rows]: what a batch calls each row
    keys: Array  # uint64 [rows]: for random draws. It is one key for each source and epoch

    @classmethod
    def joined(cls, parts: Sequence["BatchRows"]) -> "BatchRows":
        if len(parts) == 1:
            return parts[0]
        return cls(
            Spans.joined([part.spans for part in parts]),
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.keys for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, chosen: Array | slice) -> "BatchRows":
        return BatchRows(self.spans[chosen], self.index[chosen], self.keys[chosen])

    def contents(self) -> tuple[Array, Array]:
        """Return `Builder.contents` for a builder that leaves the rows in their order."""
        return self.spans.for_each(np.arange(len(self))), np.arange(len(self.spans.rows))
