"""Rows chosen from all shards of train: what `deduplicate` and `hold_out` write."""

from collections.abc import Iterator
from dataclasses import dataclass

from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.verdicts import HashedRows
from loaders.format.columns import Array

_ROW_BITS = 40  # a row's address is its shard's number, then this many bits for its own


def addresses(shard: int, rows: Array) -> Array:
    return rows + (shard << _ROW_BITS)


@dataclass(frozen=True)
class Duplicates(ArrayFile):
    passes: tuple[SortedTable, ...]  # of addresses

    def rows_of(self, shard: int) -> Iterator[Array]:
        first, end = shard << _ROW_BITS, (shard + 1) << _ROW_BITS
        return (table.between(first, end - 1)[0] - first for table in self.passes)


@dataclass(frozen=True)
class HeldOutRows(HashedRows):
    """Those that leave train, or the candidates of some shards. Each array is [rows]."""

    addresses: Array
    pair: Array  # a position in the dataset's pairs
    destination: Array  # uint8; 0 for a candidate

    def __getitem__(self, rows: Array) -> "HeldOutRows":
        own = (array[rows] for array in (self.addresses, self.pair, self.destination))
        return HeldOutRows(self.hashes[rows], *own)

    def in_shard(self, shard: int) -> tuple[Array, Array]:
        """The shard's own rows, and their destinations."""
        is_own = self.addresses >> _ROW_BITS == shard
        return self.addresses[is_own] - (shard << _ROW_BITS), self.destination[is_own]
