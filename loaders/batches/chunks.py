"""A long row as several chunks, each of which is a row of a batch."""

from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array


@dataclass(frozen=True)
class Chunking:
    size: int  # the stored ids in each chunk but a row's last
    rows: int  # in the view

    def counts(self, lengths: Array) -> Array:
        return np.asarray(np.maximum(-(-lengths // self.size), 1))

    def classes(self, table: Array) -> Array:
        """Two lines for each of a class table's: its rows' full chunks, and their last ones."""
        chunks, full = table.repeat(2, axis=0), self.counts(table[:, 1]) - 1
        chunks[0::2, 1] = self.size
        chunks[0::2, -1] *= full
        chunks[1::2, 1] -= full * self.size
        return chunks

    def join(self, positions: Array, chunks: Array) -> Array:
        """A plan's rows, from positions in the view and the numbers of their chunks."""
        return np.asarray(chunks * self.rows + positions)

    def part(self, rows: Array) -> tuple[Array, Array]:
        """The reverse of `join`."""
        return rows % self.rows, rows // self.rows
