"""A long row as several chunks, each of which is a row of a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import edges_of, expand, locate
from loaders.plans.spans import Spans


@dataclass(frozen=True)
class Chunking:
    size: int  # the places from the start of one chunk to that of the next
    overlap: int = 0  # the places beyond those that a chunk reads
    extra: int = 0  # the places that a row has to share out beyond its stored ids

    def counts(self, lengths: Array) -> Array:
        return np.asarray(np.maximum(-(-(lengths + self.extra) // self.size), 1))

    def classes(self, table: Array) -> Array:
        """Return two lines for each of a class table's: its rows' full chunks, and their last.

        Each has the stored length of a whole row that is as wide in a batch.
        """
        chunks, full = table.repeat(2, axis=0), self.counts(table[:, 1]) - 1
        chunks[0::2, 1] = self.size - self.extra
        chunks[0::2, -1] *= full
        chunks[1::2, 1] -= full * self.size
        return chunks

    def spans(self, rows: Array, chunks: Array) -> Spans:
        """Return the chunks with these numbers of these rows."""
        return Spans(rows, chunks * self.size, np.full(len(rows), self.size + self.overlap))

    def by_class(self, table: Array, rows_at: Callable[[Array], Array]) -> Callable[[Array], Spans]:
        """Return a function from ordinals in `classes(table)` to chunks, given one to rows."""
        chunk_edges, full = edges_of(self.classes(table)[:, -1]), self.counts(table[:, 1]) - 1
        first_ordinals = edges_of(table[:, -1])

        def chunks_at(ordinals: Array) -> Spans:
            line, within = locate(chunk_edges, ordinals)
            classes, is_last = np.divmod(line, 2)
            row, chunk = np.divmod(within, np.where(is_last, 1, full[classes]))
            return self.spans(
                rows_at(first_ordinals[classes] + row), chunk + is_last * full[classes]
            )

        return chunks_at

    def ordinals_of(self, table: Array, ordinals: Array) -> Array:
        """Return the ordinals in `classes(table)` of all chunks of the rows at these in `table`."""
        chunk_edges = edges_of(self.classes(table)[:, -1])
        classes, row = locate(edges_of(table[:, -1]), ordinals)
        full = self.counts(table[classes, 1]) - 1
        lasts = chunk_edges[2 * classes + 1] + row
        return np.append(expand(chunk_edges[2 * classes] + row * full, full), lasts)
