"""Rows chosen from all shards of train: what `deduplicate` and `hold_out` write."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.verdicts import HashedRows
from loaders.format.columns import Array

ROW_BITS = 40  # a row's address is its shard's number, then this many bits for its own


def addresses(shard: int, rows: Array) -> Array:
    return rows + (shard << ROW_BITS)


def key_ranges(index: int, count: int, passes: int) -> Iterator[tuple[int, int]]:
    """The lowest and highest 64-bit key of each pass of one of `count` tasks."""
    steps = range(index * passes, (index + 1) * passes + 1)
    return ((a, b - 1) for a, b in pairwise(2**64 * n // (count * passes) for n in steps))


@dataclass(frozen=True)
class Duplicates(ArrayFile):
    passes: tuple[SortedTable, ...]  # of addresses

    def rows_of(self, shard: int) -> Iterator[Array]:
        first, end = shard << ROW_BITS, (shard + 1) << ROW_BITS
        return (table.between(first, end - 1)[0] - first for table in self.passes)


@dataclass(frozen=True)
class HeldOutRows(HashedRows):
    """Those that leave train, or the candidates of some shards. Each array is [rows]."""

    addresses: Array
    group: Array
    destination: Array  # uint8; 0 for a candidate

    def __getitem__(self, rows: Array) -> "HeldOutRows":
        own = (array[rows] for array in (self.addresses, self.group, self.destination))
        return HeldOutRows(tuple(hashes[rows] for hashes in self.contents), *own)

    def in_shard(self, shard: int) -> tuple[Array, Array]:
        """The shard's own rows, and their destinations."""
        is_own = self.addresses >> ROW_BITS == shard
        return self.addresses[is_own] - (shard << ROW_BITS), self.destination[is_own]
