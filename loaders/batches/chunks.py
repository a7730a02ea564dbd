"""A long row as several chunks, each of which is a row of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.split import Split


def may_need_chunks(splits: Sequence[Split], max_len: int | None) -> bool:
    """Return whether any text would pass `max_len` with BOS and EOS. It is `chunk`'s default."""
    return max_len is not None and any((x.classes[:, 1] + 2 > max_len).any() for x in splits)


@dataclass(frozen=True)
class Chunking:
    size: int  # the ids that each chunk but a row's last takes of it
    rows: int  # in the view
    extra: int = 0  # the ids that a row has to share out beyond its stored ones

    def counts(self, lengths: Array) -> Array:
        return np.asarray(np.maximum(-(-(lengths + self.extra) // self.size), 1))

    def classes(self, table: Array) -> Array:
        """Two lines for each of a class table's: its rows' full chunks, and their last ones.

        Each has the stored length of a whole row that is as wide in a batch.
        """
        chunks, full = table.repeat(2, axis=0), self.counts(table[:, 1]) - 1
        chunks[0::2, 1] = self.size - self.extra
        chunks[0::2, -1] *= full
        chunks[1::2, 1] -= full * self.size
        return chunks

    def join(self, positions: Array, chunks: Array) -> Array:
        """A plan's rows, from positions in the view and the numbers of their chunks."""
        return np.asarray(chunks * self.rows + positions)

    def part(self, rows: Array) -> tuple[Array, Array]:
        """The reverse of `join`."""
        return rows % self.rows, rows // self.rows
