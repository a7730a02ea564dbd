"""Row ids, and links from a row to the row that it matches.

A row's id is its shard's number and then its position there. No row is removed before `publish`, so
an id holds in every stage, and ids rise in the order of the rows whatever the size of a shard.
A row's place is its file and line as its shard counts them. A link carries the place of the row at
its end, so that naming that row reads nothing of its shard.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.arrays import joined_fields, to_numpy
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.text import FILE, LINE
from loaders.format.columns import Array

ROW_BITS = LINE_BITS = 40
# Stands for its shard's number in a task that need not know it, and whose key so lacks it.
THIS_SHARD = 2**22


def row_ids(shard: int, rows: Array) -> Array:
    return rows + (shard << ROW_BITS)


def packed_places(files: Array, lines: Array) -> Array:
    """Return int64 [rows]: each row's file and line as one number."""
    high, low = (numbers.astype(np.int64, copy=False) for numbers in (files, lines))
    return np.asarray(high << LINE_BITS | low)


def places(read: pa.RecordBatch | pa.Table) -> Array:
    """Return int64 [rows]."""
    return packed_places(to_numpy(read[FILE]), to_numpy(read[LINE]))


@dataclass(frozen=True)
class Matches:
    """Some rows of one shard, each with the row that it matches. Each array is int64 [rows]."""

    rows: Array
    ids: Array
    places: Array

    @classmethod
    def joined(cls, parts: "Sequence[Matches]" = ()) -> "Matches":
        none = np.empty(0, np.int64)
        return cls(*joined_fields([cls(none, none, none), *parts]))

    def __getitem__(self, chosen: Array) -> "Matches":
        return Matches(self.rows[chosen], self.ids[chosen], self.places[chosen])

    def table(self, shard: int) -> SortedTable:
        """Return them as a table of `Links`."""
        ordered = self[self.rows.argsort()]
        return SortedTable.of(row_ids(shard, ordered.rows), ordered.ids, ordered.places)


@dataclass(frozen=True)
class Links(ArrayFile):
    """What every search for matching rows writes. Each shard reads only its own range."""

    # The columns are int64: a row's id, the id of the row that it matches, and the latter's place.
    tables: tuple[SortedTable, ...]

    def of_shards(self, first: int, last: int) -> Iterator[list[Array]]:
        for table in self.tables:
            yield table.between(first << ROW_BITS, ((last + 1) << ROW_BITS) - 1)


def read_matches(files: Iterable[str], shard: int) -> Matches:
    """Return the links that start in one shard, from any files of `Links`."""
    parts = (part for file in files for part in Links.read(file).of_shards(shard, shard))
    return Matches.joined([Matches(ids - (shard << ROW_BITS), *other) for ids, *other in parts])
