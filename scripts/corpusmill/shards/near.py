"""What the stages of `near_dedup` pass on: signatures, and links between rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from corpusmill.cleaning.signatures import WORDS, combined
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.chosen import ROW_BITS
from corpusmill.shards.places import Matches
from corpusmill.shards.sorted_table import SortedTable
from loaders.format.columns import Array

ROW, PLACE, _CHECKSUM = range(WORDS, WORDS + 3)  # of a record, after its signature


@dataclass(frozen=True)
class SignedShard(ArrayFile):
    """What `sign` writes."""

    keys: SortedTable  # of bands, each with the number of a record
    records: Array  # uint64 [signed rows, WORDS + 3], in the order of the rows

    @staticmethod
    def records_of(signatures: Array, rows: Array, places: Array) -> Array:
        records = np.column_stack([signatures, rows.astype(np.uint64), places.astype(np.uint64)])
        return np.column_stack([records, combined(records, np.uint64(1))])

    def take(self, numbers: Array) -> Array:
        """Each has its own checksum, as few of them are read."""
        records = self.records[numbers]
        if (combined(records[:, :_CHECKSUM], np.uint64(1)) != records[:, _CHECKSUM]).any():
            raise ValueError("A signature does not match its checksum.")
        return records


@dataclass(frozen=True)
class Links(ArrayFile):
    """What `match` and `connect` write."""

    # Of int64: a row's address, that of an earlier row in its cluster, and the latter's place.
    tables: tuple[SortedTable, ...]

    def of_shards(self, first: int, last: int) -> Iterator[list[Array]]:
        for table in self.tables:
            yield table.between(first << ROW_BITS, ((last + 1) << ROW_BITS) - 1)

    def matches(self, shard: int) -> Iterator[Matches]:
        for later, earlier, places in self.of_shards(shard, shard):
            yield Matches(later - (shard << ROW_BITS), earlier >> ROW_BITS, places)
